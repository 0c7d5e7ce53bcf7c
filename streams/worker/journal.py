"""The offsets of one partition at which mutes begin and end, and at which keys are accepted.

A request comes at any moment, and a mute ends by the clock. So each is first given an offset, and that is saved
before any record beyond it is applied. Records that are read again after a crash then meet it at the same place.
"""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import NamedTuple

import msgspec

from streams.records.record import Record
from streams.worker.requests import Received

JOURNAL = b"j"


class Mute(msgspec.Struct):
    """It covers the offsets from `start` up to `end`, which is None until it is known. Then `until` is spent."""

    pattern: str
    start: int
    until: float | None
    end: int | None = None


class Accept(msgspec.Struct, frozen=True):
    pattern: str
    offset: int
    request: tuple[int, int]


class Progress(NamedTuple):
    """`free` is the first offset that no key has had, and all records from before the time `caught_up` are applied.

    `finished` are the accepts whose effects have been saved.
    """

    era: int
    committed: int
    finished: Collection[Accept]
    free: int
    caught_up: float
    now: float


class Journal(msgspec.Struct):
    era: int = 0
    last_request: tuple[int, int] = (-1, -1)
    mutes: list[Mute] = []
    accepts: list[Accept] = []

    def updated(
        self, requests: Sequence[Received], partition: int, progress: Progress, coming: Sequence[Record]
    ) -> "Journal":
        """A copy with the new requests in it, and the ends of the mutes that the `coming` records outlast."""
        new = deepcopy(self)
        if new.era != progress.era:  # the topic was made anew, and its offsets begin again
            new.era, new.accepts = progress.era, []
            new.mutes = [Mute(it.pattern, 0, it.until) for it in new.mutes if it.end is None]
        for request, identity in filter(self.lacks, requests):
            offset = max(progress.free, request.offsets.get(partition, 0))
            new.last_request = identity[0], max(new.last_request[1], identity[1])
            if request.action == "accept":
                new.accepts.append(Accept(request.pattern, offset, identity))
                continue
            for mute in new.mutes:
                if mute.pattern == request.pattern or (request.pattern == "*" and not request.until):
                    mute.end = offset if mute.end is None else min(mute.end, offset)
                    # One that ran out while no worker was running may yet end sooner, by its own time.
                    mute.until = mute.until if mute.until and mute.until <= progress.now else None
            if request.until:
                new.mutes.append(Mute(request.pattern, offset, request.until))
        for mute in new.mutes:
            if (end := _end(mute, progress, coming)) is not None:
                mute.end, mute.until = end if mute.end is None else min(mute.end, end), None
        new.mutes = [mute for mute in new.mutes if mute.end is None or mute.end > progress.committed]
        new.accepts = [accept for accept in new.accepts if accept not in progress.finished]
        return new

    def lacks(self, received: Received) -> bool:
        """A later timestamp shows a new request even if the requests' topic was made anew."""
        return received.identity[0] > self.last_request[0] or received.identity[1] > self.last_request[1]

    def muted_at(self, offset: int) -> list[Mute]:
        return [mute for mute in self.mutes if mute.start <= offset and (mute.end is None or offset < mute.end)]

    def next_after(self, offset: int) -> int | None:
        """The next offset at which anything changes."""
        places = [place for mute in self.mutes for place in (mute.start, mute.end) if place is not None]
        return min((it for it in (*places, *(accept.offset for accept in self.accepts)) if it > offset), default=None)


def _end(mute: Mute, progress: Progress, coming: Sequence[Record]) -> int | None:
    """A worker that is behind goes by the records' timestamps. Those may be far too old, so catching up also counts."""
    if mute.until is None or progress.now < mute.until:
        return None
    earliest = max(mute.start, progress.free)
    if progress.caught_up >= mute.until:
        return earliest
    return next((it.offset for it in coming if it.offset >= earliest and it.timestamp >= 1000 * mute.until), None)
