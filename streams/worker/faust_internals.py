"""What the worker changes in Faust, through private members. tests/streams/worker fails when one of them moves.

Stock Faust spends over 100 µs on each event, commits offsets whether or not state and output are safe, and recovers
a table from whatever its changelog holds. Here an event is a partition's whole fetch, and an `Owner` decides where
to read, what to recover and when to commit.
"""

import asyncio
import shutil
import zlib
from collections.abc import Collection, Coroutine, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import faust
import rocksdict
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.errors import CommitFailedError, IllegalStateError, OffsetOutOfRangeError, UnknownTopicOrPartitionError
from faust.assignor.partition_assignor import PartitionAssignor
from faust.stores import rocksdb
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, AppT, Message
from msgspec.structs import replace

from streams.worker import aiokafka_patches, record_batches  # noqa: F401 (importing them mends aiokafka)
from streams.worker.membership import Identity, Member, Plan, attach, attached, find_rivals, owned_by

_T = TypeVar("_T")
_MEGABYTE = 1024 * 1024
# Some brokers answer a waiting fetch only when its time is up, and none adds a partition to one.
_FETCH_WAIT_MS = 100
_POLL_MS = 200
# Time for every broker to answer, as aiokafka hands over the first answer alone.
_ANSWERING_SECONDS = 0.01


class Fetched(NamedTuple):
    """`end` is the next offset to read, which is past any markers and aborted records. None: it was out of range."""

    records: list[Any]
    end: int | None
    has_more: bool = False


class Commit(NamedTuple):
    offset: int
    note: str


class Owner(Protocol):
    async def fetch(self) -> Mapping[TP, Any]:
        """The value of an event for each partition that has news."""

    async def suspend(self) -> None:
        """The partitions are about to be shared out again."""


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        # Faust offers this only with exactly_once, which repeats records after a crash.
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        return consumer


