"""Makes the work done so far safe, in an order that survives a crash at any point."""

import time
from collections.abc import Callable
from typing import Protocol

import msgspec
from faust.types import TP

from streams.worker.changelog import MARKS
from streams.worker.partition import Partition

# States are taken so many bytes at a time, which bounds both the memory and the pause.
_ROUND_BYTES = 2 * 1024 * 1024


class Group(Protocol):
    async def commit_offset(self, tp: TP, offset: int, note: str) -> bool: ...


async def checkpoint(partition: Partition, group: Group, keys: float, go_on: Callable[[], bool] = lambda: True) -> None:
    """Saves the urgent keys and those that have waited longest, `keys` in all, while `go_on` allows.

    Each state holds its key's last offset, so the commit only has to stay behind the oldest unsaved record. After
    any exception, what the partition has in memory must be dropped: it may pass for saved when it is not.
    """
    roster, table = partition.pipeline.roster, partition.ledger.table
    async with partition.saving:
        keys, more = min(keys, len(roster.unsaved)), True
        while more:
            async with partition.applying:
                states = roster.take_changed(keys, _ROUND_BYTES)
                states |= partition.storms.take_changed() if partition.storms else {}
                marks = partition.saved_marks if roster.has_urgent else partition.marks
                first_unsaved = roster.first_unsaved()
                safe = partition.applied if first_unsaved is None else first_unsaved
            entries = [entry for key, state in states.items() for entry in table.entries_for(key, state)]
            if marks != partition.saved_marks:
                entries.append((MARKS, msgspec.msgpack.encode(marks)))

            # Taken first and confirmed second: a saved state must never hide an alarm that is still to be sent.
            await partition.outbox.send(confirm=True)
            if entries:
                await partition.ledger.write(entries)

            partition.saved_marks = marks
            written = sum(len(value or b"") for _, value in entries)
            partition.figures.changelog_bytes += written
            partition.budget.written += written
            keys -= len(states)
            more = go_on() and bool(states) and (keys > 0 or roster.has_urgent)
        if table.closed:
            return
        if safe == partition.committed or await group.commit_offset(partition.tp, safe, partition.commit_note):
            partition.committed, partition.checkpointed = safe, time.monotonic()
