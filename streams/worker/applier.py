"""Applies a partition's records in slices, so that the worker stays alive to everything else."""

import asyncio
import logging
import time
from bisect import bisect_left
from itertools import starmap
from operator import attrgetter
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from streams.alarms.dead_letter import DeadLetter
from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.formats.registry import open_registry
from streams.pipeline import repartition
from streams.pipeline.outcome import Outcome
from streams.pipeline.pipeline import NO_ROOM, letters_for
from streams.records.readings import Readings
from streams.worker.commands import obey_journal
from streams.worker.context import Context
from streams.worker.partition import Partition
from streams.worker.resets import Reset
from streams.worker.slices import slice_length
from streams.worker.topics import repartition_topic
from streams.worker.writer import Message, write_what_fits

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_YIELDS = 0.02
_SAMPLED_EVERY = 31  # records, for their mean size; a prime, so as not to fall in step with the devices
# The cache is trimmed whenever a slice has brought this share of its limit into memory.
_CACHE_GROWTH = 0.05


class Applier:
    def __init__(self, context: Context) -> None:
        self._context, config = context, context.config
        self._readers = {it.name: Reader(it, it.kind, open_registry(config.registry, it)) for it in config.streams}
        self._reading = {stream.name: asyncio.Lock() for stream in config.streams}

    async def apply_slice(self, partition: Partition, records: list[Any], end: int, room: int) -> int:
        """Applies the first of the records, which lie before `end`, and returns how many. Hold `partition.applying`.

        It returns 0 while some of their keys wait for room in the cache. RegistryUnavailableError changes nothing.
        """
        if partition.storms:
            count = partition.storms.apply(records)
            partition.applied = records[count].offset if count < len(records) else end
            return count
        pipeline, outcome = partition.pipeline, Outcome([], [])
        readings = pipeline.put_off
        if readings is None:
            count = self._slice_length(partition, records)
            if change := await obey_journal(partition, records[0].offset if records else partition.applied):
                count = min(count, bisect_left(records, change, key=attrgetter("offset")))
            partition.slice_end = records[count].offset if count < len(records) else end
            readings = await self._take_in(partition, records[:count], outcome)
            await self._serve_guests(partition, records[:count])
            if sample := records[:count:_SAMPLED_EVERY]:
                partition.budget.read += count * fmean(len(it.key or b"") + len(it.value or b"") for it in sample)
        if partition.routes:
            outcome.dead_letters.extend(await self._route(partition, pipeline.stream, readings))
        else:
            pipeline.room, pipeline.most_growth = room, _CACHE_GROWTH * self._context.config.state.cache_megabytes * 1e6
            pipeline.tally = partition.figures.tally
            await self._detect(partition, readings, outcome)
        self._account(partition, pipeline.stream, outcome)
        if pipeline.put_off is not None:
            return 0
        partition.applied = partition.slice_end
        return bisect_left(records, partition.applied, key=attrgetter("offset"))

    def _slice_length(self, partition: Partition, records: list[Any]) -> int:
        count = min(len(records), slice_length(partition.pipeline.roster.cached, records))
        if reset := self.apply_resets(partition):
            count = min(count, bisect_left(records, reset.offset, key=attrgetter("offset")))
        return count

    def apply_resets(self, partition: Partition) -> Reset | None:
        """Carries out the requests that are due, and returns the next. Hold `partition.applying`."""
        requests = self._context.resets.resets.get(partition.tp, [])
        while partition.resets_read < len(requests):
            request, (offset, timestamp) = requests[partition.resets_read], partition.marks.last_reset
            if request.identity[0] > offset or request.identity[1] > timestamp:
                if partition.applied < request.offset and partition.caught_up < request.seen:
                    return request
                if partition.pipeline.roster.reset(request.key, partition.applied):
                    partition.outbox.add_closed(partition.pipeline)
                    partition.figures.resets += 1
                    log.info("%s: key %r starts afresh, as asked", partition.pipeline.stream.name, request.key)
                last = request.identity[0], max(timestamp, request.identity[1])
                partition.marks = replace(partition.marks, last_reset=last)
            partition.resets_read += 1
        return None

    async def _take_in(self, partition: Partition, records: list[Any], outcome: Outcome) -> Readings:
        stream = partition.pipeline.stream
        if partition.tp.topic == stream.topic:
            return await self._decode(stream, records, outcome)
        readings, letters = repartition.repartitioned(records, stream.kind)
        outcome.dead_letters.extend(letters)
        partition.figures.repartitioned += len(readings)
        return readings

    async def _serve_guests(self, partition: Partition, records: list[Any]) -> None:
        """Routes the readings of the topic's further streams. They may be routed again, as after a crash."""
        for stream in self._context.config.streams:
            if stream.is_guest and stream.topic == partition.tp.topic:
                readings = await self._decode(stream, records, outcome := Outcome([], []))
                outcome.dead_letters.extend(await self._route(partition, stream, readings))
                self._account(partition, stream, outcome)

    async def _decode(self, stream: StreamConfig, records: list[Any], outcome: Outcome) -> Readings:
        reader, context = self._readers[stream.name], self._context
        async with self._reading[stream.name]:
            decoded = await asyncio.to_thread(reader.read, records) if stream.needs_registry else reader.read(records)
        outcome.dead_letters.extend(letters_for(*decoded))
        context.metrics.figures[stream.name].records += len(records)
        for hint in reader.hints.found.values():
            if hint not in (known := context.activity[stream.name].hints):
                known.append(hint)
                log.warning("%s: %s", stream.name, hint)
        return decoded.readings

    async def _detect(self, partition: Partition, readings: Readings, outcome: Outcome) -> None:
        began = time.monotonic()
        for _ in partition.pipeline.steps(readings, outcome, time.time()):
            if time.monotonic() - began > _SECONDS_BETWEEN_YIELDS:
                await asyncio.sleep(0.001)  # long enough for whatever became ready to run to its own next wait
                began = time.monotonic()

    async def _route(self, partition: Partition, stream: StreamConfig, readings: Readings) -> list[DeadLetter]:
        """Returns those too large for the repartition topic, once it has the rest, so the source can be committed."""
        context = self._context
        topic = repartition_topic(context.config, stream)
        count, largest = context.partition_counts[topic], context.limits.value_bytes(topic)

        async def write(target: int, its: Readings) -> list[DeadLetter]:
            packed = list(repartition.messages(its, largest))
            messages: list[Message] = [(None, value, repartition.HEADERS) for value, _ in packed]
            left_out = await write_what_fits(context.app.kafka_producer, topic, target, messages, largest)
            lost = [record for at in left_out for record in packed[at][1].records]
            return [DeadLetter(record, f"too large for the topic {topic}") for record in lost]

        targets = repartition.by_target(readings, partition.tp.partition, partition.marks.era, count)
        return [letter for letters in await asyncio.gather(*starmap(write, targets.items())) for letter in letters]

    def _account(self, partition: Partition, stream: StreamConfig, outcome: Outcome) -> None:
        metrics = self._context.metrics
        figures = metrics.figures[stream.name]
        if refused := sum(letter.reason == NO_ROOM for letter in outcome.dead_letters):
            figures.refused += refused
            if metrics.may_warn(stream.name, "max_keys"):
                told = "%s: new keys are not watched, because this worker holds max_keys (%d); see the dead letters"
                log.error(told, stream.name, stream.max_keys)
        # A record is one dead letter, however many of its readings are bad.
        first = {partition.pipeline.place(letter.record): letter for letter in reversed(outcome.dead_letters)}
        outcome.dead_letters[:] = [first[place] for place in sorted(first)]
        partition.outbox.add(outcome, partition.pipeline, stream.name)
        metrics.count(stream.name, outcome)
        self._context.activity[stream.name].add(time.time(), figures.records)
