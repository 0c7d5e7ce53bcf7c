"""Takes up partitions, applies their batches in order, and lets them go."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka.errors import (
    ConsumerStoppedError,
    GroupAuthorizationFailedError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
)
from faust.types import TP

from streams.errors import ClusterError, RegistryUnavailableError
from streams.worker.applier import Applier
from streams.worker.checkpoint import checkpoint
from streams.worker.commands import journal_to_save, save_journal
from streams.worker.context import Context
from streams.worker.partition import Batch, Partition, describe
from streams.worker.recovery import Setback, Turn, reclaim, recover
from streams.worker.refusals import explained
from streams.worker.slices import read_slices
from streams.worker.table import DamagedTableError, LostError, ShrunkError, TablePartition
from streams.worker.topics import changelog_of, consumed_topics
from streams.worker.watchdog import fatal

log = logging.getLogger(__name__)

# On a revocation or a stop, keys are saved for this long. The records of the rest are read again.
_SAVING_SECONDS = 4
_RETRY_SECONDS = 1
# A worker that keeps up lets this many records gather, within these times, since few at a time cost far more each.
_GATHERED_RECORDS, _LEAST_GATHERING_SECONDS, _MOST_GATHERING_SECONDS = 4000, 0.04, 0.35
_LONGEST_WAY_GIVEN = 0.5
# Partitions share their agent, so one that Kafka keeps waiting this long is set aside, and the others go on.
_PATIENCE_SECONDS = 1
_RESTORES_AT_ONCE = 4
# A table that fails again so soon after it was rebuilt is on a bad or full disk.
_SECONDS_BETWEEN_REBUILDS = 600
# A full cache is cut to this share of its limit, so that it is not full again with the next key.
_TRIMMED = 0.9


class PartitionOwner:
    def __init__(self, context: Context) -> None:
        self._context, self.applier = context, Applier(context)
        self.streams = consumed_topics(context.config)
        self._shared = {stream.topic for stream in context.config.streams if stream.is_guest}
        self.held: dict[TP, Partition] = {}
        self.taking: dict[TP, asyncio.Task[None]] = {}
        self._setbacks: dict[TP, Setback] = {}
        self._rebuilt: dict[TP, float] = {}
        self._restores, self._trimming = asyncio.Semaphore(_RESTORES_AT_ONCE), asyncio.Lock()
        self._last_fetch, self._next_fetch, self._stopping = 0.0, 0.0, False

    @property
    def active(self) -> list[Partition]:
        return [partition for partition in self.held.values() if partition.active]

    @property
    def partitions(self) -> list[Partition]:
        """Those whose keys are watched here now."""
        return [partition for partition in self.active if not (partition.routes or partition.storms)]

    @property
    def ready(self) -> bool:
        consumer = self._context.app.batch_consumer
        if self._stopping or not consumer.settled:
            return False
        return {tp for tp in consumer.assignment() if tp.topic in self.streams} <= {p.tp for p in self.active}

    async def fetch(self) -> dict[TP, Batch]:
        await asyncio.sleep(self._next_fetch - time.monotonic())
        began, consumer = time.monotonic(), self._context.app.batch_consumer
        self.follow_assignment()
        asked = {p.tp: (p, p.rewinds, p.fetched) for p in self.active if p.paused_until <= began and not p.waiting}
        positions = {tp: start for tp, (_, _, start) in asked.items()}
        keys = {tp: self.held[tp].pipeline.roster.cached for tp in asked}
        with fatal("reading records"):
            try:
                batches, fetched = {}, await read_slices(consumer.read, positions, keys)
            except (TopicAuthorizationFailedError, GroupAuthorizationFailedError) as error:
                raise explained(error, self._context.config.kafka.group) from error
            except ConsumerStoppedError:
                return {}
        for tp, (records, end, _) in fetched.items():
            partition, rewinds, start = asked[tp]
            if rewinds == partition.rewinds:
                batches[tp] = Batch(partition, rewinds, start, end, records)
                if end is None:
                    partition.paused_until = began + _RETRY_SECONDS
                else:
                    partition.fetched = end
        if fetched and consumer.caught_up:
            count = sum(len(news.records) for news in fetched.values())
            needed = _GATHERED_RECORDS * (began - self._last_fetch) / max(1, count)
            self._next_fetch = began + min(max(needed, _LEAST_GATHERING_SECONDS), _MOST_GATHERING_SECONDS)
        self._last_fetch = began
        return batches

    def follow_assignment(self) -> None:
        consumer = self._context.app.batch_consumer
        if self._stopping or not consumer.settled:
            return
        assigned = {tp for tp in consumer.assignment() if tp.topic in self.streams}
        for tp in self.held.keys() - assigned:
            self.drop(self.held[tp])
        for tp in assigned - self.taking.keys() - {partition.tp for partition in self.active}:
            task = self.taking[tp] = asyncio.create_task(self._take_up(tp))
            task.add_done_callback(lambda _, tp=tp: self.taking.pop(tp))  # type: ignore[misc]

    async def apply(self, batch: Batch) -> None:
        partition = batch.partition
        with self.guard(partition, "applying records"):
            if partition.waiting:
                partition.rewind()
            elif partition.routes or partition.tp.topic in self._shared or batch.end is None:
                # This work waits for Kafka.
                await self._unless_held_up(partition, self._apply(batch))
            else:
                await self._apply(batch)

    async def save(self, partition: Partition, keys: float = math.inf, go_on: Callable[[], bool] | None = None) -> None:
        with self.guard(partition, "saving a checkpoint"):
            await checkpoint(partition, self._context.app.batch_consumer, keys, go_on or (lambda: partition.active))

    async def suspend(self) -> None:
        """Saves what fits the deadline. Memory is kept, in case the same partitions come back."""
        deadline, active = time.monotonic() + _SAVING_SECONDS, self.active
        for partition in active:
            partition.active = False
        for task in self.taking.values():
            task.cancel()
        saves = [self.save(partition, go_on=lambda: time.monotonic() < deadline) for partition in active]
        if tasks := [*self.taking.values(), *map(asyncio.create_task, saves)]:
            await asyncio.wait(tasks, timeout=_SAVING_SECONDS + 2)

    async def stop(self) -> None:
        self._stopping = True
        await self.suspend()
        if unsaved := sum(partition.applied - partition.committed for partition in self.held.values()):
            log.info("stopping with %d records uncommitted; the next owner reads them again", unsaved)
        for partition in list(self.held.values()):
            self.drop(partition)

    def drop(self, partition: Partition) -> None:
        """If it is still assigned, it is then recovered from what was saved."""
        partition.active = False
        partition.ledger.table.close()
        if self.held.get(partition.tp) is partition:
            del self.held[partition.tp]
            self._context.watchdog.done(f"reading {partition}")

    @contextmanager
    def guard(self, partition: Partition, doing: str) -> Iterator[None]:
        with fatal(f"{doing} for {partition}"):
            try:
                yield
            except ShrunkError:
                self._go_back(partition.tp, partition.ledger.table, partition.began)
                self.drop(partition)
            except LostError:
                if not partition.ledger.table.closed:
                    log.warning("%s may have had another owner, so it goes on from what was saved", partition)
                self.drop(partition)
            except DamagedTableError as error:
                self._erase(partition.tp, partition.ledger.table, error)
                self.drop(partition)
            except KafkaError as error:
                raise explained(error, self._context.config.kafka.group, partition.tp.topic) from error

    async def _apply(self, batch: Batch) -> None:
        partition, records, at = batch.partition, batch.records, batch.start
        while partition.active and batch.rewinds == partition.rewinds:
            if at != partition.applied:
                return partition.rewind()
            if batch.end is None:
                return await self._out_of_range(partition)
            if not partition.routes and journal_to_save(self._context, partition, records):
                await self._unless_held_up(partition, save_journal(self._context, partition, records))
                continue
            stream = partition.pipeline.stream
            room = stream.max_keys - sum(len(p.pipeline) for p in self.held.values() if p.pipeline.stream is stream)
            began = time.monotonic()
            async with partition.applying:
                try:
                    records = records[await self.applier.apply_slice(partition, records, batch.end, room) :]
                except RegistryUnavailableError as error:
                    return self._await_registry(partition, error)
                at = partition.applied
            if partition.tp.topic == stream.topic:
                partition.figures.registry_waiting = False
            if partition.outbox.has_unsent:
                await self._unless_held_up(partition, partition.outbox.send())
            await self._trim_cache()
            await self._give_way(time.monotonic() - began)
            if not records:
                break
        return None

    async def _unless_held_up(self, partition: Partition, work: Coroutine[Any, Any, None]) -> None:
        """Returns when the work is done, or leaves it to go on and stops reading the partition until then."""

        async def guarded() -> None:
            with self.guard(partition, "applying records"):
                await work

        _, pending = await asyncio.wait([task := asyncio.create_task(guarded())], timeout=_PATIENCE_SECONDS)
        if pending:
            partition.waiting.add(task)
            task.add_done_callback(partition.waiting.discard)
            partition.rewind()

    async def _take_up(self, tp: TP) -> None:
        activity, watchdog = f"recovering {describe(tp)}", self._context.watchdog
        try:
            with fatal(activity):
                if kept := self.held.get(tp):
                    watchdog.beat(activity)
                    with self.guard(kept, "reclaiming"):
                        await reclaim(self._context, kept)
                        kept.rewind()
                        kept.active = True
                while tp not in self.held:
                    watchdog.begin(activity)
                    await self._recover(tp, self._turn_to_restore(activity))
                    if tp not in self.held:
                        await asyncio.sleep(_RETRY_SECONDS)
        finally:
            watchdog.done(activity)

    @asynccontextmanager
    async def _turn_to_restore(self, activity: str) -> AsyncIterator[Callable[[], None]]:
        """Gives the function that reports progress. Waiting for the turn is not being stuck."""
        watchdog = self._context.watchdog
        watchdog.done(activity)
        async with self._restores:
            watchdog.beat(activity)
            yield lambda: watchdog.beat(activity)

    async def _recover(self, tp: TP, turn: Turn) -> None:
        context, began = self._context, time.monotonic()
        largest = context.limits.value_bytes(changelog_of(context.config, tp.topic))
        table = TablePartition(context.app.store_of(tp.topic), tp.partition, largest)
        try:
            partition = self.held[tp] = await recover(context, tp, table, self._setbacks.get(tp, Setback()), turn)
            self._setbacks.pop(tp, None)
            keys, seconds = len(partition.pipeline), time.monotonic() - began
            if partition.storms:
                log.info("keeping %s, with %d open incidents", partition, len(partition.storms.table.open))
            else:
                told = "took up %s at offset %d, with %d keys, in %.1f s"
                log.info(told, partition, partition.applied, keys, seconds)
        except DamagedTableError as error:
            self._erase(tp, table, error)
        except ShrunkError:
            self._go_back(tp, table, 0)
        except LostError:
            log.debug("could not take up %s yet", describe(tp))
        except KafkaError as error:
            if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise explained(error, self._context.config.kafka.group, tp.topic) from error
        finally:
            if tp not in self.held:
                table.close()

    async def _give_way(self, worked: float) -> None:
        """A checkpoint waits for Kafka many times, and would get one step for each slice of a backlog."""
        behind = not self._context.app.batch_consumer.caught_up
        saving = any(partition.saving.locked() for partition in self.held.values())
        await asyncio.sleep(min(worked, _LONGEST_WAY_GIVEN) if behind and saving else 0)

    def _go_back(self, tp: TP, table: TablePartition, offset: int) -> None:
        """Each state knows its offset, so reading the records again brings up to date whichever were lost."""
        told = "Kafka has lost acknowledged state of %s, so it is read again from offset %d; check its replication"
        log.error(told, describe(tp), offset)
        self._setbacks[tp] = Setback(read_from=offset)
        if not table.closed:
            table.erase()

    def _erase(self, tp: TP, table: TablePartition, error: DamagedTableError) -> None:
        if time.monotonic() < self._rebuilt.get(tp, -math.inf) + _SECONDS_BETWEEN_REBUILDS:
            raise ClusterError(f"RocksDB has failed again in {self._context.config.state.dir}: {error}")
        log.error("the table of %s is damaged, and is rebuilt from its changelog: %s", describe(tp), error)
        self._rebuilt[tp] = time.monotonic()
        table.erase()

    async def _out_of_range(self, partition: Partition) -> None:
        try:
            async with asyncio.timeout(5):
                first = (await self._context.app.batch_consumer.bounds([partition.tp], ends=False))[partition.tp]
        except (KafkaError, TimeoutError):
            return partition.rewind()
        if partition.applied < first:
            told = "retention deleted offsets %d to %d of %s before they were read"
            log.error(told, partition.applied, first - 1, partition)
            partition.applied = first
        else:
            await self.save(partition)
            self._setbacks[partition.tp] = Setback(beyond_end=True)
            self.drop(partition)
        return partition.rewind()

    def _await_registry(self, partition: Partition, error: RegistryUnavailableError) -> None:
        partition.rewind()
        partition.paused_until, partition.figures.registry_waiting = time.monotonic() + _RETRY_SECONDS, True
        if self._context.metrics.may_warn(name := partition.pipeline.stream.name, "registry"):
            log.warning("%s: records wait for the schema registry: %s", name, error)

    async def _trim_cache(self) -> None:
        limit = self._context.config.state.cache_megabytes * 1e6
        async with self._trimming:
            if (total := sum(partition.pipeline.roster.cache_bytes for partition in self.held.values())) <= limit:
                return
            if self._context.metrics.may_warn("", "cache"):
                log.warning("the keys do not fit state.cache_megabytes, so the least recent are read from disk")
            share, free = 1 - _TRIMMED * limit / total, [p for p in self.partitions if not p.waiting]
            await asyncio.gather(
                *(self._unless_held_up(partition, self._evict(partition, share)) for partition in free)
            )

    async def _evict(self, partition: Partition, share: float) -> None:
        roster = partition.pipeline.roster
        chosen = roster.least_recent(roster.cache_bytes * share)
        roster.urgent.update(device.key for device in chosen)
        await self.save(partition, 0)
        async with partition.saving, partition.applying:
            roster.evict(chosen)
