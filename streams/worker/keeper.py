"""The work that goes by the clock: surveying the partitions, tending idle keys, and checkpoints."""

import asyncio
import gc
import logging
import time
from collections import Counter
from contextlib import suppress

from aiokafka.errors import KafkaError
from faust.types import TP

from streams.config import StreamConfig
from streams.errors import ClusterError
from streams.worker.checkpoint import quotas
from streams.worker.context import Context
from streams.worker.owner import PartitionOwner
from streams.worker.partition import Partition
from streams.worker.table import LostError
from streams.worker.watchdog import fatal

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 5
# After a topic has grown, a key's old partition soon stops hearing from it, and it is no longer split.
_SPLIT_SECONDS = 86_400


class Keeper:
    def __init__(self, context: Context, owner: PartitionOwner) -> None:
        self._context, self._owner, self._state = context, owner, context.config.state
        self._interval = min(_SURVEY_SECONDS, self._state.checkpoint_seconds, self._state.stuck_seconds / 10)
        self._checkpointed = time.monotonic()
        self._checkpointing: asyncio.Task[None] | None = None
        self._tending: asyncio.Task[None] | None = None
        self._surveyed: dict[Partition, int] = {}

    async def run(self) -> None:
        """Nothing awaited here can take long, so the watchdog always learns of an outage."""
        watchdog = self._context.watchdog
        with fatal("surveying the partitions"):
            while True:
                watchdog.beat("the event loop")
                await asyncio.sleep(self._interval)
                if self._context.app.batch_consumer.settled:
                    watchdog.done("joining the group")
                else:
                    watchdog.begin("joining the group")
                    await self._check_group()
                if await self._survey():
                    if not self._tending or self._tending.done():
                        self._tending = asyncio.create_task(self._tend())
                    due = time.monotonic() - self._checkpointed >= self._state.checkpoint_seconds - self._interval / 2
                    if due and (not self._checkpointing or self._checkpointing.done()):
                        self._checkpointing = asyncio.create_task(self._checkpoint())
                self._tally()

    async def _check_group(self) -> None:
        with fatal(f"joining group {self._context.config.kafka.group}"):
            try:
                await self._context.app.batch_consumer.check_group()
            except KafkaError as error:
                raise ClusterError(repr(error)) from error

    async def _survey(self) -> bool:
        """Returns whether Kafka answered."""
        context, owner = self._context, self._owner
        try:
            ids = await context.topic_ids(owner.streams)
        except ClusterError as error:
            context.watchdog.excuse()
            if context.metrics.may_warn("", "outage"):
                log.warning("%s; the worker waits, and loses nothing", error)
            return False
        owner.follow_assignment()
        present = []
        for partition in owner.active:
            if (topic_id := ids.get(partition.tp.topic)) and partition.marks.topic_id not in (None, topic_id):
                # What it has applied since the last survey may be from the middle of the new topic.
                if self._surveyed.get(partition) == partition.applied:
                    await asyncio.wait([asyncio.create_task(owner.save(partition))], timeout=_SURVEY_SECONDS)
                owner.drop(partition)
            elif partition.tp.topic in ids:
                present.append(partition)
        context.watchdog.begin("asking where the partitions end")
        with suppress(KafkaError, TimeoutError, LostError):
            await self._find_ends(present)
            context.watchdog.done("asking where the partitions end")
        for partition in owner.held.values():
            moved = self._surveyed.get(partition) != partition.applied
            if moved or not partition.lag or partition not in present or partition.figures.registry_waiting:
                context.watchdog.beat(f"reading {partition}")
        dropped = bool(self._surveyed.keys() - owner.held.values())
        self._surveyed = {partition: partition.applied for partition in owner.held.values()}
        if dropped:  # an exception's traceback can hold its gigabytes in a cycle
            gc.collect()
        return True

    async def _find_ends(self, partitions: list[Partition]) -> None:
        if not partitions:  # the client may not even have started
            return
        moment, wanted = time.time(), [tp for p in partitions for tp in (p.tp, p.ledger.changelog)]
        async with asyncio.timeout(_SURVEY_SECONDS):
            ends = await self._context.app.batch_consumer.bounds(wanted, ends=True)
        for partition in partitions:
            partition.note_end(moment, ends[partition.tp])
            # A stranger's entry must be written over before compaction, even if no key has changed.
            if partition.active and not partition.saving.locked():
                with self._owner.guard(partition, "surveying"):
                    if ends[TP(*partition.ledger.changelog)] > partition.ledger.table.reach.offset:
                        raise LostError

    async def _tend(self) -> None:
        """Keys are judged idle as of the last time that all records were applied, so lag makes none look silent."""
        for partition in self._owner.partitions:
            pipeline, outbox, figures = partition.pipeline, partition.outbox, partition.figures
            with self._owner.guard(partition, "tending idle keys"):
                async with partition.applying:
                    if not partition.active:
                        continue
                    self._owner.applier.apply_resets(partition)
                    for key, notice in pipeline.silences(partition.caught_up, partition.applied):
                        outbox.add_notice(key, notice)
                        figures.silences += 1
                    moment = partition.caught_up - pipeline.stream.expire_seconds
                    figures.expired += pipeline.roster.expire(moment, partition.committed)
                await outbox.send()
                if partition.marks != partition.saved_marks:
                    await self._owner.save(partition, 0)

    async def _checkpoint(self) -> None:
        now, watchdog, partitions = time.monotonic(), self._context.watchdog, self._owner.active
        elapsed, self._checkpointed = now - self._checkpointed, now
        for partition, keys in zip(partitions, quotas(partitions, elapsed, self._state), strict=True):

            def go_on(partition: Partition = partition) -> bool:
                watchdog.beat("saving a checkpoint")
                return partition.active

            if go_on():
                await self._owner.save(partition, keys, go_on)
        watchdog.done("saving a checkpoint")
        self._context.metrics.checkpointed()
        for stream in self._context.config.streams:
            self._look_for_splits(stream)

    def _tally(self) -> None:
        owner = self._owner
        self._context.metrics.rebalances = self._context.app.rebalancing_count
        for name, figures in self._context.metrics.figures.items():
            held = [partition for partition in owner.held.values() if partition.figures is figures]
            rosters = [partition.pipeline.roster for partition in held]
            figures.lag = sum(partition.lag for partition in held)
            figures.uncommitted = sum(partition.applied - partition.committed for partition in held)
            figures.warming = sum(roster.count_warming() for roster in rosters)
            figures.watched = sum(len(roster.devices) for roster in rosters) - figures.warming
            figures.cache_bytes = sum(roster.cache_bytes for roster in rosters)
            figures.active = sum(partition.active for partition in held)
            figures.recovering = sum(owner.streams[tp.topic].name == name for tp in owner.taking)

    def _look_for_splits(self, stream: StreamConfig) -> None:
        rosters = [p.pipeline.roster for p in self._owner.partitions if p.pipeline.stream is stream]
        moment = time.time() - _SPLIT_SECONDS
        counts = Counter(key for roster in rosters for key, device in roster.devices.items() if device.heard > moment)
        split = [key for key, count in counts.items() if count > 1]
        metrics = self._context.metrics
        metrics.figures[stream.name].split = len(split)
        if split and metrics.may_warn(stream.name, "split"):
            example = f"key {split[0][:80]!r}" if split[0] else "records with no key"
            told = "%s: %d keys come on several partitions (%s, for one), and each part is judged alone; %s"
            advice = "set repartition = true" if split[0] else "set `key` to what names the device"
            log.warning(told, stream.name, len(split), example, advice)
