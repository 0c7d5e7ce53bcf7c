"""Carries out `mute` and `accept` in the partitions that this worker holds."""

import asyncio
import logging
import time
from collections.abc import Sequence

import msgspec

from streams.alarms.notice import key_text
from streams.records.patterns import matches_key
from streams.records.record import Record
from streams.worker.context import Context
from streams.worker.journal import JOURNAL, Journal, Progress
from streams.worker.partition import Partition

log = logging.getLogger(__name__)

_KEYS_BETWEEN_YIELDS = 200


def journal_to_save(context: Context, partition: Partition, coming: Sequence[Record]) -> Journal | None:
    """None if nothing in it has changed."""
    journal, pipeline = partition.journal, partition.pipeline
    requests = context.resets.commands.get(partition.tp.topic, [])
    is_idle = not (journal.mutes or journal.accepts or (requests and journal.lacks(requests[-1])))
    if is_idle or pipeline.put_off is not None:
        return None
    free = max(partition.applied, pipeline.roster.highest + 1)
    unsaved = pipeline.roster.first_unsaved()
    finished = [accept for accept in partition.accepted if unsaved is None or unsaved > accept.offset]
    progress = Progress(partition.marks.era, partition.committed, finished, free, partition.caught_up, time.time())
    new = journal.updated(list(requests), partition.tp.partition, progress, coming)
    return None if new == journal else new


async def save_journal(context: Context, partition: Partition, coming: Sequence[Record] = ()) -> None:
    async with partition.saving, partition.applying:
        if partition.active and (journal := journal_to_save(context, partition, coming)):
            await partition.ledger.write([(JOURNAL, msgspec.msgpack.encode(journal))])
            partition.journal, partition.accepted = journal, partition.accepted.intersection(journal.accepts)


async def obey_journal(partition: Partition, offset: int) -> int | None:
    """Does what is due before the record at `offset`, and says where more is. Hold `partition.applying`."""
    journal, pipeline = partition.journal, partition.pipeline
    pipeline.mutes = [mute.pattern for mute in journal.muted_at(offset)]
    for accept in journal.accepts:
        if accept.offset <= offset and accept not in partition.accepted:
            # A key that was saved beyond the offset was accepted before it went on.
            devices = pipeline.roster.devices.values()
            chosen = [
                it for it in devices if it.offset < accept.offset and matches_key(accept.pattern, key_text(it.key))
            ]
            for count, _ in enumerate(pipeline.roster.accept(chosen, min(accept.offset, partition.applied)), 1):
                if not count % _KEYS_BETWEEN_YIELDS:
                    await asyncio.sleep(0)
            partition.accepted.add(accept)
            partition.outbox.add_closed(pipeline)
            if chosen:
                log.info("%s: %d keys of %s are accepted, as asked", pipeline.stream.name, len(chosen), partition)
    return journal.next_after(offset)
