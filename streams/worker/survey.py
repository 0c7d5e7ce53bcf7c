"""What a worker learns of the cluster every few seconds: its topics, the group's coverage, and how far behind it is."""

import asyncio
import gc
import logging
import time
from collections import defaultdict
from contextlib import suppress

from aiokafka.errors import KafkaError
from faust.types import TP

from streams.config import StreamConfig
from streams.errors import ClusterError
from streams.kafka.rights import DeniedError
from streams.names import counted
from streams.worker.cluster_view import Place
from streams.worker.context import Context
from streams.worker.owner import PartitionOwner
from streams.worker.partition import Partition, describe
from streams.worker.table import LostError
from streams.worker.topics import changelog_of, incident_topic, keyed_topic
from streams.worker.watermark import Watermark

log = logging.getLogger(__name__)

# The wait before asking for another rebalance doubles between these, as long as they do not help.
_FIRST_REJOIN_SECONDS, _LAST_REJOIN_SECONDS = 5, 300


class Survey:
    """No step waits for Kafka longer than the view allows, and none raises because Kafka is away."""

    def __init__(self, context: Context, owner: PartitionOwner) -> None:
        self._context, self._owner, self._view = context, owner, context.view
        self._sources = {stream.topic for stream in context.config.streams}
        self._repartitioned = [stream for stream in context.config.streams if stream.is_repartitioned]
        self._applied: dict[Partition, int] = {}
        self._identified: dict[Partition, int] = {}
        self._routed: dict[Place, Watermark] = defaultdict(Watermark)
        self._rejoin_at, self._rejoin_seconds = 0.0, _FIRST_REJOIN_SECONDS

    async def look_at_topics(self) -> None:
        """Call it before a checkpoint, so that no record of a topic made anew is saved as the old topic's."""
        view = self._view
        before = view.brokers, view.leaders
        refreshed, topics = await asyncio.gather(
            view.refresh(), view.topics(self._owner.streams), return_exceptions=True
        )
        for failure in (refreshed, topics):
            if isinstance(failure, BaseException) and not isinstance(failure, ClusterError):
                raise failure
        if refreshed is None:
            if view.hidden:
                raise DeniedError("Describe", "topic", min(view.hidden))
            if before != (view.brokers, view.leaders):
                await self._context.app.refresh_metadata()
            self._count_partitions()
            await self._check_coverage()
        if not isinstance(topics, BaseException):
            await self._drop_remade({name: topic.id for name, topic in topics.items()})

    async def measure_lag(self) -> None:
        context, held = self._context, list(self._owner.held.values())
        # Read first: what had been routed by then lies before the ends that are asked for next.
        routed = await self._routed_until()
        moment, wanted = time.time(), self._partitions_in_use()
        ends = await self._view.ends(wanted)
        for place, watermark in self._routed.items():
            watermark.note(moment, ends.get(place), None)
        for partition in held:
            partition.end = ends.get(partition.tp)
            partition.progress.note(routed.get(partition.tp.topic, moment), partition.end, partition.applied)
            self._look_for_strangers(partition, ends.get(partition.ledger.changelog, 0))
            moved = self._applied.get(partition) != partition.applied
            busy = moved or not partition.active or partition.figures.registry_waiting
            if (busy or not partition.lag) and self._owner.held.get(partition.tp) is partition:
                context.watchdog.beat(f"reading {partition}")
        if silent := sorted(wanted - ends.keys()):
            context.watchdog.excuse()
            if context.metrics.may_warn("", "outage"):
                told = "Kafka does not answer for %s (%s, for one); the worker waits, and loses nothing"
                log.warning(told, counted(len(silent), "partition"), describe(TP(*silent[0])))
        dropped = bool(self._applied.keys() - self._owner.held.values())
        self._applied = {partition: partition.applied for partition in self._owner.held.values()}
        if dropped:  # an exception's traceback can hold its gigabytes in a cycle
            self._identified.clear()
            gc.collect()

    def _count_partitions(self) -> None:
        """A repartition topic's count is taken once, because it says where each key goes."""
        context, leaders = self._context, self._view.leaders
        for topic, count in context.partition_counts.items():
            if topic in leaders and (topic in self._sources or not count):
                context.partition_counts[topic] = len(leaders[topic])
        for topic in context.missing_sources:
            if context.metrics.may_warn(topic, "missing"):
                log.error("the worker waits for topic %s, which is missing; `check` lists names like it", topic)

    async def _check_coverage(self) -> None:
        context, app = self._context, self._context.app
        if not app.batch_consumer.settled:
            return
        # A leader of release 0.1.0 makes no plan. Each newer worker asks once, so the last to be upgraded gets one.
        if not context.unowned and (app.plan or app.identity.rejoins):
            self._rejoin_seconds = _FIRST_REJOIN_SECONDS
        elif time.monotonic() >= self._rejoin_at:
            if context.unowned:
                log.warning("%s has no owner, so the group rebalances", describe(TP(*context.unowned[0])))
            self._rejoin_at = time.monotonic() + self._rejoin_seconds
            self._rejoin_seconds = min(2 * self._rejoin_seconds, _LAST_REJOIN_SECONDS)
            await app.batch_consumer.rebalance()

    async def _drop_remade(self, ids: dict[str, str | None]) -> None:
        owner = self._owner
        for partition in owner.active:
            if (topic_id := ids.get(partition.tp.topic)) and partition.marks.topic_id not in (None, topic_id):
                # What it has applied since the last look may be from the middle of the new topic.
                if self._identified.get(partition) == partition.applied:
                    await asyncio.wait([asyncio.create_task(owner.save(partition))], timeout=self._view.seconds)
                owner.drop(partition)
        self._identified = {partition: partition.applied for partition in owner.held.values()}

    def _partitions_in_use(self) -> set[Place]:
        """Those that this worker reads or writes, and the sources whose routing it waits for."""
        config, leaders = self._context.config, self._view.leaders
        own = [*self._owner.held, *self._owner.taking]
        whole = [config.kafka.alarm_topic, config.kafka.dead_letter_topic]
        whole += [topic for stream in self._repartitioned for topic in (stream.topic, keyed_topic(config, stream))]
        whole += [incident_topic(config, stream) for stream in config.streams]
        places = {(topic, at) for tp, at in own for topic in (tp, changelog_of(config, tp))}
        places |= {(topic, at) for topic in whole for at in leaders.get(topic, ())}
        return {(topic, at) for topic, at in places if at in leaders.get(topic, ())}

    async def _routed_until(self) -> dict[str, float]:
        """For each repartition topic, the moment up to which its whole source has been routed, by whichever worker.

        A key's records can be in any source partition, so it is not silent until all of them are routed.
        """
        places = [place for stream in self._repartitioned for place in self._source_partitions(stream)]
        positions: dict[Place, int] = {p.tp: p.applied for p in self._owner.active if p.tp.topic in self._sources}
        consumer = self._context.app.batch_consumer
        if (others := [TP(*place) for place in places if place not in positions]) and consumer.settled:
            with suppress(KafkaError, TimeoutError):
                commits = await asyncio.wait_for(consumer.committed(others), self._view.seconds)
                positions |= {tp: commit.offset for tp, commit in commits.items()}
        for place in places:
            self._routed[place].note(0, None, positions.get(place))
        return {
            keyed_topic(self._context.config, stream): min(
                (self._routed[place].moment for place in self._source_partitions(stream)), default=0
            )
            for stream in self._repartitioned
        }

    def _source_partitions(self, stream: StreamConfig) -> list[Place]:
        return [(stream.topic, at) for at in self._view.leaders.get(stream.topic, ())]

    def _look_for_strangers(self, partition: Partition, changelog_end: int) -> None:
        """A stranger's entry must be written over before compaction, even if no key has changed."""
        if partition.active and not partition.saving.locked():
            with self._owner.guard(partition, "surveying"):
                if changelog_end > partition.ledger.table.reach.offset:
                    raise LostError
