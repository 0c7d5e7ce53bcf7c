"""Mends aiokafka where it differs from Kafka's own client. Importing this module applies the patches.

tests/broker/test_cluster_faults.py shows each fault through a proxy that answers as Kafka does.
"""

import asyncio
import copy
import random
from collections.abc import Callable, Coroutine, Iterable
from contextlib import nullcontext
from functools import partial, wraps
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.consumer.group_coordinator import CoordinatorGroupRebalance, GroupCoordinator
from aiokafka.producer.message_accumulator import MessageAccumulator
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from streams.config.kafka import LARGEST_REQUEST

_T = TypeVar("_T")
# A question that any broker can answer goes to one more after each such silence.
_HEDGE_SECONDS = 0.25
# For TCP, TLS and the login, with a token from its issuer. aiokafka would allow as long as a rebalance may take.
_CONNECT_SECONDS = 15
_COORDINATOR_GONE = (errors.NotCoordinatorForGroupError, errors.GroupCoordinatorNotAvailableError)

_running: set[asyncio.Task[Any]] = set()


def _patch(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function is given the method that it replaces, and then that method's arguments."""

    def replace(mended: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, wraps(original)(lambda *given, **named: mended(original, *given, **named)))

    return replace


def detached(work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
    """A task that runs to its end, and fails quietly, even if nobody waits for it any more."""

    def forget(task: asyncio.Task[_T]) -> None:
        _running.discard(task)
        if not task.cancelled():
            task.exception()

    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(forget)
    return task


async def _first_answer(attempts: Iterable[Callable[[], Coroutine[Any, Any, _T]]]) -> _T:
    """The slower attempts go on, since a request's own timeout is what closes a dead connection."""
    untried, pending = list(attempts), set[asyncio.Task[_T]]()
    failure: Exception = errors.KafkaConnectionError("no broker is known")
    random.shuffle(untried)
    while untried or pending:
        if untried:
            pending.add(detached(untried.pop()()))
        patience = _HEDGE_SECONDS if untried else None
        done, pending = await asyncio.wait(pending, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            try:
                return task.result()
            except errors.KafkaError as error:
                failure = error
    raise failure


async def ask_any_broker(client: AIOKafkaClient, request: Any) -> Any:
    return await _first_answer(partial(client.send, broker.nodeId, request) for broker in client.cluster.brokers())


# One lock for all connections would be held by a broker that accepts and never answers.
assert isinstance(AIOKafkaClient._get_conn_lock, property)
AIOKafkaClient._get_conn_lock = nullcontext()


@_patch(AIOKafkaClient, "_get_conn")
async def _connect_to_each_broker_apart(original: Any, client: Any, node_id: int, *, group: int = 0) -> Any:
    if (connection := client._conns.get(place := (node_id, group))) and connection.connected():
        return connection
    attempts = vars(client).setdefault("_attempts", {})
    if place not in attempts or attempts[place].done():
        attempts[place] = detached(original(client, node_id, group=group))
    return await asyncio.shield(attempts[place])


@_patch(AIOKafkaClient, "close")
async def _close_what_is_still_connecting(original: Any, client: Any) -> None:
    for attempt in vars(client).get("_attempts", {}).values():
        attempt.cancel()
    await original(client)


@_patch(AIOKafkaConnection, "connect")
async def _connect_in_time(original: Any, connection: Any) -> Any:
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await original(connection)


@_patch(AIOKafkaClient, "bootstrap")
async def _bootstrap_from_any_address(original: Any, client: Any) -> None:
    async def attempt(host: str, port: int) -> Any:
        scout = copy.copy(client)
        scout._bootstrap_servers = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        scout.cluster, scout._conns, scout._sync_task = type(client.cluster)(), {}, True
        await original(scout)
        return scout.cluster

    client.cluster._brokers = (await _first_answer(partial(attempt, *host[:2]) for host in client.hosts))._brokers
    client._sync_task = client._sync_task or asyncio.create_task(client._md_synchronizer())


@_patch(AIOKafkaClient, "_metadata_update")
async def _update_metadata_from_any_broker(_: Any, client: Any, cluster: Any, topics: set[str] | None) -> bool:
    """It makes no topic by asking, and gives up the requests that wait on a broker that has left the cluster."""
    try:
        answer = await ask_any_broker(client, MetadataRequest(list(topics) if topics else None, False))
    except errors.KafkaError:
        return False
    if not answer.brokers:
        return False
    cluster.update_metadata(answer)
    for (node_id, _group), connection in list(client._conns.items()):
        if not cluster.broker_metadata(node_id):
            connection.close()
    return True


@_patch(AIOKafkaClient, "coordinator_lookup")
async def _find_coordinator_at_any_broker(_: Any, client: Any, kind: int, key: str) -> Any:
    answer = await ask_any_broker(client, FindCoordinatorRequest(key, kind))
    if answer.error_code:
        raise errors.for_code(answer.error_code)()
    if not client.cluster.broker_metadata(answer.coordinator_id):
        await client.force_metadata_update()
    return answer.coordinator_id


@_patch(GroupCoordinator, "_send_req")
async def _raise_what_offset_fetch_says(original: Any, coordinator: Any, request: Any) -> Any:
    """Since version 2 the group's error stands at the top, beside no partitions, and aiokafka reads only those."""
    answer = await original(coordinator, request)
    if isinstance(request, OffsetFetchRequest):
        codes = [getattr(answer, "error_code", 0), *(found[-1] for _, its in answer.topics for found in its)]
        if code := next(filter(None, codes), 0):
            if (error := errors.for_code(code)) in _COORDINATOR_GONE:
                coordinator.coordinator_dead()
            raise error()
    return answer


@_patch(GroupCoordinator, "_perform_assignment")
async def _assign_from_fresh_metadata(original: Any, coordinator: Any, response: Any) -> Any:
    coordinator._client.force_metadata_update()  # which the original waits for
    return await original(coordinator, response)


@_patch(CoordinatorGroupRebalance, "perform_group_join")
async def _join_again_after_an_outdated_assignment(original: Any, rebalance: Any) -> Any:
    """A static member is handed its predecessor's, and aiokafka fails for good on a topic that it does not read."""
    joined = await original(rebalance)
    accepts = getattr(rebalance._assignors[0], "accepts", None)
    if joined and accepts and not accepts(joined[1], rebalance._subscription.topics):
        rebalance._coordinator.request_rejoin()
        return None
    return joined


@_patch(PartitionRecords, "_contains_abort_marker")
def _pass_over_an_empty_control_batch(_: Any, records: Any, batch: Any) -> bool:
    """Compaction removes a spent marker, but keeps its batch if that is the producer's last."""
    return any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch)


@_patch(MessageAccumulator, "drain_by_nodes")
def _keep_requests_small(original: Any, accumulator: Any, ignore_nodes: Any, muted_partitions: Any = ()) -> Any:
    """aiokafka puts a batch of every partition in one request, however large that makes it."""
    held_back, sizes = set(muted_partitions), dict[int, int]()
    for tp, batches in accumulator._batches.items():
        if tp not in held_back:
            leader, size = accumulator._cluster.leader_for_partition(tp), batches[0]._builder.size()
            if leader in sizes and sizes[leader] + size > LARGEST_REQUEST:
                held_back.add(tp)
            else:
                sizes[leader] = sizes.get(leader, 0) + size
    return original(accumulator, ignore_nodes, held_back)
