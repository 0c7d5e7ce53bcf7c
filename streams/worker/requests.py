"""Requests to mute or accept keys, as they wait in the topic that every worker reads."""

import time
import uuid
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from confluent_kafka import KafkaException, TopicPartition

from streams.config import Config, StreamConfig
from streams.incidents.event import EVENT_KEY, Acceptance
from streams.kafka.clients import TIMEOUT_SECONDS, metadata
from streams.kafka.follower import reader
from streams.kafka.rights import unreadable
from streams.kafka.sender import Sender
from streams.worker.topics import incident_topic, keyed_topic, open_topics, reset_topic

Action = Literal["mute", "accept"]
# Running workers read a request in a fraction of this. Until they have, they would go on past its offsets.
_NOTICE_SECONDS = 1.5


class Request(msgspec.Struct):
    """It holds from `offsets`, which were the ends of the topic's partitions. A mute lasts `until` then, if at all."""

    action: Action
    pattern: str
    topic: str
    offsets: dict[int, int]
    until: float | None = None


class Received(NamedTuple):
    request: Request
    identity: tuple[int, int]  # its own offset and timestamp


def send_request(
    config: Config, streams: Sequence[StreamConfig], action: Action, pattern: str, seconds: float = 0
) -> float | None:
    """Returns when a mute of that many seconds will end."""
    sender, until = Sender(config.kafka), time.time() + seconds if seconds else None
    open_topics(config).ensure(reset_topic(config), 1)
    with reader(config.kafka) as consumer:
        existing = metadata(consumer, config.kafka).topics
        for stream in streams:
            topic, events = keyed_topic(config, stream), incident_topic(config, stream)
            if action == "accept" and events in existing:
                event = Acceptance(uuid.uuid4().hex, time.time(), stream=stream.name, pattern=pattern)
                sender.send(events, EVENT_KEY, msgspec.msgpack.encode(event))
            try:
                ends = {
                    at: consumer.get_watermark_offsets(TopicPartition(topic, at), TIMEOUT_SECONDS)[1]
                    for at in (existing[topic].partitions if topic in existing else ())
                }
            except KafkaException as error:
                raise unreadable(topic, error.args[0]) from error
            sender.send(reset_topic(config), b"", msgspec.json.encode(Request(action, pattern, topic, ends, until)))
    sender.finish()
    time.sleep(_NOTICE_SECONDS)
    return until
