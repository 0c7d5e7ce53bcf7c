"""Overriding a member that Faust no longer has would fail silently, so each is checked here."""

import asyncio
import inspect

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import PartitionRecords

from streams.config import Config
from streams.worker import faust_internals as internals
from streams.worker.app import build_app
from streams.worker.limits import Limits
from streams.worker.table import Reach, TablePartition
from streams.worker.topics import changelog_topic

OVERRIDES = {
    internals._Thread: ["_create_worker_consumer"],
    internals.BatchApp: ["_new_transport"],
    internals.BatchConsumer: [
        *("_new_consumer_thread", "on_partitions_revoked", "on_partitions_assigned"),
        *("on_buffer_full", "verify_event_path", "perform_seek", "_getmany", "commit"),
    ],
    internals._Options: ["as_options"],
    internals.PartitionStore: ["on_rebalance"],
    internals._Table: ["_new_store"],
    internals._Tables: ["on_start", "_update_channels"],
    internals._Assignor: ["_perform_assignment", "metadata", "on_assignment"],
}


@pytest.mark.parametrize(("ours", "name"), [(ours, name) for ours, names in OVERRIDES.items() for name in names])
def test_an_override_still_overrides(ours, name):
    theirs = inspect.signature(getattr(ours.__base__, name))
    assert list(inspect.signature(getattr(ours, name)).parameters) == list(theirs.parameters)


def test_aiokafka_still_reads_what_is_set_before_it_starts():
    for name in ("isolation_level", "fetch_max_wait_ms"):
        assert f"{name}=self._{name}" in inspect.getsource(AIOKafkaConsumer.start)


def test_aiokafka_still_hands_each_parsed_record_to_the_replaced_method():
    assert "self._consumer_record(tp, record)" in inspect.getsource(PartitionRecords._unpack_records)


def test_a_table_partition_is_rocksdb_and_remembers_its_reach(tmp_path):
    config = Config(kafka={"brokers": "127.0.0.1:1"}, streams=[{"topic": "a.b"}])

    async def use_table():
        app = build_app(config, tmp_path, Limits(config.kafka))
        assert app.tables["a.b"].changelog_topic.get_topic_name() == changelog_topic(config, config.streams[0])
        assert isinstance(app.tables, internals._Tables)
        first = TablePartition(app.store_of("a.b"), 0)
        first.apply([(b"k", b"old"), (b"k", b"new")], Reach(8))
        first.close()
        again, other = (TablePartition(app.store_of("a.b"), partition) for partition in (0, 1))
        assert (again.get(b"k"), again.reach.offset, other.get(b"k"), other.reach.offset) == (b"new", 8, None, 0)

    asyncio.run(use_table())
    assert len(list(tmp_path.rglob("CURRENT"))) == 2
