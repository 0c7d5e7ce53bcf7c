"""Requests to start a key afresh. They wait in a topic that every worker reads, so none need be up at the time."""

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


Requests = dict[tuple[str, int], list[Reset]]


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
    """The lists, by topic and partition, grow as requests come."""
    requests: Requests = {}
    stop = threading.Event()

    def read() -> None:
        for message in follow(config.kafka, reset_topic(config), stop.is_set):
            with suppress(ValueError):
                asked = msgspec.json.decode(message.value() or b"", type=_Asked)
                identity = message.offset() or 0, message.timestamp()[1]
                request = Reset(message.key() or b"", asked.offset, identity, time.time())
                requests.setdefault((asked.topic, asked.partition), []).append(request)

    def keep_reading() -> None:
        while not stop.is_set():
            try:
                read()
            except ClusterError as error:
                log.warning("no reset can be carried out for now: %s", error)
                stop.wait(60)

    thread = threading.Thread(target=keep_reading, name="resets", daemon=True)
    thread.start()
    try:
        yield requests
    finally:
        stop.set()
        thread.join(1)
