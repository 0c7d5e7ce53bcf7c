"""The topics that a config needs. Commands import this too, so it does without Faust."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

from streams.config import Config, KafkaConfig, StreamConfig
from streams.config.kafka import LARGEST_MESSAGE
from streams.errors import ClusterError
from streams.kafka.rights import Right
from streams.kafka.topics import Preferred, Topics

_MEGABYTE = 1024 * 1024
# Confluent Cloud and MSK Serverless allow 8 MB.
_ROOMY = {"max.message.bytes": [str(LARGEST_MESSAGE), str(8 * _MEGABYTE)]}
# A message is of no use once its asker has stopped waiting.
_FLEETING = {"retention.ms": ["600000", "3600000"], "segment.ms": ["600000", "14400000"]}
_CHANGELOG = {
    # Time for an owner to write over a deposed worker's entry, before compaction takes that for the latest.
    "min.compaction.lag.ms": [str(10 * 60 * 1000)],
    # Compaction leaves the open segment alone, and Kafka's usual one of 1 GB would all be read at each recovery.
    "segment.bytes": [str(64 * _MEGABYTE)],
}


class Needed(NamedTuple):
    """`partitions` and the settings apply when it is made. A changelog has the partitions of what it `follows`."""

    name: str
    rights: tuple[Right, ...]
    partitions: int | None
    preferred: Preferred
    follows: str | None = None

    @property
    def required(self) -> dict[str, str]:
        return {"cleanup.policy": "compact"} if self.follows else {}


def repartition_topic(config: Config, stream: StreamConfig) -> str:
    guest = f".{stream.name}" if stream.is_guest else ""
    return f"{config.kafka.group}-{stream.topic}{guest}-repartition"


def reset_topic(config: Config) -> str:
    return f"{config.kafka.group}-resets"


def incident_topic(config: Config, stream: StreamConfig) -> str:
    """Streams that read one topic share it."""
    return f"{config.kafka.group}-{stream.topic}-incidents"


def is_incident_topic(kafka: KafkaConfig, topic: str) -> bool:
    return topic.startswith(f"{kafka.group}-") and topic.endswith("-incidents")


def queries_topic(config: Config) -> str:
    return f"{config.kafka.group}-queries"


def keyed_topic(config: Config, stream: StreamConfig) -> str:
    """The topic whose partitions hold the stream's keys."""
    return repartition_topic(config, stream) if stream.is_repartitioned else stream.topic


def changelog_of(config: Config, topic: str) -> str:
    return group_changelog(config.kafka, topic)


def group_changelog(kafka: KafkaConfig, topic: str) -> str:
    return f"{kafka.group}-{topic}-changelog"


def changelog_topic(config: Config, stream: StreamConfig) -> str:
    """The changelog that holds the stream's keys."""
    return changelog_of(config, keyed_topic(config, stream))


def consumed_topics(config: Config) -> dict[str, StreamConfig]:
    """Each with the stream that its partitions belong to."""
    sources = {stream.topic: stream for stream in config.streams if not stream.is_guest}
    keyed = {keyed_topic(config, stream): stream for stream in config.streams}
    return sources | keyed | {incident_topic(config, stream): stream for stream in sources.values()}


def needed_topics(config: Config) -> list[Needed]:
    partitions = config.faust.topic_partitions
    both: tuple[Right, ...] = ("Read", "Write")
    needed = [
        Needed(config.kafka.alarm_topic, both if config.web.dashboard else ("Write",), partitions, {}),
        Needed(config.kafka.dead_letter_topic, ("Write",), partitions, _ROOMY),
        Needed(reset_topic(config), both if config.web.dashboard else ("Read",), 1, {}),
    ]
    if config.web.dashboard:
        needed.append(Needed(queries_topic(config), both, 1, _FLEETING))
    for topic, stream in consumed_topics(config).items():
        if topic == stream.topic:
            needed.append(Needed(topic, ("Read",), None, {}))
        elif topic == incident_topic(config, stream):
            needed.append(Needed(topic, both, 1, {}))
        else:
            needed.append(Needed(topic, both, partitions, _ROOMY))
        needed.append(Needed(changelog_of(config, topic), both, None, _CHANGELOG, follows=topic))
    return needed


def prepare_topics(config: Config, topics: Topics) -> dict[str, int]:
    """Makes what is missing, and returns each topic's number of partitions.

    A source is never made, as its name may be mistyped. Until it exists, it and the topics shaped after it count 0.
    """
    counts = {stream.topic: topics.count(stream.topic) for stream in config.streams}
    if not config.faust.topic_allow_declare:
        for source in (source for source, count in counts.items() if not count):
            raise ClusterError(f"topic {source} {missing_source(source, topics.names())}")
    sources = {repartition_topic(config, stream): stream.topic for stream in config.streams}
    for needed in needed_topics(config):
        name, model = needed.name, needed.follows or sources.get(needed.name)
        if name in counts or (model and not counts[model]):
            counts.setdefault(name, 0)
            continue
        wanted = needed.partitions or (counts[model] if model else None)
        counts[name] = topics.ensure(name, wanted, needed.required, needed.preferred)
        if needed.follows and counts[name] < counts[needed.follows]:
            if not config.faust.topic_allow_declare:
                raise ClusterError(f"{name} has {counts[name]} partitions, and needs the {wanted} of {model}")
            topics.grow(name, counts[needed.follows])
            counts[name] = counts[needed.follows]
    return counts


def missing_source(topic: str, existing: list[str]) -> str:
    """What to say after its name."""
    return "is missing" + "".join(f"; did you mean {name}?" for name in get_close_matches(topic, existing, 1))


def uncompacted(settings: Mapping[str, str]) -> str | None:
    """What to say after a changelog's name, if these settings of it would lose state."""
    policy = settings.get("cleanup.policy", "compact")
    return (
        None
        if policy == "compact"
        else f"has cleanup.policy={policy}, so retention would delete state; it needs compact"
    )


def open_topics(config: Config) -> Topics:
    return Topics(config.kafka, config.faust.topic_allow_declare, config.faust.topic_replication_factor)
