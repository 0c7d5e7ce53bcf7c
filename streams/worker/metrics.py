"""The catalogue of the worker's Prometheus metrics. None has a label for the device."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streams.pipeline.outcome import Outcome, Tally

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 60


@dataclass
class Figures:
    """One stream on this worker. Counts run from the worker's start, and the rest are as of the last survey."""

    records: int = 0
    repartitioned: int = 0
    alarms: int = 0
    silences: int = 0
    dead_letters: int = 0
    refused: int = 0
    expired: int = 0
    resets: int = 0
    changelog_bytes: int = 0
    lag: int | None = None  # unknown while any partition is not read, or its leader does not say where it ends
    uncommitted: int = 0
    warming: int = 0
    watched: int = 0
    split: int = 0
    cache_bytes: int = 0
    active: int = 0
    recovering: int = 0
    unowned: int = 0
    registry_waiting: bool = False
    tally: Tally = field(default_factory=Tally)

    @property
    def late(self) -> int:
        return self.tally.late


# Each has the label `stream`. A row is the name, the member of `Figures` or one for each `state` label, and the help.
_COUNTERS = (
    ("records", "records", "Records read, including those read again after a restart"),
    ("repartitioned_records", "repartitioned", "Readings read back from the repartition topic"),
    ("alarms", "alarms", "Change alarms raised"),
    ("silences", "silences", "Notices of a silent device"),
    ("dead_letters", "dead_letters", "Records that could not be used"),
    ("refused_records", "refused", "Dead letters of new keys beyond max_keys"),
    ("late_readings", "late", "Readings that were not judged, because they came again or after later ones"),
    ("expired_keys", "expired", "Keys forgotten after expire_seconds"),
    ("resets", "resets", "Keys started afresh on request"),
    ("changelog_bytes", "changelog_bytes", "State written to the changelog"),
)
_GAUGES: tuple[tuple[str, str | tuple[str, ...], str], ...] = (
    ("lag_records", "lag", "Records not yet judged, or NaN while that is unknown"),
    ("uncommitted_records", "uncommitted", "Records judged that a crash would read again"),
    ("keys", ("warming", "watched"), "Keys that are still learning, and keys that can alarm"),
    ("split_keys", "split", "Keys heard on more than one of this worker's partitions in the last day"),
    ("cache_bytes", "cache_bytes", "Detector state in memory"),
    ("partitions", ("active", "recovering"), "Partitions assigned to this worker"),
    ("unowned_partitions", "unowned", "Partitions that no worker of the group was given"),
    ("registry_waiting", "registry_waiting", "1 while records wait for the schema registry"),
)


class Metrics:
    def __init__(self, streams: list[str], clock: Callable[[], float] = time.monotonic) -> None:
        self.figures = {stream: Figures() for stream in streams}
        self._clock, self.checkpointed, self.rebalances = clock, clock(), 0
        self._next_warning: dict[tuple[str, str], float] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def count(self, stream: str, outcome: Outcome) -> None:
        figures = self.figures[stream]
        figures.alarms += len(outcome.alarms)
        if letters := outcome.dead_letters:
            figures.dead_letters += len(letters)
            if self.may_warn(stream, "dead letters"):
                told = "%s: records are going to the dead-letter topic (%d so far): %r"
                log.warning(told, stream, figures.dead_letters, letters[0].reason)

    def may_warn(self, stream: str, matter: str) -> bool:
        """True once a minute, so that a flood of trouble is not a flood of log lines."""
        if self._clock() < self._next_warning.get((stream, matter), 0):
            return False
        self._next_warning[stream, matter] = self._clock() + _SECONDS_BETWEEN_WARNINGS
        return True

    def collect(self) -> Iterator[Metric]:
        for kind, rows in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, members, meaning in rows:
                labels = ["stream"] if isinstance(members, str) else ["stream", "state"]
                family = kind(f"shiftwatch_{name}", meaning, labels=labels)
                for stream, figures in self.figures.items():
                    for member in [members] if isinstance(members, str) else members:
                        value = getattr(figures, member)
                        family.add_metric([stream, member][: len(labels)], math.nan if value is None else float(value))
                yield family
        meaning = "Values of a watched field that were not numbers, and so counted as missing"
        unreadable = CounterMetricFamily("shiftwatch_unreadable_values", meaning, labels=["stream", "field"])
        for stream, figures in self.figures.items():
            for name, count in figures.tally.unreadable.items():
                unreadable.add_metric([stream, name.encode(errors="backslashreplace").decode()], count)
        yield unreadable
        yield CounterMetricFamily("shiftwatch_rebalances", "Rebalances, the first joining included", self.rebalances)
        age = self._clock() - self.checkpointed
        yield GaugeMetricFamily(
            "shiftwatch_checkpoint_age_seconds", "Time since every partition last had a checkpoint", age
        )
