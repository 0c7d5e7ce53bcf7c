"""Takes up a partition: fences off its earlier owners, restores its table, and finds where to read."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from faust.types import TP
from msgspec.structs import replace

from streams.errors import ClusterError
from streams.pipeline.pipeline import Pipeline
from streams.worker.changelog import MARKS, Marks
from streams.worker.context import Context
from streams.worker.credentials import aiokafka_settings
from streams.worker.ledger import Ledger
from streams.worker.outbox import Outbox
from streams.worker.partition import Partition, describe
from streams.worker.table import LostError, TablePartition
from streams.worker.topics import changelog_of, consumed_topics, prepare_topics

log = logging.getLogger(__name__)


class Setback(NamedTuple):
    """What this worker found when it last held the partition."""

    beyond_end: bool = False  # it had read further than the topic goes
    read_from: int | None = None  # states saved since this offset may be gone


async def reclaim(context: Context, partition: Partition) -> None:
    """After a rebalance, memory is still good if nobody has claimed the partition meanwhile. Raises LostError if so."""
    async with partition.saving:
        # A refusal means that another rebalance is coming, which cancels this.
        while not await context.app.batch_consumer.commit_offsets({partition.tp: partition.committed}):
            await asyncio.sleep(1)
        await partition.ledger.claim_again()


async def recover(
    context: Context, tp: TP, table: TablePartition, setback: Setback, progress: Callable[[], None]
) -> Partition:
    """Raises LostError if it should be tried again."""
    config, group = context.config, context.app.batch_consumer
    stream, changelog = consumed_topics(config)[tp.topic], changelog_of(config, tp.topic)
    try:
        ids = await context.topic_ids([tp.topic, changelog])
    except ClusterError:
        raise LostError from None
    if tp.topic not in ids:
        raise LostError
    await _have_changelog(context, changelog, tp.partition, changelog in ids)

    # The group takes a commit only from a member. A worker that has just thawed must not depose the real owner.
    committed = await group.committed(tp)
    if committed is not None and not await group.commit_offsets({tp: committed}):
        raise LostError

    ledger = Ledger(context.app.kafka_producer, changelog, tp.partition, table)
    claim = await ledger.claim()
    if not ledger.is_copy_of(claim, ids.get(changelog)):
        log.warning("%s was made anew, so the keys of %s start from what it now holds", changelog, describe(tp))
        table.erase()
    client = {"bootstrap_servers": config.kafka.brokers.split(","), **aiokafka_settings(config.kafka.security)}
    await ledger.catch_up(claim, ids.get(changelog), client, progress)

    saved = msgspec.msgpack.decode(data, type=Marks) if (data := table.get(MARKS)) else None
    marks, start = await _find_start(context, tp, saved, ids[tp.topic], setback.beyond_end)
    if setback.read_from is not None:
        start = min(start, max(setback.read_from, (await group.bounds([tp], ends=False))[tp]))
    # Committed at once, so that "latest" means the same place after a crash.
    if not await group.commit_offsets({tp: start}):
        raise LostError
    if marks != saved:
        await ledger.write([(MARKS, msgspec.msgpack.encode(marks))])

    pipeline = Pipeline(stream, tp.partition, table.load, era=marks.era)
    pipeline.trusts_offsets = marks.topic_id is not None and not marks.cut_short
    outbox = Outbox(config.kafka, context.app.kafka_producer, context.limits)
    partition = Partition(tp, pipeline, ledger, outbox, context.metrics.figures[stream.name], marks, start)
    if not partition.routes:
        pipeline.roster.enrol(table.summaries())
    return partition


async def _have_changelog(context: Context, changelog: str, partition: int, exists: bool) -> None:
    """The source may have grown since this worker started."""
    producer = context.app.kafka_producer
    if not exists or partition not in await producer.partitions_for(changelog):
        await asyncio.to_thread(prepare_topics, context.config, context.topics)
        await producer.client.force_metadata_update()
        raise LostError


async def _find_start(
    context: Context, tp: TP, saved: Marks | None, topic_id: str | None, beyond_end: bool
) -> tuple[Marks, int]:
    group, now = context.app.batch_consumer, int(time.time() * 1000)
    committed, first = await group.committed(tp), (await group.bounds([tp], ends=False))[tp]
    if saved is None:
        is_source = any(tp.topic == stream.topic for stream in context.config.streams)
        if committed is None and is_source and context.config.kafka.start_from == "latest":
            committed = (await group.bounds([tp], ends=True))[tp]
        return Marks(now, topic_id), first if committed is None or beyond_end else committed
    remade = topic_id != saved.topic_id if topic_id and saved.topic_id else beyond_end
    if remade:
        log.warning("%s was made anew, so it is read from its start; its keys keep what they learnt", describe(tp))
        return replace(saved, era=max(now, saved.era + 1), topic_id=topic_id, cut_short=False), first
    if beyond_end:
        log.warning("%s has lost its last records, so it is read again for those that took their place", describe(tp))
    marks = replace(saved, topic_id=topic_id or saved.topic_id, cut_short=saved.cut_short or beyond_end)
    return marks, first if committed is None or beyond_end else committed
