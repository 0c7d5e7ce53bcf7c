"""What a replay found, key by key."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from detectors import Detector
from detectors.compiled import Ints
from streams.alarms.alarm import Alarm
from streams.config import StreamConfig
from streams.web.report.recording import Recording
from streams.web.report.score import Score, is_too_short, score


@dataclass(eq=False)
class Source:
    """One replayed stream. `sample_rates` has those of the keys that are sound files."""

    stream: StreamConfig
    detector: Detector
    recording: Recording
    sample_rates: dict[bytes, int]
    is_elapsed: bool = False


@dataclass
class KeyResult:
    source: Source
    key: bytes
    name: str
    rows: int
    alarms: list[Alarm]
    score: Score | None

    @property
    def is_too_short(self) -> bool:
        return not self.alarms and is_too_short(self.rows, self.source.detector.settings.training)


def key_results(
    source: Source, alarms: Sequence[Alarm], labelled: Mapping[bytes, Mapping[int, float]] | None
) -> Iterator[KeyResult]:
    """`labelled` has, for each key, the times of the readings at which its labelled changes begin, by offset."""
    by_name: dict[str, list[Alarm]] = defaultdict(list)
    for alarm in alarms:
        if alarm.stream == source.stream.name:
            by_name[alarm.key].append(alarm)
    for key, rows in source.recording.rows().items():
        name, scored = key.decode(errors="backslashreplace"), None
        if labelled is not None:
            changes = np.unique(_rows_of(labelled.get(key, {}), source, key))
            scored = score(changes[changes < rows].tolist(), (alarm.detected.index for alarm in by_name[name]))
        yield KeyResult(source, key, name, rows, by_name[name], scored)


def _rows_of(records: Mapping[int, float], source: Source, key: bytes) -> Ints:
    """A record may be no row of its own: it was unusable, or was folded into a curve."""
    rows = np.searchsorted(source.recording.offsets(key), list(records))
    if source.stream.period and records:
        # A curve is made only some way into the next period, so a reading that came before then may belong to that.
        starts = np.concatenate([*(one.stamps for one in source.recording.stretches(key)), [np.inf, np.inf]])
        rows += np.array(list(records.values())) >= starts[rows + 1]
    return rows
