"""The work that goes by the clock: surveying the cluster, tending idle keys, and checkpoints."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any

from aiokafka.errors import KafkaError

from streams.config import StreamConfig
from streams.worker.commands import journal_to_save, obey_journal, save_journal
from streams.worker.context import Context
from streams.worker.owner import PartitionOwner
from streams.worker.pacing import quotas
from streams.worker.partition import Partition
from streams.worker.refusals import explained
from streams.worker.storm_agent import StormAgent
from streams.worker.survey import Survey
from streams.worker.watchdog import fatal

log = logging.getLogger(__name__)

_SURVEY_SECONDS, _SETTINGS_SECONDS = 5, 60
# After a topic has grown, a key's old partition soon stops hearing from it, and it is no longer split.
_SPLIT_SECONDS = 86_400


class Housekeeping:
    """Each partition's work is a task of its own, so a broker that does not answer holds up only its partitions."""

    def __init__(self, context: Context, owner: PartitionOwner) -> None:
        self._context, self._owner, self._state = context, owner, context.config.state
        self._interval = min(_SURVEY_SECONDS, self._state.checkpoint_seconds, self._state.stuck_seconds / 10)
        self._survey, self._checkpointed = Survey(context, owner), time.monotonic()
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Nothing awaited here can take long, so the watchdog always learns of an outage."""
        watchdog = self._context.watchdog
        try:
            while True:
                watchdog.beat("the event loop")
                await asyncio.sleep(self._interval)
                with fatal("surveying the cluster"):
                    await self._check_group()
                    await self._survey.look_at_topics()
                    self._owner.follow_assignment()
                    self._start("measuring", self._measure)
                    self._start("reading settings", self._read_settings)
                    if time.monotonic() - self._checkpointed >= self._state.checkpoint_seconds - self._interval / 2:
                        self._start_checkpoints()
        finally:
            for name in self._tasks.keys() & {"measuring", "reading settings"}:
                self._tasks[name].cancel()

    def _start(self, name: Hashable, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Unless the last task of that name is still running."""
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(work())
            self._tasks[name].add_done_callback(lambda _: self._tasks.pop(name))

    async def _check_group(self) -> None:
        context = self._context
        if context.app.batch_consumer.settled:
            return context.watchdog.done("joining the group")
        context.watchdog.begin("joining the group")
        with fatal(f"joining group {context.config.kafka.group}"):
            try:
                return await context.app.batch_consumer.check_group()
            except KafkaError as error:
                raise explained(error, context.config.kafka.group) from error

    async def _read_settings(self) -> None:
        """A topic's retention and size limit can be changed under a running worker."""
        await asyncio.sleep(_SETTINGS_SECONDS)
        with fatal("reading the topics' settings"):
            self._context.limits.settings |= await self._context.view.settings(self._context.view.leaders)

    async def _measure(self) -> None:
        with fatal("surveying the partitions"):
            await self._survey.measure_lag()
            for partition in self._owner.partitions:
                self._start(("tending", partition), partial(self._tend, partition))
            for partition in self._owner.active:
                if partition.storms:
                    self._start(("tending", partition), partial(self._tend_storms, partition, partition.storms))
            self._tally()

    async def _tend_storms(self, partition: Partition, storms: StormAgent) -> None:
        with self._owner.guard(partition, "tending storms"):
            storms.tell_time(partition.caught_up)
            await partition.outbox.send()

    async def _tend(self, partition: Partition) -> None:
        """Keys are judged idle as of the last time that all records were applied, so lag makes none look silent."""
        pipeline, figures = partition.pipeline, partition.figures
        with self._owner.guard(partition, "tending idle keys"):
            if journal_to_save(self._context, partition, ()):
                await save_journal(self._context, partition)
            async with partition.applying:
                if not partition.active:
                    return
                self._owner.applier.apply_resets(partition)
                if pipeline.put_off is None:
                    await obey_journal(partition, partition.applied)
                for key, notice in pipeline.silences(partition.caught_up, partition.applied):
                    partition.outbox.add_notice(key, notice)
                    figures.silences += 1
                moment = partition.caught_up - pipeline.stream.expire_seconds
                figures.expired += pipeline.roster.expire(moment, partition.committed)
                partition.outbox.add_closed(pipeline)
            is_news = partition.outbox.has_unsent
            await partition.outbox.send()
            if is_news or partition.marks != partition.saved_marks:
                await self._owner.save(partition, 0)

    def _start_checkpoints(self) -> None:
        now, partitions = time.monotonic(), self._owner.active
        elapsed, self._checkpointed = now - self._checkpointed, now
        counts = quotas(partitions, elapsed, self._state, self._context.limits)
        for partition, keys in zip(partitions, counts, strict=True):
            self._start(("saving", partition), partial(self._checkpoint, partition, keys))
        for stream in self._context.config.streams:
            self._look_for_splits(stream)

    async def _checkpoint(self, partition: Partition, keys: int) -> None:
        watchdog, activity = self._context.watchdog, f"saving a checkpoint of {partition}"

        def go_on() -> bool:
            watchdog.beat(activity)
            return partition.active

        if go_on():
            await self._owner.save(partition, keys, go_on)
        watchdog.done(activity)

    def _tally(self) -> None:
        context, owner = self._context, self._owner
        settled, metrics = context.app.batch_consumer.settled, context.metrics
        metrics.rebalances = context.app.rebalancing_count
        if settled:
            metrics.checkpointed = min((p.checkpointed for p in owner.held.values()), default=time.monotonic())
        for name, figures in metrics.figures.items():
            held = [
                partition for partition in owner.held.values() if partition.figures is figures and not partition.storms
            ]
            rosters = [partition.pipeline.roster for partition in held]
            figures.uncommitted = sum(partition.applied - partition.committed for partition in held)
            figures.warming = sum(roster.count_warming() for roster in rosters)
            figures.watched = sum(len(roster.devices) for roster in rosters) - figures.warming
            figures.cache_bytes = sum(roster.cache_bytes for roster in rosters)
            figures.active = sum(partition.active for partition in held)
            figures.recovering = sum(owner.streams[tp.topic].name == name for tp in owner.taking)
            figures.unowned = sum(owner.streams[topic].name == name for topic, _ in context.unowned)
            lags = [partition.lag for partition in held if partition.lag is not None]
            missing = any(owner.streams[topic].name == name for topic in context.missing_sources)
            known = settled and len(lags) == len(held) and not (figures.recovering or figures.unowned or missing)
            figures.lag = sum(lags) if known else None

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