class BatchConsumer(driver.Consumer):
    _joined = False
    caught_up = False  # the last read brought news, and left none

    @property
    def owner(self) -> Owner:
        return cast(BatchApp, self.app).owner

    @property
    def settled(self) -> bool:
        """Whether the assignment is current."""
        return self._joined and not self.app.rebalancing

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._joined = False
        await self.owner.suspend()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # A recovery that ended during the revocation has cleared this flag too soon.
        self.app.rebalancing = True
        await self._call(self._pause())
        await super().on_partitions_assigned(assigned, generation_id)
        self._joined = True

    def on_buffer_full(self, tp: TP) -> None:
        """The agent's full queue already holds the fetcher back; pausing the partition as well could strand it."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check reads acknowledgements, which batches do not have."""

    async def perform_seek(self) -> None:
        """Each fetch says where it begins."""

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """Only a checkpoint commits."""
        return True

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> dict[TP, list[Any]]:
        values = await self.owner.fetch()
        # Faust drops an event whose offset is below the last one's, so all have the same.
        return {tp: [ConsumerRecord(*tp, 0, 0, 0, None, value, None, 0, 0, ())] for tp, value in values.items()}

    async def read(self, positions: Mapping[TP, int]) -> dict[TP, Fetched]:
        """Waits a moment for what follows these offsets. A partition with no news is left out."""
        return await self._call(self._read({TopicPartition(*tp): at for tp, at in positions.items()}))

    async def check_group(self) -> None:
        """Raises what keeps this worker out of its group. aiokafka tells only a consumer that is fetching."""

        async def check() -> None:
            self._client._coordinator.check_errors()

        if self._thread._consumer and self._client._coordinator:
            await self._call(check())

    async def rebalance(self) -> None:
        async def rejoin() -> None:
            cast(BatchApp, self.app).count_rejoin()
            self._client._coordinator.request_rejoin()

        await self._call(rejoin())

    async def refresh_metadata(self) -> None:
        async def refresh() -> None:
            self._client._client.force_metadata_update()

        await self._call(refresh())

    async def committed(self, tps: Iterable[TP]) -> dict[TP, Commit]:
        """Of any of the group's partitions. Leaves out those that have none."""
        asked = [TopicPartition(*tp) for tp in tps]
        found = await self._call(self._client._coordinator.fetch_committed_offsets(asked))
        return {TP(*tp): Commit(offset, note or "") for tp, (offset, note) in found.items() if offset >= 0}

    async def commit_offset(self, tp: TP, offset: int, note: str) -> bool:
        """False when the group says that the partition is no longer this worker's."""
        try:
            await self._call(self._client.commit({TopicPartition(*tp): (offset, note)}))
        except (CommitFailedError, IllegalStateError, UnknownTopicOrPartitionError):
            return False
        return True

    async def bounds(self, tps: Iterable[tuple[str, int]], ends: bool) -> dict[TP, int]:
        """The partitions' first offsets, or their ends short of any open transaction."""
        ask = self._client.end_offsets if ends else self._client.beginning_offsets
        found = await self._call(ask([TopicPartition(*tp) for tp in tps]))
        return {TP(*tp): offset for tp, offset in found.items()}

    @property
    def _client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def _call(self, work: Coroutine[Any, Any, _T]) -> _T:
        """On the client's thread. Faust's own queue to it would make each call wait for a fetch."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    async def _pause(self) -> None:
        """Until its owner first reads it."""
        for tp in self._client.assignment():
            self._client.seek(tp, 0)
            self._client.pause(tp)

    async def _read(self, positions: dict[TopicPartition, int]) -> dict[TP, Fetched]:
        client = self._client
        assignment = client._subscription.subscription.assignment
        positions = {tp: at for tp, at in positions.items() if assignment and tp in assignment.tps}
        if not positions:  # to aiokafka, no partitions means all
            with client._subscription.fetch_context():  # or a long recovery would look like an idle consumer
                await asyncio.sleep(_FETCH_WAIT_MS / 1000)
            return {}
        states = {tp: assignment.state_value(tp) for tp in positions}
        for tp, state in states.items():
            if not state.has_valid_position or state.position != positions[tp]:
                client.seek(tp, positions[tp])
        if resting := [tp for tp, state in states.items() if state.paused]:
            client.resume(*resting)
            await asyncio.sleep(_ANSWERING_SECONDS)
        try:
            records = await client.getmany(*positions, timeout_ms=_POLL_MS)
        except OffsetOutOfRangeError as error:
            return {TP(*tp): Fetched([], None) for tp, at in error.args[0].items() if positions.get(tp) == at}
        if not assignment.active:
            return {}
        news = {
            TP(*tp): Fetched(records.get(tp, []), state.position, state.position < _readable_end(state))
            for tp, state in states.items()
            if state.position != positions[tp]
        }
        self.caught_up = bool(news) and all(state.position >= _readable_end(state) for state in states.values())
        if self.caught_up:  # what aiokafka fetched ahead would only grow old
            client.pause(*positions)
        return news


def _readable_end(state: Any) -> int:
    end: int = state.lso if state.lso is not None and state.lso >= 0 else state.highwater or 0
    return end


class _Options(rocksdb.RocksDBOptions):
    def as_options(self) -> Any:
        options: Any = super().as_options()
        # States are large and hardly compress. In files of their own, compaction seldom has to copy them.
        options.set_compression_type(rocksdict.DBCompressionType.none())
        options.set_enable_blob_files(True)
        options.set_min_blob_size(1024)
        options.set_enable_blob_gc(True)
        options.set_keep_log_file_num(2)
        return options


class PartitionStore(rocksdb.Store):
    """Faust's own writes reach RocksDB before the changelog, so the owner is given each partition's database."""

    def open_partition(self, partition: int) -> Any:
        return self._db_for_partition(partition)

    def close_partition(self, partition: int, erase: bool) -> None:
        self._dbs.pop(partition, None)
        if erase:
            shutil.rmtree(self.partition_path(partition), ignore_errors=True)

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """The owner opens and closes them."""


class _Table(faust.Table[bytes, bytes]):
    def _new_store(self) -> PartitionStore:
        store = PartitionStore("rocksdb://", self.app, self, table_name=self.name, loop=self.loop)
        # For each partition. The pipeline caches state itself, so RocksDB needs far less than Faust gives it.
        store.rocksdb_options = _Options(
            block_cache_size=2 * _MEGABYTE,
            write_buffer_size=8 * _MEGABYTE,
            max_write_buffer_number=2,
            max_open_files=64,
        )
        return store


class _Tables(TableManager):
    async def on_start(self) -> None:
        """Faust's first waits a second for channels, and these tables have none."""
        await self._update_channels()
        await self.recovery.start()

    async def _update_channels(self) -> None:
        """Subscribes to no changelog. The owner recovers in batches, leaving out what a deposed worker wrote."""
        self._tables_finalized.set()
        for table in self.values():
            await table.maybe_start()
        self._tables_registered.set()


