"""Three brokers on loopback in front of one real one, which answer as Apache Kafka does where that one does not."""

import asyncio
import threading
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace as Body

from aiokafka import errors

from tests.broker.cluster import free_port
from tests.broker.front import read_frame, sized
from tests.broker.wire import API_VERSIONS, Call, with_empty_control_batches

NODES = (0, 1, 2)
_RIGHT_BITS = {"Read": 3, "Write": 4, "Create": 5, "Alter": 7, "Describe": 8, "DescribeConfigs": 10}
_TOPIC_DENIED, _GROUP_DENIED = errors.TopicAuthorizationFailedError.errno, errors.GroupAuthorizationFailedError.errno
_NOT_LEADER = errors.NotLeaderForPartitionError.errno


class Proxy(ExitStack):
    """Node n leads the partitions that are n modulo 3. The first listed node coordinates, and the last is controller.

    A method `_before_X` may answer a request X itself, and `_after_X` changes the real broker's answer.
    """

    def __init__(self, broker):
        super().__init__()
        self._broker, self._ports = broker.split(":"), [free_port() for _ in NODES]
        self.address = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        self.dead, self.frozen = set(), set()
        self.fenced = set()  # the cluster has noticed that these are away, and has moved their partitions
        self.loading_until = 0  # the coordinator is loading offsets until this monotonic time
        self.emptied = {}  # for a topic and partition, the offsets at which an empty control batch stands
        self.denied = set()  # pairs of a right and a topic's or group's name
        self.allows = lambda setting, value: True  # the policy for new topics
        self.largest_batch = None
        self.auto_created = set()  # what a broker with auto.create.topics.enable would have made
        self.resumed = 0  # static members that were handed their old assignment
        self._static, self.connections = {}, {node: set() for node in NODES}

    def __enter__(self):
        ready = threading.Event()

        async def serve():
            self._loop, stop = asyncio.get_running_loop(), asyncio.Event()
            self.callback(self._loop.call_soon_threadsafe, stop.set)
            servers = [
                await asyncio.start_server(lambda *ends, node=node: self._serve(node, *ends), "127.0.0.1", port)
                for node, port in enumerate(self._ports)
            ]
            ready.set()
            await stop.wait()
            for server in servers:
                server.close()

        threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
        assert ready.wait(10)
        return self

    def kill(self, node):
        self.dead.add(node)
        self.fenced.add(node)
        for writer in list(self.connections[node]):
            self._loop.call_soon_threadsafe(writer.close)

    def mend(self):
        self.dead, self.frozen, self.fenced = set(), set(), set()

    async def _serve(self, node, reader, writer):
        self.connections[node].add(writer)
        with suppress(OSError, EOFError, asyncio.CancelledError), ExitStack() as ends:
            ends.callback(self.connections[node].discard, writer)
            ends.callback(writer.close)
            answers, requests = await asyncio.open_connection(*self._broker)
            ends.callback(requests.close)
            while node not in self.dead:
                call = Call(await read_frame(reader))
                while node in self.frozen:
                    await asyncio.sleep(0.05)
                writer.write(sized(await self._answer(node, call, answers, requests)))

    async def _answer(self, node, call, answers, requests):
        before, after = (getattr(self, f"_{when}_{call.name}", None) for when in ("before", "after"))
        if before and (answer := before(node, call.request)):
            return call.answer_frame(answer)
        requests.write(sized(call.request_frame()))
        frame = await read_frame(answers)
        if after:
            after(node, call.request, answer := call.answer_of(frame))
            return call.answer_frame(answer)
        return call.with_known_versions(frame) if call.api == API_VERSIONS else frame

    @property
    def _listed(self):
        return [node for node in NODES if node not in self.fenced]

    def _leader(self, partition):
        return self._listed[0] if partition % len(NODES) in self.fenced else partition % len(NODES)

    def _rights(self, name):
        return sum(1 << bit for right, bit in _RIGHT_BITS.items() if (right, name) not in self.denied)

    def _refusal(self, node, right, topic, partition):
        return _TOPIC_DENIED if (right, topic) in self.denied else _NOT_LEADER * (self._leader(partition) != node)

    def _after_metadata(self, node, request, answer):
        answer.controller_id = self._listed[-1]
        answer.brokers = [
            Body(node=at, node_id=at, host="127.0.0.1", port=self._ports[at], rack=None, tags={}) for at in self._listed
        ]
        for topic in answer.topics:
            name = getattr(topic, "name", None) or topic.topic
            if ("Describe", name) in self.denied:
                topic.error_code, topic.partitions = _TOPIC_DENIED, []
            elif topic.error_code and getattr(request, "allow_auto_topic_creation", True):
                self.auto_created.add(name)
            if getattr(request, "topic_rights", False):
                topic.rights = self._rights(name)
            for partition in topic.partitions or ():
                partition.leader, partition.leader_epoch = self._leader(partition.partition), -1
                partition.replicas = partition.isr = partition.in_sync = self._listed

    def _before_find_coordinator(self, node, request):
        at, code = self._listed[0], _GROUP_DENIED * (("Describe", request.coordinator_key) in self.denied)
        return Body(error_code=code, error_message=None, coordinator_id=at, host="127.0.0.1", port=self._ports[at])

    def _before_produce(self, node, request):
        """It takes all of a request or none of it."""

        def refusal(topic, it):
            too_large = self.largest_batch and len(it.messages) > self.largest_batch
            return (
                errors.MessageSizeTooLargeError.errno
                if too_large
                else self._refusal(node, "Write", topic, it.partition)
            )

        if not any(refusal(topic.topic, it) for topic in request.topics for it in topic.partitions):
            return None
        for topic in request.topics:
            for it in topic.partitions:
                it.error_code, it.offset = refusal(topic.topic, it) or _NOT_LEADER, -1
        return request

    def _after_fetch(self, node, request, answer):
        for topic in answer.topics:
            for it in topic.partitions:
                if code := self._refusal(node, "Read", topic.topics, it.partition):
                    it.error_code, it.message_set = code, b""
                elif offsets := self.emptied.get((topic.topics, it.partition)):
                    it.message_set = with_empty_control_batches(it.message_set or b"", offsets)

    def _before_offset_fetch(self, node, request):
        loading = time.monotonic() < self.loading_until
        return loading and Body(topics=[], error_code=errors.GroupLoadInProgressError.errno)

    def _before_join_group(self, node, request):
        """KIP-345: a static member that returns within its session is made a follower in the same generation."""
        joined = Body(group_protocol=request.group_protocols[0].protocol_name, leader_id="other", members=[])
        if ("Read", request.group) in self.denied:
            return Body(**vars(joined), error_code=_GROUP_DENIED, member_id="")
        request.instance, request.group_instance_id = request.group_instance_id, None
        known = self._static.get((request.group, request.instance))
        if known and not request.member_id and time.monotonic() < known.heard + request.session_timeout / 1000:
            self.resumed += 1
            return Body(**vars(joined), generation_id=known.generation_id, member_id=known.member_id)
        self._static.pop((request.group, request.instance), None)
        return None

    def _before_sync_group(self, node, request):
        request.instance, request.group_instance_id = request.group_instance_id, None
        return self._static.get((request.group, request.instance))

    def _after_sync_group(self, node, request, answer):
        if request.instance and not answer.error_code:
            known = Body(**vars(answer), generation_id=request.generation_id, member_id=request.member_id)
            self._static[request.group, request.instance], known.heard = known, time.monotonic()

    def _after_heartbeat(self, node, request, answer):
        for place, known in list(self._static.items()):
            if known.member_id == request.member_id:
                known.heard = time.monotonic()
                if answer.error_code:
                    del self._static[place]

    def _after_describe_groups(self, node, request, answer):
        for group in answer.groups:
            group.rights = self._rights(group.group)

    def _before_create_topics(self, node, request):
        (topic,) = request.create_topic_requests
        refused = [it.config_key for it in topic.configs or () if not self.allows(it.config_key, it.config_value)]
        code = (
            _TOPIC_DENIED
            if ("Create", topic.topic) in self.denied
            else errors.PolicyViolationError.errno * bool(refused)
        )
        told = f"{refused[0]} is not allowed" if refused else None
        answer = Body(topic_errors=[Body(topic=topic.topic, error_code=code, error_message=told)])
        return (code or request.validate_only) and answer

    def _after_describe_configs(self, node, request, answer):
        for it in answer.resources:
            if ("DescribeConfigs", it.resource_name) in self.denied:
                it.error_code, it.config_entries = _TOPIC_DENIED, []
            elif self.largest_batch:
                limit = Body(config_names="max.message.bytes", config_value=str(self.largest_batch), config_synonyms=[])
                it.config_entries = [*it.config_entries, limit]
