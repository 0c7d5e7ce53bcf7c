"""A topic's latest records, and what a stream's settings make of them."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from detectors.compiled import Floats
from streams.config import KafkaConfig, StreamConfig
from streams.formats.reader import Reader, Schemas
from streams.kafka.follower import read_to_end
from streams.pipeline.pipeline import Pipeline, letters_for
from streams.records.readings import Readings
from streams.records.record import Headers, Original, Shape

_RECORDS, _LEAST_A_PARTITION, _MOST_BYTES = 2000, 20, 64 * 1024 * 1024
_MOST_STATE_BYTES = 100e6
# Noise rises this many times in a row with a chance below one in a million.
_LEAST_RISES = 20


def latest_records(kafka: KafkaConfig, topic: str, partitions: Collection[int]) -> list[Original]:
    """Tombstones are left out."""
    each, size = max(_LEAST_A_PARTITION, _RECORDS // max(1, len(partitions))), 0
    samples: dict[int, deque[Original]] = {partition: deque(maxlen=each) for partition in partitions}
    for it in read_to_end(kafka, topic, partitions, each):
        if (value := it.value()) is not None:
            place = it.partition() or 0, it.offset() or 0, it.timestamp()[1]
            samples[place[0]].append(Original(it.key(), value, _headers(it), *place))
            if (size := size + len(value)) > _MOST_BYTES:
                break
    return [record for sample in samples.values() for record in sample]


def _headers(message: Any) -> Headers:
    try:
        return message.headers() or ()
    except (UnicodeError, SystemError):  # confluent-kafka gives none if one's name is not UTF-8
        return ()


@dataclass
class Survey:
    rows: int = 0
    timed: bool = False
    shapes: dict[bytes, Shape] = field(default_factory=dict)
    partitions: dict[bytes, set[int]] = field(default_factory=lambda: defaultdict(set))
    refusals: Counter[str] = field(default_factory=Counter)
    series: dict[str, dict[bytes, list[float]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))

    members: dict[str, None] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    hints: list[str] = field(default_factory=list)

    @property
    def unwatched(self) -> list[str]:
        modes = {name.rpartition("=")[0] for shape in self.shapes.values() for name in shape.modes}
        return [name for name in self.members if name not in self.series and name not in modes]

    @property
    def split_keys(self) -> list[bytes]:
        return [key for key, partitions in self.partitions.items() if len(partitions) > 1]

    @property
    def counters(self) -> list[str]:
        """The fields that only rise, as sequence numbers, running totals and clocks do."""
        found = []
        for name, keys in self.series.items():
            steps = [after - before for values in keys.values() for before, after in pairwise(values)]
            rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
            if rises >= _LEAST_RISES * (1 + 2 * falls):  # a counter falls when its device restarts
                found.append(name)
        return found


def survey(stream: StreamConfig, sample: list[Original], schemas: Schemas | None) -> Survey:
    """Reads the sample as a worker does, with a pipeline for each partition."""
    found, reader = Survey(), Reader(stream, stream.kind, schemas)

    def see(shape: Shape, keys: Sequence[bytes], rows: Floats, stamps: Floats, offsets: Sequence[int]) -> None:
        for name, column in zip(shape.names or (), rows.T.tolist(), strict=False):
            for key, number in zip(keys, column, strict=True):
                if number == number:
                    found.series[name][key].append(number)

    for partition in {record.partition for record in sample}:
        readings, problems = reader.read([record for record in sample if record.partition == partition])
        letters = letters_for(readings, problems)
        rest: Readings | None = readings
        while rest:  # so many keys at a time as fit in memory
            pipeline = Pipeline(stream, partition, tap=see)
            pipeline.most_growth = _MOST_STATE_BYTES
            letters += pipeline.apply(rest).dead_letters
            for key, device in pipeline.roster.devices.items():
                found.shapes[key] = device.fields.shape or device.shape
                found.partitions[key].add(partition)
            rest = pipeline.put_off
        found.refusals.update({id(letter.record): letter.reason for letter in letters}.values())
        found.rows += int(readings.entries["rows"].sum()) - (len(letters) - len(problems))
        if stream.period:  # a sample seldom completes a curve, so its readings are what is shown
            found.series |= {name: {} for shape in found.shapes.values() for name in shape.names or ()}
        found.timed |= not np.isnan(readings.entries["seconds"]).all()
        for layout in readings.layouts:
            found.members |= dict.fromkeys((*(layout.shape.names or ()), *dict(layout.texts), *layout.nulls))
            found.labels.update(dict(layout.labels))
    found.hints = list(reader.hints.found.values())
    return found
