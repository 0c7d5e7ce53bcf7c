"""A partition of a source, repartition or incident topic, while this worker holds it."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faust.types import TP

from streams.pipeline.pipeline import Pipeline
from streams.worker.changelog import Marks
from streams.worker.journal import Accept, Journal
from streams.worker.ledger import Ledger
from streams.worker.metrics import Figures
from streams.worker.outbox import Outbox
from streams.worker.storm_agent import StormAgent
from streams.worker.watermark import Watermark


@dataclass
class Budget:
    """Bytes `read` from the source and `written` to the changelog since the last checkpoint began. See `pacing`."""

    read: float = 0
    written: int = 0
    credit: float = 0
    quiet: int = 0  # checkpoints in a row that followed no record


@dataclass(eq=False)
class Partition:
    """Each offset is that of the next record: to read after a restart, to apply, and to fetch."""

    tp: TP
    pipeline: Pipeline
    ledger: Ledger
    outbox: Outbox
    figures: Figures
    marks: Marks
    committed: int
    commit_note: str = ""
    began: int = field(init=False)
    applied: int = field(init=False)
    fetched: int = field(init=False)
    saved_marks: Marks = field(init=False)
    storms: StormAgent | None = None  # for a partition of incidents, whose pipeline stays empty
    journal: Journal = field(default_factory=Journal)
    accepted: set[Accept] = field(default_factory=set)  # of the journal's, since it was taken up
    active: bool = True  # off from a revocation until it has been claimed again
    rewinds: int = 0
    slice_end: int = 0  # where the records end that are being applied
    paused_until: float = 0
    resets_read: int = 0
    end: int | None = None  # as of the last survey, if its leader answered
    progress: Watermark = field(default_factory=Watermark)
    commits_awaited: bool = False  # other workers judge silence by them, for a further stream on this topic
    budget: Budget = field(default_factory=Budget)
    checkpointed: float = field(default_factory=time.monotonic)
    waiting: set[asyncio.Task[None]] = field(default_factory=set)  # work that Kafka holds up; nothing is read meanwhile
    # No state may be taken while records are applied, and saves go one at a time. Take `saving` first.
    applying: asyncio.Lock = field(default_factory=asyncio.Lock)
    saving: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self.began = self.applied = self.fetched = self.committed
        self.saved_marks = self.marks

    def __str__(self) -> str:
        return describe(self.tp)

    @property
    def routes(self) -> bool:
        """Whether its readings go on to a repartition topic, so that it has no keys of its own."""
        return self.pipeline.stream.is_repartitioned and self.tp.topic == self.pipeline.stream.topic

    @property
    def lag(self) -> int | None:
        return None if self.end is None else max(0, self.end - self.applied)

    @property
    def caught_up(self) -> float:
        """The latest time whose records have all been applied."""
        return self.progress.moment

    def rewind(self) -> None:
        """Disowns the batches that are on their way."""
        self.fetched = self.applied
        self.rewinds += 1


def describe(tp: TP) -> str:
    return f"partition {tp.partition} of {tp.topic}"


class Batch(NamedTuple):
    """What lies from offset `start` up to `end`, which is None if the broker no longer has `start`.

    Topics have real gaps in their offsets, so only this chain can show that Faust dropped a batch.
    """

    partition: Partition
    rewinds: int
    start: int
    end: int | None
    records: list[Any]