class _Assignor(PartitionAssignor):
    """Faust's, with what `membership` adds to its messages."""

    app: "BatchApp"

    def metadata(self, topics: set[str]) -> Any:
        ours = super().metadata(topics)
        return type(ours)(ours.version, ours.subscription, attach(ours.user_data, self.app.identity))

    def accepts(self, assigned: bytes, topics: Collection[str]) -> bool:
        """False if it was made for this static member's predecessor and does not suit. The next join rebalances."""
        assignment = ConsumerProtocol.ASSIGNMENT.decode(assigned)
        plan = attached(zlib.decompress(assignment.user_data), Plan)
        stale_refusal = plan and plan.rival and plan.started != self.app.identity.started
        if stale_refusal or any(tp.topic not in topics for tp in assignment.partitions()):
            self.app.count_rejoin()
            return False
        return True

    def on_assignment(self, assignment: Any) -> None:
        super().on_assignment(assignment)
        self.app.plan = attached(zlib.decompress(assignment.user_data), Plan)

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        told = {name: self._get_client_metadata(metadata) for name, metadata in member_metadata.items()}
        members = {
            name: Member(attached(metadata.user_data, Identity), metadata.subscription, told[name].assignment.actives)
            for name, metadata in member_metadata.items()
        }
        rivals = find_rivals(members)
        for name, metadata in member_metadata.items():
            # Faust's fails if a member still holds a partition that a topic made anew does not have.
            for topic, held in told[name].assignment.actives.items():
                held[:] = set(held) & (cluster.partitions_for_topic(topic) or set())
            topics = [] if name in rivals else metadata.subscription
            member_metadata[name] = type(metadata)(metadata.version, topics, told[name].dumps())
        assignments = super()._perform_assignment(cluster, member_metadata)
        owned = owned_by(given.assignment for given in assignments.values())
        for name, given in assignments.items():
            identity = members[name].identity
            plan = Plan(identity.started if identity else None, owned, rivals.get(name))
            told_with_plan = zlib.compress(attach(zlib.decompress(given.user_data), plan))
            assignments[name] = type(given)(given.version, given.assignment, told_with_plan)
        return assignments


class BatchApp(faust.App):
    owner: Owner
    plan: Plan | None = None  # of the latest assignment, unless its leader was of release 0.1.0

    def __init__(self, name: str, identity: Identity, **settings: Any) -> None:
        self.identity = identity
        super().__init__(name, Table=_Table, TableManager=_Tables, PartitionAssignor=_Assignor, **settings)

    def _new_transport(self) -> Any:
        transport = super()._new_transport()
        transport.Consumer = BatchConsumer  # type: ignore[misc]
        return transport

    @property
    def batch_consumer(self) -> BatchConsumer:
        return cast(BatchConsumer, self.consumer)

    @property
    def kafka_producer(self) -> Any:
        """aiokafka's own, whose errors say what went wrong."""
        return cast(driver.Producer, self.producer)._ensure_producer()

    def count_rejoin(self) -> None:
        self.identity = replace(self.identity, rejoins=self.identity.rejoins + 1)

    async def refresh_metadata(self) -> None:
        """Has the clients ask now, and does not wait. They would go on waiting for a frozen leader's answer."""
        if self.batch_consumer._thread._consumer:
            await self.batch_consumer.refresh_metadata()
        if producer := cast(driver.Producer, self.producer)._producer:
            producer.client.force_metadata_update()

    def store_of(self, table: str) -> PartitionStore:
        return cast(PartitionStore, cast(_Table, self.tables[table]).data)


class BatchSchema(faust.Schema[bytes, Any]):
    def loads_value(self, app: AppT, message: Message, **options: Any) -> Any:
        return message.value
