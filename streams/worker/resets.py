"""Requests to start a key afresh. With those to mute or accept, they wait in a topic that every worker reads.

So no worker need be up at the time.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException, TopicPartition

from streams.config import Config, StreamConfig
from streams.errors import ClusterError
from streams.kafka.clients import TIMEOUT_SECONDS
from streams.kafka.follower import follow, reader
from streams.kafka.rights import unreadable
from streams.kafka.sender import Sender
from streams.worker.requests import Received, Request
from streams.worker.topics import keyed_topic, open_topics, reset_topic

log = logging.getLogger(__name__)


class _Asked(msgspec.Struct):
    topic: str
    partition: int
    offset: int


class Reset(NamedTuple):
    """The key's records before `offset` still count as its old life, however far behind the worker is."""

    key: bytes
    offset: int
    identity: tuple[int, int]  # the request's own offset and timestamp
    seen: float


class Requests(NamedTuple):
    """The lists grow as requests come. Resets are by topic and partition, and the others by topic."""

    resets: dict[tuple[str, int], list[Reset]]
    commands: dict[str, list[Received]]


def request_reset(config: Config, stream: StreamConfig, key: bytes, partitions: Iterable[int]) -> None:
    topic, sender = keyed_topic(config, stream), Sender(config.kafka)
    open_topics(config).ensure(reset_topic(config), 1)
    with reader(config.kafka) as consumer:
        for partition in partitions:
            try:
                _, end = consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT_SECONDS)
            except KafkaException as error:
                raise unreadable(topic, error.args[0]) from error
            sender.send(reset_topic(config), key, msgspec.json.encode(_Asked(topic, partition, end)))
    sender.finish()


@contextmanager
def following_resets(config: Config) -> Iterator[Requests]:
    requests = Requests({}, {})
    stop = threading.Event()

    def read() -> None:
        for message in follow(config.kafka, reset_topic(config), stop.is_set):
            identity = message.offset() or 0, message.timestamp()[1]
            with suppress(ValueError):
                command = msgspec.json.decode(message.value() or b"", type=Request)
                requests.commands.setdefault(command.topic, []).append(Received(command, identity))
            with suppress(ValueError):
                asked = msgspec.json.decode(message.value() or b"", type=_Asked)
                request = Reset(message.key() or b"", asked.offset, identity, time.time())
                requests.resets.setdefault((asked.topic, asked.partition), []).append(request)

    def keep_reading() -> None:
        while not stop.is_set():
            try:
                read()
            except ClusterError as error:
                log.warning("no reset, mute or accept can be carried out for now: %s", error)
                stop.wait(60)

    thread = threading.Thread(target=keep_reading, name="resets", daemon=True)
    thread.start()
    try:
        yield requests
    finally:
        stop.set()
        thread.join(1)
