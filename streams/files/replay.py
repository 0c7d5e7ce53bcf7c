"""Runs files' readings through the worker's pipeline, with no broker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from detectors.compiled import Floats
from streams.alarms.alarm import Alarm
from streams.alarms.rules import idle_rules
from streams.alarms.storm import Storm
from streams.config import StreamConfig
from streams.errors import InputError
from streams.files.options import Caveat, Skipped, Tell, about_file, default_key, is_sound
from streams.incidents.event import event_of, seconds_of
from streams.incidents.table import storms_among
from streams.names import counted, listing
from streams.pipeline.lane import Tap
from streams.pipeline.pipeline import Pipeline
from streams.records.readings import Readings, joined
from streams.records.record import Shape
from streams.records.times import is_elapsed


class Replay:
    """One stream's files. An entry's `partition` is its file's place in `paths`, and its `number` is its line.

    Offsets count the readings.
    """

    def __init__(self, stream: StreamConfig, paths: Sequence[Path], tell: Tell, tap: Tap | None = None) -> None:
        self.pipeline, self._paths, self._tell = (
            Pipeline(stream, tap=self._see if stream.kind == "curve" else tap),
            paths,
            tell,
        )
        self._tap, self._batch = tap, joined([])
        self.is_elapsed = False  # whether the files' times count from their own start
        self._labels: dict[bytes, list[str | None]] = defaultdict(list)  # of each curve that was judged

    def run(self, batches: Iterable[Readings]) -> Iterator[Alarm]:
        read, skipped = Counter[int](), [Skipped("skipped {} of its rows") for _ in self._paths]
        sounds = {default_key(path) for path in self._paths if is_sound(path)}
        for batch in batches:
            read.update(dict(enumerate(np.bincount(batch.entries["partition"]).tolist())))
            if not len(self._batch):
                self.is_elapsed = not self.pipeline.stream.period and is_elapsed(batch.entries["seconds"])
            self._batch = batch
            outcome = self.pipeline.apply(batch)
            for record, reason in outcome.dead_letters:
                file, line = self.pipeline.place(record)
                skipped[file].add([line], reason)
            for raised in outcome.alarms:
                if labels := self._labels.get(raised.key):
                    for point in (raised.alarm.onset, raised.alarm.detected):
                        point.label = labels[point.index]
                if raised.key in sounds or (self.is_elapsed and not np.isnan(raised.seconds + raised.onset_seconds)):
                    raised.alarm.detected.seconds = round(raised.seconds, 6)
                    raised.alarm.onset.seconds = round(raised.onset_seconds, 6)
                yield raised.alarm
        for file, (path, refused) in enumerate(zip(self._paths, skipped, strict=True)):
            if refused.count == read[file]:
                raise InputError(f"{path}: no row can be used; {refused.reasons[0]}")
            refused.tell(about_file(path, self._tell))
        shapes = {device.fields.shape for device in self.pipeline.roster.devices.values()}
        for warning in idle_rules(self.pipeline.stream.rules, shapes):
            self._tell(warning)
        tally = self.pipeline.tally
        if tally.late:
            self._tell(Caveat(f"not judging {counted(tally.late, 'row')} that came again, or after later ones"))
        if tally.unreadable:
            fields = listing([f"{count:,} in {name}" for name, count in tally.unreadable.most_common()])
            self._tell(Caveat(f"values that are not numbers count as missing: {fields}"))

    def storms(self, alarms: Iterable[Alarm]) -> Iterator[Storm]:
        """Among those that are this stream's."""
        stream, keys = self.pipeline.stream, len(self.pipeline)
        events = (event_of(it, stream, keys, seconds_of(it.detected)) for it in alarms if it.stream == stream.name)
        return storms_among(filter(None, events))

    def _see(self, shape: Shape, keys: Sequence[bytes], rows: Floats, stamps: Floats, offsets: Sequence[int]) -> None:
        entries = self._batch.entries
        for key, layout in zip(keys, entries["layout"][np.array(offsets) - entries["offset"][0]].tolist(), strict=True):
            self._labels[key].append(self._batch.layouts[layout].label)
        if self._tap:
            self._tap(shape, keys, rows, stamps, offsets)
