"""Follows the alarm topic, and delivers what it holds at least once and in each key's order."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import msgspec
from confluent_kafka import KafkaException, Message, TopicPartition

from streams.alarms.dead_letter import DeadLetter, origin_headers
from streams.alarms.storm import Storm
from streams.config import KafkaConfig
from streams.errors import ClusterError
from streams.forwarding.alerts import Alerts
from streams.forwarding.endpoint import Endpoint
from streams.forwarding.item import Item, read_item
from streams.forwarding.lookahead import Lookahead
from streams.forwarding.receivers import Post
from streams.incidents.table import IncidentTable, OpenIncident
from streams.kafka.clients import TIMEOUT_SECONDS, connect, metadata
from streams.kafka.follower import follow, read_to_end, reader
from streams.kafka.sender import Sender
from streams.kafka.tail import EVERYTHING, Tail
from streams.kafka.topics import Topics
from streams.records.record import Original
from streams.worker.saved_incidents import incident_tables

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 60
# Alertmanager keeps alerts only in memory, so it is reminded this often, as Prometheus does.
_REMINDER_SECONDS = 60


class _StoppedError(Exception):
    pass


class Forwarder:
    def __init__(self, kafka: KafkaConfig, topic: str, endpoint: Endpoint, stop: Callable[[], bool]) -> None:
        self._kafka, self._topic, self._endpoint, self._stop = kafka, topic, endpoint, stop
        # Each URL has its own place in the topic, or two receivers would each miss what the other was sent.
        self._group = f"{kafka.group}-forward-{hashlib.sha256(endpoint.url.encode()).hexdigest()[:12]}"
        self._ahead = Lookahead()
        self._tail = Tail(kafka, topic, EVERYTHING, self._ahead.take, "the forwarder")
        self._alerts = Alerts(self._ahead, endpoint.config.hold_seconds)
        self._next_reminder = self._next_post = 0.0

    def run(self, from_start: bool) -> Iterator[Message]:
        """Yields each message once it has been dealt with."""
        done = self._places()
        may_lapse = self._endpoint.receiver.forgets and self._topic == self._kafka.alarm_topic and (done or from_start)
        tables = self._incident_tables() if may_lapse else []
        self._tail.start()
        with closing(self._tail), suppress(_StoppedError):
            if done or tables:
                self._recall(done, tables)
            for message in follow(self._kafka, self._topic, self._between_messages, from_start, self._group):
                if item := read_item(message):
                    self._forward(item)
                yield message

    def _places(self) -> dict[int, int]:
        """Where an earlier run left each partition."""
        found = metadata(connect(self._kafka), self._kafka).topics.get(self._topic)
        asked = [TopicPartition(self._topic, at) for at in (found.partitions if found else ())]
        # If they cannot be had, `follow` says why.
        with reader(self._kafka, self._group) as consumer, suppress(KafkaException):
            places = consumer.committed(asked, TIMEOUT_SECONDS) if asked else []
            return {place.partition: place.offset for place in places if place.offset > 0}
        return {}

    def _incident_tables(self) -> list[IncidentTable]:
        try:
            return list(incident_tables(self._kafka))
        except ClusterError as error:
            log.warning("an incident older than the alarm topic's retention will stop firing: %s", error)
            return []

    def _recall(self, done: dict[int, int], tables: list[IncidentTable]) -> None:
        """Works out which alerts are firing, so that the forwarder needs no state of its own.

        The workers' `tables` have those whose notices retention has deleted.
        """
        self._wait(lambda: self._tail.caught_up.is_set() or bool(self._tail.problem))
        for table in tables:
            listed: list[OpenIncident | Storm] = [*table.open.values(), *(it.notice() for it in table.storms.values())]
            for told in listed:
                old = msgspec.convert(msgspec.to_builtins(told) | {"id": told.incident, "at": time.time()}, Item)
                self._alerts.resume(old, told.storm if isinstance(told, OpenIncident) else None)
        for message in read_to_end(self._kafka, self._topic, done) if done else ():
            if (message.offset() or 0) < done[message.partition() or 0] and (item := read_item(message)):
                deque(self._alerts.steps(item, is_past=True), maxlen=0)

    def _forward(self, item: Item) -> None:
        # A worker's clock that is ahead must not make it wait for longer.
        published = min(item.at, time.time())
        self._wait(lambda: self._tail.caught_up.is_set() and self._ahead.has_reached(item.message))
        self._wait(lambda: time.time() >= published + self._alerts.hold(item))
        for step in self._alerts.steps(item):
            if request := self._endpoint.receiver.post_for(step):
                self._deliver(request, step.item)

    def _deliver(self, request: Post, item: Item) -> None:
        backoff, endpoint = _FIRST_WAIT_SECONDS, self._endpoint
        while True:
            self._wait(lambda: time.monotonic() >= self._next_post)
            refusal = endpoint.send(request)
            pause = endpoint.receiver.seconds_between_posts
            if refusal and not refusal.is_final:
                pause, backoff = max(pause, backoff, refusal.retry_after), min(2 * backoff, _LONGEST_WAIT_SECONDS)
                log.warning("%s did not take an alarm (%s); trying again in %g s", endpoint.host, refusal.reason, pause)
            self._next_post = time.monotonic() + pause
            if not refusal:
                return None
            if refusal.is_final:
                return self._set_aside(item, f"{endpoint.host} refused it with {refusal.reason}")

    def _set_aside(self, item: Item, reason: str) -> None:
        message, topic = item.message, self._kafka.dead_letter_topic
        partition, offset = message.partition(), message.offset()
        told = "notice %r (partition %d, offset %d) is set aside in %s: %s"
        log.error(told, item.id, partition, offset, topic, reason)
        record = Original(message.key(), message.value(), (), partition, offset, message.timestamp()[1])
        origin = origin_headers(DeadLetter(record, reason), item.stream, self._topic, partition)
        try:
            Topics(self._kafka).ensure(topic)
            sender = Sender(self._kafka)
            sender.send(topic, message.key(), message.value(), [*(message.headers() or ()), *origin])
            sender.finish()
        except ClusterError as error:
            log.error("it could not be copied there, and is only on %s: %s", self._topic, error)

    def _between_messages(self) -> bool:
        """Reminds the receiver when that is due, and says whether to stop."""
        if time.monotonic() >= self._next_reminder:
            self._next_reminder = time.monotonic() + min(_REMINDER_SECONDS, self._endpoint.config.firing_seconds / 4)
            for request in self._endpoint.receiver.reminders(self._alerts.firing):
                if refusal := self._endpoint.send(request):
                    log.warning("%s was not reminded of the open incidents (%s)", self._endpoint.host, refusal.reason)
                    if not refusal.is_final:
                        break
        return self._stop()

    def _wait(self, is_ready: Callable[[], bool]) -> None:
        while not is_ready():
            if self._stop():
                raise _StoppedError
            time.sleep(0.02)
