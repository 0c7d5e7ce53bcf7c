"""The open incidents, from their saved table and the events since. No worker need be asked, or running."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from streams.config import KafkaConfig
from streams.errors import ClusterError
from streams.incidents.table import IncidentTable, decode_event
from streams.kafka.clients import connect, metadata
from streams.kafka.follower import read_to_end
from streams.worker import parts
from streams.worker.changelog import Fence
from streams.worker.storm_agent import TABLE_KEY
from streams.worker.topics import group_changelog, is_incident_topic


def incident_tables(kafka: KafkaConfig, topics: Collection[str] | None = None) -> Iterator[IncidentTable]:
    """From these incident topics, or from all of the group's."""
    existing = metadata(connect(kafka), kafka).topics
    for topic in sorted(existing.keys() if topics is None else existing.keys() & topics):
        if not is_incident_topic(kafka, topic) or (changelog := group_changelog(kafka, topic)) not in existing:
            continue
        for partition in existing[topic].partitions:
            table = _saved(kafka, changelog, partition)
            for message in read_to_end(kafka, topic, [partition]):
                if (message.offset() or 0) >= table.offset:
                    with suppress(ValueError):
                        table.apply(decode_event(message.value() or b""))
            yield table


def _saved(kafka: KafkaConfig, changelog: str, partition: int) -> IncidentTable:
    fence, entries = Fence(), dict[bytes, bytes | None]()
    for message in read_to_end(kafka, changelog, [partition]):
        if fence.admits(key := message.key() or b"", message.offset() or 0, message.headers()):  # type: ignore[arg-type]
            entries[key] = message.value()
    try:
        return IncidentTable.load(parts.join(TABLE_KEY, entries.get))
    except ValueError as error:
        raise ClusterError(f"{changelog} cannot be read: {error}") from error
