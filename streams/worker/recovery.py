"""Takes up a partition: fences off its earlier owners, restores its table, and finds where to read."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import NamedTuple

import msgspec
from faust.types import TP
from msgspec.structs import replace

from streams.alarms.notice import Notice
from streams.errors import ClusterError
from streams.incidents.event import Event, event_of
from streams.pipeline.device import decode_summary
from streams.pipeline.pipeline import Pipeline
from streams.worker.changelog import MARKS, Marks
from streams.worker.context import Context
from streams.worker.credentials import aiokafka_settings
from streams.worker.journal import JOURNAL, Journal
from streams.worker.ledger import Ledger
from streams.worker.outbox import Events, Outbox
from streams.worker.partition import Partition, describe
from streams.worker.storm_agent import StormAgent
from streams.worker.table import LostError, TablePartition
from streams.worker.topics import changelog_of, consumed_topics, incident_topic, keyed_topic, prepare_topics

log = logging.getLogger(__name__)

# A source partition's commits say when it was last taken up to be watched as it is, without repartitioning.
_WATCHED_AT = "watched at "
_FORGOTTEN_TOGETHER = 1000

# Only a few tables are restored at once. Entering gives the function that reports progress.
Turn = AbstractAsyncContextManager[Callable[[], None]]


class Setback(NamedTuple):
    """What this worker found when it last held the partition."""

    beyond_end: bool = False  # it had read further than the topic goes
    read_from: int | None = None  # states saved since this offset may be gone


async def reclaim(context: Context, partition: Partition) -> None:
    """After a rebalance, memory is still good if nobody has claimed the partition meanwhile. Raises LostError if so."""
    async with partition.saving:
        # A refusal means that another rebalance is coming, which cancels this.
        while not await context.app.batch_consumer.commit_offset(
            partition.tp, partition.committed, partition.commit_note
        ):
            await asyncio.sleep(1)
        await partition.ledger.claim_again()


async def recover(context: Context, tp: TP, table: TablePartition, setback: Setback, turn: Turn) -> Partition:
    """Raises LostError if it should be tried again."""
    config, group = context.config, context.app.batch_consumer
    stream, changelog = consumed_topics(config)[tp.topic], changelog_of(config, tp.topic)
    try:
        ids = {name: topic.id for name, topic in (await context.view.topics([tp.topic, changelog])).items()}
    except ClusterError:
        raise LostError from None
    if tp.topic not in ids:
        raise LostError
    await _have_changelog(context, changelog, tp.partition, changelog in ids)
    if not context.partition_counts[keyed_topic(config, stream)]:  # the source is new, and not yet surveyed
        raise LostError

    # The group takes a commit only from a member. A worker that has just thawed must not depose the real owner.
    commit = (await group.committed([tp])).get(tp)
    if commit and not await group.commit_offset(tp, *commit):
        raise LostError

    ledger = Ledger(context.app.kafka_producer, changelog, tp.partition, table)
    claim = await ledger.claim()
    if not ledger.is_copy_of(claim, ids.get(changelog)):
        log.warning("%s was made anew, so the keys of %s start from what it now holds", changelog, describe(tp))
        table.erase()
    client = {"bootstrap_servers": config.kafka.brokers.split(","), **aiokafka_settings(config.kafka.security)}
    async with turn as progress:
        await ledger.catch_up(claim, ids.get(changelog), client, progress)

    saved = msgspec.msgpack.decode(data, type=Marks) if (data := table.get(MARKS)) else None
    marks, start = await _find_start(context, tp, saved, ids[tp.topic], setback.beyond_end)
    if setback.read_from is not None:
        start = min(start, max(setback.read_from, (await group.bounds([tp], ends=False))[tp]))
    # Committed at once, so that "latest" means the same place after a crash.
    note = f"{_WATCHED_AT}{time.time()}" if not stream.is_repartitioned else commit.note if commit else ""
    if not await group.commit_offset(tp, start, note):
        raise LostError
    if marks != saved:
        await ledger.write([(MARKS, msgspec.msgpack.encode(marks))])
    holds_incidents = tp.topic == incident_topic(config, stream)
    may_be_switched = stream.is_repartitioned and not (stream.is_guest or holds_incidents)
    if may_be_switched and (moment := await _stale_before(context, tp, stream.topic)):
        await _forget_keys(ledger, moment)

    pipeline = Pipeline(stream, tp.partition, table.load, era=marks.era)
    pipeline.trusts_offsets = marks.topic_id is not None and not marks.cut_short

    def event(notice: Notice) -> Event | None:
        return event_of(notice, stream, len(pipeline) * context.partition_counts[tp.topic], time.time())

    events = Events(incident_topic(config, stream), event)
    outbox = Outbox(config.kafka, context.app.kafka_producer, context.limits, events)
    partition = Partition(tp, pipeline, ledger, outbox, context.metrics.figures[stream.name], marks, start, note)
    partition.commits_awaited = any(
        it.is_guest and it.silence_seconds and it.topic == tp.topic for it in config.streams
    )
    if holds_incidents:
        partition.storms = StormAgent(table, outbox)
    elif not partition.routes:
        partition.journal = msgspec.msgpack.decode(data, type=Journal) if (data := table.get(JOURNAL)) else Journal()
        pipeline.roster.enrol(table.summaries())
    return partition


async def _stale_before(context: Context, tp: TP, source: str) -> float:
    """In a repartitioned stream, the source has no keys, and the others date from when it was last watched itself."""
    if tp.topic == source:
        return math.inf
    partitions = [TP(source, at) for at in range(context.partition_counts[source])]
    notes = [commit.note for commit in (await context.app.batch_consumer.committed(partitions)).values()]
    return max((float(note.removeprefix(_WATCHED_AT)) for note in notes if note.startswith(_WATCHED_AT)), default=0)


async def _forget_keys(ledger: Ledger, heard_before: float) -> None:
    """Switching `repartition` leaves keys in the unused changelog, which would come back stale and silent."""
    table = ledger.table
    stale = [
        key
        for key, start in table.summaries()
        if decode_summary(start, partial(_saved, table, key)).heard < heard_before
    ]
    for first in range(0, len(stale), _FORGOTTEN_TOGETHER):
        keys = stale[first : first + _FORGOTTEN_TOGETHER]
        await ledger.write([entry for key in keys for entry in table.entries_for(key, None)])
    if stale:
        log.info("forgot %d keys in %s, from before `repartition` was switched", len(stale), ledger.changelog.topic)


def _saved(table: TablePartition, key: bytes) -> bytes:
    return table.load(key) or b""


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
    commit, first = (await group.committed([tp])).get(tp), (await group.bounds([tp], ends=False))[tp]
    committed = commit.offset if commit else None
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
