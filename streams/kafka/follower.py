"""Reads a topic without joining a group: as it grows, or as it stands."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from streams.errors import ClusterError
from streams.kafka.bookmark import Bookmark
from streams.kafka.clients import TIMEOUT_SECONDS, Cluster, client_settings, connect, metadata
from streams.kafka.rights import DeniedError, unreadable

_POLL_SECONDS = 0.2
_MOST_IN_A_BATCH = 10_000
_LOOK_FOR_PARTITIONS_SECONDS = 2


def reader(cluster: Cluster, group: str | None = None) -> "closing[Consumer]":
    # Unused but for a bookmark, the group is still looked up. Under the workers' prefix, one ACL covers it.
    group = group or f"{'shiftwatch' if isinstance(cluster, str) else cluster.group}-reader"
    settings = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
    }
    return closing(Consumer(client_settings(cluster) | settings))


def follow(
    cluster: Cluster, topic: str, stop: Callable[[], bool], from_start: bool = True, group: str | None = None
) -> Iterator[Message]:
    """Waits for the topic if it does not exist yet.

    With a `group`, it goes on from where it left off. A message counts as done once the next is asked for.
    """
    connect(cluster)
    assigned: set[int] = set()
    next_look = 0.0
    with reader(cluster, group) as consumer:
        bookmark = Bookmark(consumer, topic, group) if group else None
        while not stop():
            if time.monotonic() >= next_look:
                if new := _partitions(consumer, cluster, topic) - assigned:
                    places = [TopicPartition(topic, at, OFFSET_BEGINNING if from_start else OFFSET_END) for at in new]
                    consumer.incremental_assign(bookmark.open(new, from_start) if bookmark else places)
                if bookmark:
                    bookmark.keep()
                assigned |= new
                from_start, next_look = True, time.monotonic() + _LOOK_FOR_PARTITIONS_SECONDS
            if (message := consumer.poll(_POLL_SECONDS)) is None:
                continue
            if not (problem := message.error()):
                yield message
                if bookmark:
                    bookmark.move(message.partition() or 0, (message.offset() or 0) + 1)
            elif problem.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise DeniedError("Read", "topic", topic)


def _partitions(consumer: Consumer, cluster: Cluster, topic: str) -> set[int]:
    try:
        found = metadata(consumer, cluster, topic).topics[topic]
    except ClusterError:  # the client reconnects by itself, and logs the outage
        return set()
    if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        raise DeniedError("Read", "topic", topic)
    return set(found.partitions)


def read_to_end(
    cluster: Cluster, topic: str, partitions: Collection[int], last: int | None = None
) -> Iterator[Message]:
    """What the partitions hold now, or the `last` messages of each, and perhaps some that come meanwhile."""
    with reader(cluster) as consumer:
        try:
            spans = {
                at: consumer.get_watermark_offsets(TopicPartition(topic, at), TIMEOUT_SECONDS) for at in partitions
            }
        except KafkaException as error:
            raise unreadable(topic, error.args[0]) from error
        ends = {at: end for at, (start, end) in spans.items() if end > start}
        starts = {at: max(spans[at][0], end - last) if last else OFFSET_BEGINNING for at, end in ends.items()}
        consumer.assign([TopicPartition(topic, at, start) for at, start in starts.items()])
        while ends:
            if (message := consumer.poll(TIMEOUT_SECONDS)) is None:
                raise ClusterError(f"cannot read {topic}: nothing came in {TIMEOUT_SECONDS} s")
            if (problem := message.error()) and problem.code() != KafkaError._PARTITION_EOF:
                raise unreadable(topic, problem)
            if not problem:
                yield message
            if problem or (message.offset() or 0) + 1 >= ends.get(message.partition() or 0, 0):
                ends.pop(message.partition() or 0, None)
        # Some brokers give the start of the last batch as the end, and the rest of it has been fetched already.
        yield from (message for message in consumer.consume(_MOST_IN_A_BATCH, 0.05) if not message.error())
