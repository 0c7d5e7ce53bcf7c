"""What workers tell one another through the consumer group, beside Faust's own JSON.

Each says where its alarms go, so that a second deployment can be refused. The leader tells each which partitions the
whole group was given: Kafka hands a static member its old assignment with no rebalance (KIP-345), so only the members
can notice a partition or a stream that was added while they restarted.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocol

from streams.config import KafkaConfig
from streams.errors import InputError

_T = TypeVar("_T")
_MEMBER = "shiftwatch"


class Identity(msgspec.Struct, frozen=True):
    """`rejoins` makes each request differ, since Kafka does not rebalance for a follower that says nothing new."""

    alarm_topic: str
    previous_alarm_topic: str | None
    started: float
    rejoins: int = 0

    @classmethod
    def of(cls, kafka: KafkaConfig) -> "Identity":
        return cls(kafka.alarm_topic, kafka.previous_alarm_topic, time.time())

    def is_same_deployment(self, other: "Identity") -> bool:
        ours, theirs = self.alarm_topic, other.alarm_topic
        return theirs in (ours, self.previous_alarm_topic) or ours == other.previous_alarm_topic


class Member(NamedTuple):
    """A worker of release 0.1.0 has no identity."""

    identity: Identity | None
    topics: Collection[str]
    partitions: Mapping[str, Collection[int]]


class Rival(msgspec.Struct, frozen=True):
    """Another deployment that reads `topic`."""

    topic: str
    alarm_topic: str

    def refusal(self, kafka: KafkaConfig) -> InputError:
        return InputError(
            f"kafka.group: workers of group {kafka.group} already watch {self.topic} and send alarms to "
            f"{self.alarm_topic}, not {kafka.alarm_topic}; give this deployment a kafka.group of its own, or set "
            f'kafka.previous_alarm_topic = "{self.alarm_topic}" if it replaces them'
        )


class Plan(msgspec.Struct, frozen=True):
    """The leader's word to the member that `started` then. `owned` is what the whole group was given."""

    started: float | None
    owned: dict[str, set[int]]
    rival: Rival | None = None


def attach(faust_json: bytes, value: Identity | Plan) -> bytes:
    return msgspec.json.encode(msgspec.json.decode(faust_json) | {_MEMBER: value})


def attached(faust_json: bytes, kind: type[_T]) -> _T | None:
    value = msgspec.json.decode(faust_json).get(_MEMBER)
    return msgspec.convert(value, kind) if value else None


def described_member(joined: bytes, assigned: bytes) -> Member | None:
    """From a DescribeGroups answer. None if it is no worker, or has not finished joining."""
    try:
        metadata: Any = ConsumerProtocol.METADATA.decode(joined)
        partitions = dict(ConsumerProtocol.ASSIGNMENT.decode(assigned).assignment)
        return Member(attached(metadata.user_data or b"", Identity), metadata.subscription, partitions)
    except ValueError:
        return None


def find_rival(identity: Identity, topics: Collection[str], others: Iterable[Member]) -> Rival | None:
    """Deployments that read different topics may share a group."""
    for other in others:
        if other.identity and not identity.is_same_deployment(other.identity):
            for topic in sorted(set(other.topics).intersection(topics)):
                return Rival(topic, other.identity.alarm_topic)
    return None


def find_rivals(members: Mapping[str, Member]) -> dict[str, Rival]:
    """For each member that must be refused. Those that hold partitions come first, and then the oldest."""

    def seniority(name: str) -> tuple[bool, float]:
        identity, _, partitions = members[name]
        return not any(partitions.values()), identity.started if identity else 0

    admitted: list[Member] = []
    rivals = {}
    for name in sorted(members, key=seniority):
        identity, topics, _ = members[name]
        if identity and (rival := find_rival(identity, topics, admitted)):
            rivals[name] = rival
        else:
            admitted.append(members[name])
    return rivals


def at_work(members: Iterable[Member]) -> list[Member]:
    """A static member that was refused stays in the group, with no partitions, until its session ends."""
    return [member for member in members if any(member.partitions.values())]


def unowned(partitions: Mapping[str, Iterable[int]], owned: Mapping[str, Collection[int]]) -> list[tuple[str, int]]:
    """In the order of the topics given, so that a source is named before those that serve it."""
    return [(topic, at) for topic, its in partitions.items() for at in sorted(its) if at not in owned.get(topic, ())]


def owned_by(assignments: Iterable[Iterable[tuple[str, Collection[int]]]]) -> dict[str, set[int]]:
    owned: dict[str, set[int]] = {}
    for assignment in assignments:
        for topic, partitions in assignment:
            owned.setdefault(topic, set()).update(partitions)
    return owned
