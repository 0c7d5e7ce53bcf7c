"""One partition's alarms, notices and dead letters on their way to Kafka."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from aiokafka.errors import KafkaError
from msgspec import msgpack
from msgspec.json import encode

from streams.alarms.alarm import Alarm
from streams.alarms.dead_letter import DeadLetter, origin_headers, truncation_header
from streams.alarms.notice import Notice, cloud_event_headers
from streams.alarms.size import LARGEST_ALARM, encode_within_limit
from streams.config import KafkaConfig
from streams.incidents.event import EVENT_KEY, Event
from streams.pipeline.outcome import Outcome
from streams.pipeline.pipeline import Pipeline
from streams.records.record import Headers
from streams.worker.limits import Limits
from streams.worker.writer import TOO_LARGE, pause_or_raise

# What is kept of a dead letter that the broker will not take whole. Its headers still point to the original.
_TRUNCATED_BYTES = 16 * 1024


class _Item(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: Headers
    smaller: "_Item | None" = None


class _Place(NamedTuple):
    offset: int
    timestamp: int


class Events(NamedTuple):
    """The topic that is told of incidents, and what it is told of a notice."""

    topic: str
    of: Callable[[Notice], Event | None]


class Outbox:
    """`add` does not wait, so state never advances without its output being held here."""

    def __init__(self, config: KafkaConfig, producer: Any, limits: Limits, events: Events | None = None) -> None:
        self._config, self._producer, self._events = config, producer, events
        self._largest_alarm = min(LARGEST_ALARM, limits.value_bytes(config.alarm_topic))
        self._unsent: deque[_Item] = deque()
        self._unacknowledged: deque[tuple[_Item, asyncio.Future[Any]]] = deque()
        self._turn = asyncio.Lock()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def add(self, outcome: Outcome, pipeline: Pipeline, stream: str | None = None) -> None:
        """`stream` names one that shares the topic of the pipeline's own."""
        self.add_closed(pipeline)
        for raised in outcome.alarms:
            self.add_notice(raised.key, raised.alarm)
        for letter in outcome.dead_letters:
            partition, offset = pipeline.place(letter.record)
            place: Any = _Place(offset, letter.record.timestamp)
            origin = origin_headers(
                DeadLetter(place, letter.reason), stream or pipeline.stream.name, pipeline.stream.topic, partition
            )
            record = letter.record
            topic, key, value = self._config.dead_letter_topic, record.key, record.value or b""
            cut = [*origin, truncation_header(len(value))]
            smaller = _Item(topic, key and key[:_TRUNCATED_BYTES], value[:_TRUNCATED_BYTES], cut)
            self._unsent.append(_Item(topic, key, value, [*record.headers, *origin], smaller))

    def add_closed(self, pipeline: Pipeline) -> None:
        for key, notice in pipeline.roster.closed:
            self.add_notice(key, notice)
        pipeline.roster.closed.clear()

    def add_notice(self, key: bytes, notice: Notice) -> None:
        value = encode_within_limit(notice, self._largest_alarm) if isinstance(notice, Alarm) else encode(notice)
        self._unsent.append(_Item(self._config.alarm_topic, key, value, cloud_event_headers(notice)))
        if self._events and (event := self._events.of(notice)):
            self.add_event(event)

    def add_event(self, event: Event) -> None:
        assert self._events
        self._unsent.append(_Item(self._events.topic, EVENT_KEY, msgpack.encode(event), []))

    async def send(self, confirm: bool = False) -> None:
        """Hands what was added to the producer. With `confirm`, returns once the broker has it all.

        Raises ClusterError if anything was refused.
        """
        if not (confirm or self._unsent):
            return
        async with self._turn:
            for _ in range(len(self._unsent)):
                self._unacknowledged.append(await self._enqueue(self._unsent[0]))
                self._unsent.popleft()
            while self._unacknowledged and (confirm or self._unacknowledged[0][1].done()):
                item, acknowledgement = self._unacknowledged[0]
                try:
                    await asyncio.shield(acknowledgement)
                except KafkaError as error:
                    self._unacknowledged.append(await self._enqueue(await self._instead(item, error)))
                self._unacknowledged.popleft()

    async def _enqueue(self, item: _Item) -> tuple[_Item, asyncio.Future[Any]]:
        while True:
            try:
                return item, await self._producer.send(item.topic, item.value, item.key, headers=item.headers)
            except KafkaError as error:
                item = await self._instead(item, error)

    async def _instead(self, item: _Item, error: KafkaError) -> _Item:
        if isinstance(error, TOO_LARGE) and item.smaller:
            return item.smaller
        await pause_or_raise(error, item.topic)
        return item
