"""The order of a checkpoint, on RocksDB and a stand-in for Kafka that can refuse any step."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka.errors import (
    KafkaConnectionError,
    MessageSizeTooLargeError,
    PolicyViolationError,
    TopicAuthorizationFailedError,
)
from faust.types import TP
from rocksdict import Options, Rdict

from streams.config import Config
from streams.errors import ClusterError
from streams.pipeline.pipeline import Pipeline
from streams.worker import writer
from streams.worker.changelog import Marks
from streams.worker.checkpoint import checkpoint
from streams.worker.ledger import Ledger
from streams.worker.limits import Limits
from streams.worker.metrics import Figures
from streams.worker.outbox import Outbox
from streams.worker.partition import Partition
from streams.worker.table import LostError, TablePartition
from tests.support import readings, records, stepped

KAFKA = {"brokers": "127.0.0.1:1", "alarm_topic": "alarms", "dead_letter_topic": "dead"}
CONFIG, SOURCE = Config(kafka=KAFKA, streams=[{"topic": "pumps"}]), TP("pumps", 0)
CHANGING = records(readings(stepped(200, 2, 150)))


class Batch(list):
    def append(self, **message):
        return super().append(SimpleNamespace(**message)) or True

    def close(self):
        pass


class World:
    """The producer, the group and the store, noting what they are asked to do."""

    create_batch = Batch

    def __init__(self, folder, log, errors=None):
        self.errors, self.steps, self.sent, self.end = errors or {}, [], [], 0
        self.db = Rdict(str(folder), Options(raw_mode=True))
        self.table, pipeline = TablePartition(self, 0), Pipeline(CONFIG.streams[0])
        ledger, outbox = Ledger(self, "changelog", 0, self.table), Outbox(CONFIG.kafka, self, Limits(CONFIG.kafka))
        self.partition = Partition(SOURCE, pipeline, ledger, outbox, Figures(), Marks(0, ""), 0)
        outbox.add(pipeline.process(log), pipeline)
        self.partition.applied = len(log)

    def open_partition(self, partition):
        return self.db

    async def send(self, topic, value, key, headers):
        return self._reply(topic, [SimpleNamespace(key=key, value=value, headers=headers)])

    async def send_batch(self, batch, topic, partition):
        return self._reply(topic, batch)

    async def commit_offset(self, tp, offset, note):
        self.steps.append((len(list(self.table.summaries())), offset))
        return True

    def checkpoint(self, keys=9, **options):
        asyncio.run(checkpoint(self.partition, self, keys, **options))

    def _reply(self, topic, messages):
        reply = asyncio.get_running_loop().create_future()
        if self.errors.get(topic):
            reply.set_exception(self.errors[topic].pop())
        elif len(messages[0].value) > 100_000:
            reply.set_exception(MessageSizeTooLargeError())
        else:
            assert topic != "changelog" or self.table.get(messages[0].key) is None
            reply.set_result(SimpleNamespace(offset=self.end))
            self.end += len(messages) * (topic == "changelog")
            self.steps.append(topic)
            self.sent += messages
        return reply


def test_alarms_then_changelog_then_rocksdb_then_offsets(tmp_path):
    world = World(tmp_path, CHANGING)
    world.checkpoint()
    assert world.steps == ["alarms", "changelog", (1, 200)]


@pytest.mark.parametrize(("topic", "steps"), [("alarms", []), ("dead", ["alarms"]), ("changelog", ["alarms", "dead"])])
def test_a_refused_write_holds_back_everything_after_it(tmp_path, topic, steps):
    world = World(tmp_path, CHANGING + records([b"{"], start=200), {topic: [TopicAuthorizationFailedError()]})
    with pytest.raises(ClusterError, match=f"refused a write to {topic}"):
        world.checkpoint()
    assert set(world.steps) - {"dead"} == set(steps) - {"dead"}
    assert not list(world.table.summaries())


@pytest.mark.parametrize("error", [KafkaConnectionError, PolicyViolationError])
def test_an_outage_or_throttling_is_waited_out(tmp_path, monkeypatch, error):
    monkeypatch.setattr(writer, "_PAUSE_SECONDS", 0)
    world = World(tmp_path, CHANGING, {topic: [error()] * 2 for topic in ("alarms", "changelog")})
    world.checkpoint()
    assert world.steps == ["alarms", "changelog", (1, 200)]


def test_after_a_strangers_write_nothing_is_stored_or_committed(tmp_path):
    world = World(tmp_path, CHANGING)
    world.end += 1
    with pytest.raises(LostError):
        world.checkpoint()
    assert world.steps == ["alarms", "changelog"]
    assert not list(world.table.summaries())


def many_keys(count):
    return [record for key in range(count) for record in records([[1] * 200], b"%d" % key, key)]


def test_the_commit_trails_the_oldest_unsaved_record(tmp_path):
    world = World(tmp_path, many_keys(5))
    world.checkpoint(keys=2)
    world.checkpoint(keys=3)
    assert world.steps == ["changelog", (2, 2), "changelog", (5, 5)]


def test_a_deadline_leaves_the_rest_to_be_read_again(tmp_path):
    world = World(tmp_path, many_keys(2000))
    world.checkpoint(keys=2000, go_on=lambda: False)
    saved, committed = world.steps[-1]
    assert 0 < saved == committed < 2000


def test_a_dead_letter_too_large_for_the_broker_is_cut_and_says_so(tmp_path):
    world = World(tmp_path, records([b"x" * 200_000]))
    world.checkpoint()
    headers = dict(world.sent[0].headers)
    assert (headers["shiftwatch.truncated-from"], headers["shiftwatch.offset"]) == (b"200000", b"0")
