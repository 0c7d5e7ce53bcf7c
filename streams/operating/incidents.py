"""The open incidents, from their saved table and the events since. No worker need be asked, or running."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from streams.config import Config, StreamConfig
from streams.errors import ClusterError
from streams.incidents.table import IncidentTable, decode_event
from streams.kafka.clients import connect, metadata
from streams.kafka.follower import read_to_end
from streams.worker import parts
from streams.worker.changelog import Fence
from streams.worker.storm_agent import TABLE_KEY
from streams.worker.topics import changelog_of, incident_topic


def incident_tables(config: Config, streams: Sequence[StreamConfig]) -> Iterator[IncidentTable]:
    """They may hold other streams' incidents too."""
    existing = metadata(connect(config.kafka), config.kafka).topics
    for topic in sorted({incident_topic(config, stream) for stream in streams} & existing.keys()):
        for partition in existing[topic].partitions:
            changelog = changelog_of(config, topic)
            table = _saved(config, changelog, partition) if changelog in existing else IncidentTable()
            for message in read_to_end(config.kafka, topic, [partition]):
                if (message.offset() or 0) >= table.offset:
                    with suppress(ValueError):
                        table.apply(decode_event(message.value() or b""))
            yield table


def _saved(config: Config, changelog: str, partition: int) -> IncidentTable:
    fence, entries = Fence(), dict[bytes, bytes | None]()
    for message in read_to_end(config.kafka, changelog, [partition]):
        if fence.admits(key := message.key() or b"", message.offset() or 0, message.headers()):  # type: ignore[arg-type]
            entries[key] = message.value()
    try:
        return IncidentTable.load(parts.join(TABLE_KEY, entries.get))
    except ValueError as error:
        raise ClusterError(f"{changelog} cannot be read: {error}") from error
