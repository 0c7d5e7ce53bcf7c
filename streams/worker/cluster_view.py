"""Questions about the cluster, for a worker and for `check`.

They go over connections of their own, so an outage can be told from a Faust client that has seized up. None depends
on one particular broker, unless only that broker can answer it.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Self

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.offset import OffsetRequest
from confluent_kafka import Uuid

from streams.config import KafkaConfig
from streams.errors import ClusterError
from streams.kafka.clients import TIMEOUT_SECONDS
from streams.kafka.rights import DeniedError, Right
from streams.worker.aiokafka_patches import ask_any_broker, detached
from streams.worker.credentials import aiokafka_settings
from streams.worker.membership import Member, described_member
from streams.worker.protocol import DescribeGroup, DescribeTopics

_RIGHT_BITS: dict[Right, int] = {"Read": 3, "Write": 4, "Create": 5, "Alter": 7, "Describe": 8, "DescribeConfigs": 10}
_TOPIC_RESOURCE, _READ_COMMITTED, _LATEST = 2, 1, -1
_REBALANCING = ("PreparingRebalance", "CompletingRebalance")

Place = tuple[str, int]


class Topic(NamedTuple):
    """None is what the broker does not tell. The id tells a topic from an earlier one of the same name."""

    id: str | None
    rights: set[Right] | None


class Group(NamedTuple):
    """Kafka shows no member's topics or partitions during a rebalance, so `members` is then None."""

    members: list[Member] | None
    rights: set[Right] | None


class ClusterView:
    """Make it on the event loop. A question raises ClusterError when it has had no answer in `seconds`."""

    def __init__(self, kafka: KafkaConfig, topics: Iterable[str], seconds: float = TIMEOUT_SECONDS) -> None:
        self._kafka, self._topics, self.seconds = kafka, set(topics), seconds
        self._client = AIOKafkaClient(
            bootstrap_servers=kafka.brokers.split(","),
            client_id="shiftwatch",
            request_timeout_ms=TIMEOUT_SECONDS * 1000,
            **aiokafka_settings(kafka.security),
        )
        # As of the last `refresh`: each topic that exists, with its partitions' leaders, -1 for none.
        self.leaders: dict[str, dict[int, int]] = {}
        self.brokers: set[int] = set()
        self.hidden: set[str] = set()  # those that this login may not describe, whether or not they exist

    async def __aenter__(self) -> Self:
        async with self._asking(2 * TIMEOUT_SECONDS):
            await self._client.bootstrap()
            await self._client.set_topics(self._topics)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError):  # a frozen broker never finishes closing
            await asyncio.wait_for(self._client.close(), 1)

    async def refresh(self) -> None:
        async with self._asking():
            if not await self._client.force_metadata_update():
                raise errors.KafkaConnectionError("no broker answers")
        cluster = self._client.cluster
        self.leaders = {
            topic: {at: partition.leader for at, partition in partitions.items()}
            for topic, partitions in cluster._partitions.items()
            if partitions
        }
        self.brokers, self.hidden = {broker.nodeId for broker in cluster.brokers()}, set(cluster.unauthorized_topics)

    async def topics(self, names: Collection[str], with_rights: bool = False) -> dict[str, Topic]:
        """Leaves out those that do not exist or are hidden."""
        try:
            async with self._asking():
                answer = await ask_any_broker(self._client, DescribeTopics(list(names), with_rights))
        except NotImplementedError:
            await self.refresh()
            return {name: Topic(None, None) for name in names if name in self.leaders}
        return {
            name: Topic(str(Uuid(high, low)) if high or low else None, _rights(bits))
            for code, name, high, low, _, _, bits, _ in answer.topics
            if not code
        }

    async def settings(self, names: Collection[str]) -> dict[str, dict[str, str]]:
        """Of each topic that shows them."""
        request = DescribeConfigsRequest([(_TOPIC_RESOURCE, name, None) for name in names])
        try:
            async with self._asking():
                answer = await ask_any_broker(self._client, request)
        except (ClusterError, NotImplementedError):
            return {}
        return {
            name: {setting: value for setting, value, *_ in entries if value}
            for code, _, _, name, entries in answer.resources
            if not code
        }

    async def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """Where partitions end, short of any open transaction. Leaves out those whose leaders do not say."""
        by_leader: dict[int, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for topic, at in places:
            if (leader := self.leaders.get(topic, {}).get(at, -1)) >= 0:
                by_leader[leader][topic].append((at, _LATEST))
        requests = {leader: OffsetRequest(-1, _READ_COMMITTED, list(its.items())) for leader, its in by_leader.items()}
        asked = [detached(self._client.send(leader, request)) for leader, request in requests.items()]
        done = (await asyncio.wait(asked, timeout=self.seconds))[0] if asked else set()
        return {
            (topic, at): offset
            for task in done
            if not task.exception()
            for topic, partitions in task.result().topics
            for at, code, _, offset in partitions
            if not code and offset >= 0
        }

    async def group(self) -> Group:
        name = self._kafka.group
        async with self._asking():
            while True:
                try:
                    return await self._describe_group(name)
                except errors.GroupAuthorizationFailedError:
                    raise DeniedError("Read", "group", name) from None
                except (errors.GroupIdNotFound, errors.IncompatibleBrokerVersion, NotImplementedError):
                    return Group([], None)
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(0.2)

    async def _describe_group(self, name: str) -> Group:
        coordinator = await self._client.coordinator_lookup(CoordinationType.GROUP, name)
        ((code, _, state, _, _, members, *bits),) = (await self._client.send(coordinator, DescribeGroup(name))).groups
        if code:
            raise errors.for_code(code)()
        found = [member for *_, joined, assigned in members if (member := described_member(joined, assigned))]
        return Group(None if state in _REBALANCING else found, _rights(bits[0]) if bits else None)

    @asynccontextmanager
    async def _asking(self, seconds: float | None = None) -> AsyncIterator[Any]:
        try:
            async with asyncio.timeout(seconds or self.seconds):
                yield
        except (errors.KafkaError, TimeoutError) as error:
            raise ClusterError(f"cannot reach Kafka: {str(error) or 'no answer in time'}") from error


def _rights(bits: int) -> set[Right] | None:
    """Whoever gets an answer may describe, so an answer that says otherwise is from a broker that does not tell."""
    rights = {right for right, bit in _RIGHT_BITS.items() if bits >= 0 and bits >> bit & 1}
    return rights if "Describe" in rights else None
