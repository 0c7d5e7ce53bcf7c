"""Applies a partition's records in slices, so that the worker stays alive to everything else."""

import asyncio
import logging
import time
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from streams.alarms.dead_letter import DeadLetter
from streams.formats.registry import open_registry
from streams.formats.translator import Translator
from streams.pipeline.intake import Intake, Part, as_it_is, origin_header, repartitioned, translated
from streams.pipeline.pipeline import NO_ROOM, Outcome
from streams.records.record import Record
from streams.worker.context import Context
from streams.worker.partition import Partition
from streams.worker.resets import Reset
from streams.worker.topics import repartition_topic
from streams.worker.writer import Message, write_what_fits

log = logging.getLogger(__name__)

# A slice's keys are all in memory at once, and a stop waits for it.
_SLICE_RECORDS, _SLICE_BYTES = 8192, 1536 * 1024
_SECONDS_BETWEEN_YIELDS = 0.02


class Applier:
    def __init__(self, context: Context) -> None:
        self._context, config = context, context.config
        self._translators = {
            stream.name: Translator(stream, stream.kind, open_registry(config.registry, stream))
            for stream in config.streams
            if stream.is_translated
        }

    async def apply_slice(self, partition: Partition, records: list[Any], end: int, room: int) -> int:
        """Applies the first of the records, which lie before `end`, and returns how many. Hold `partition.applying`.

        RegistryUnavailableError leaves everything as it was.
        """
        count = min(len(records), _SLICE_RECORDS)
        if records:
            count = min(count, max(1, _SLICE_BYTES // len(records[0].value or b" ")))
        if reset := self.apply_resets(partition):
            count = min(count, bisect_left(records, reset.offset, key=attrgetter("offset")))
        taken, outcome = records[:count], Outcome([], [])
        readings: Sequence[Record] = taken
        if intake := await self._take_in(partition, taken):
            readings, outcome = intake[0], Outcome([], intake[1])
        if intake and partition.routes:
            outcome.dead_letters.extend(await self._route(partition, intake[0]))
        else:
            partition.pipeline.room = room
            await self._detect(partition, readings, outcome)
        self._account(partition, count, outcome)
        partition.applied = records[count].offset if count < len(records) else end
        return count

    def apply_resets(self, partition: Partition) -> Reset | None:
        """Carries out the requests that are due, and returns the next. Hold `partition.applying`."""
        requests = self._context.resets.get(partition.tp, [])
        while partition.resets_read < len(requests):
            request, (offset, timestamp) = requests[partition.resets_read], partition.marks.last_reset
            if request.identity[0] > offset or request.identity[1] > timestamp:
                if partition.applied < request.offset and partition.caught_up < request.seen:
                    return request
                if partition.pipeline.roster.reset(request.key, partition.applied):
                    partition.figures.resets += 1
                    log.info("%s: key %r starts afresh, as asked", partition.pipeline.stream.name, request.key)
                last = request.identity[0], max(timestamp, request.identity[1])
                partition.marks = replace(partition.marks, last_reset=last)
            partition.resets_read += 1
        return None

    async def _take_in(self, partition: Partition, records: list[Any]) -> Intake | None:
        stream = partition.pipeline.stream
        if partition.tp.topic != stream.topic:
            return repartitioned(records)
        translator = self._translators.get(stream.name)
        if translator and stream.needs_registry:
            return await asyncio.to_thread(translated, records, translator)
        return translated(records, translator or as_it_is) if translator or partition.routes else None

    async def _detect(self, partition: Partition, readings: Sequence[Record], outcome: Outcome) -> None:
        began = time.monotonic()
        for _ in partition.pipeline.steps(readings, outcome, time.time()):
            if time.monotonic() - began > _SECONDS_BETWEEN_YIELDS:
                await asyncio.sleep(0.001)  # long enough for whatever became ready to run to its own next wait
                began = time.monotonic()

    async def _route(self, partition: Partition, parts: list[Part]) -> list[DeadLetter]:
        """Returns those too large for the repartition topic, once it has the rest, so the source can be committed."""
        context = self._context
        topic = repartition_topic(context.config, partition.pipeline.stream)
        count, source, era = context.partition_counts[topic], partition.tp.partition, partition.marks.era
        by_target: dict[int, list[Part]] = defaultdict(list)
        for part in parts:
            by_target[zlib.crc32(part.key or b"") % count].append(part)

        async def write(target: int) -> list[DeadLetter]:
            its, largest = by_target[target], context.limits.value_bytes(topic)
            messages: list[Message] = [(part.key or b"", part.value, origin_header(part, source, era)) for part in its]
            left_out = await write_what_fits(context.app.kafka_producer, topic, target, messages, largest)
            return [DeadLetter(its[at].record, f"too large for the topic {topic}") for at in left_out]

        return [letter for letters in await asyncio.gather(*map(write, by_target)) for letter in letters]

    def _account(self, partition: Partition, records: int, outcome: Outcome) -> None:
        metrics, stream, figures = self._context.metrics, partition.pipeline.stream, partition.figures
        if partition.tp.topic == stream.topic:
            figures.records += records
        else:
            figures.repartitioned += records
        if refused := sum(letter.reason == NO_ROOM for letter in outcome.dead_letters):
            figures.refused += refused
            if metrics.may_warn(stream.name, "max_keys"):
                told = "%s: new keys are not watched, because this worker holds max_keys (%d); see the dead letters"
                log.error(told, stream.name, stream.max_keys)
        # A record is one dead letter, however many of its readings are bad.
        first = {letter.record.offset: letter for letter in reversed(outcome.dead_letters)}
        outcome.dead_letters[:] = [first[offset] for offset in sorted(first)]
        partition.outbox.add(outcome, partition.pipeline)
        metrics.count(stream.name, outcome)
        self._context.activity[stream.name].add(
            time.time(), figures.records, outcome.dead_letters, partition.pipeline.place
        )
