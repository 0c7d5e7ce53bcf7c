"""One fault of each kind, on real workers under live traffic. soak.py deals them at random."""

import signal
import time
from urllib.error import HTTPError

import pytest

from streams.records.readings import unpack
from tests.broker.cluster import Broker, Deployment, wait_for
from tests.broker.faulty import CHECKPOINT_STAGES
from tests.broker.traffic import Traffic

# A third of the keys at each checkpoint, so that committed offsets trail what is saved.
IN_TURN = "keys_per_checkpoint = 4"


@pytest.fixture
def deployment(brokers, tmp_path):
    with Deployment(brokers, tmp_path, batched=True) as running:
        yield running


def test_kill_9_at_each_stage_of_a_checkpoint(deployment):
    with Traffic(deployment).live() as traffic:
        for stage in CHECKPOINT_STAGES:
            worker = deployment.start(faulty=True, state=IN_TURN)
            worker.inject(stage, "kill")
            assert worker.wait(5) == -signal.SIGKILL
    deployment.start()
    traffic.assert_exact()


def test_a_damaged_table_and_an_empty_disk_are_rebuilt_from_the_changelog(deployment):
    traffic = Traffic(deployment)
    for _ in range(2):  # RocksDB moves its log into table files when it is opened again
        worker = deployment.start()
        traffic.send(80)
        deployment.catch_up()
        worker.terminate()
        assert worker.wait(15) == 0
    tables = sorted(table for table in (deployment.folder / "a").rglob("*.db") if "-incidents" not in table.name)
    for table, pattern in zip(tables, ("MANIFEST-*", "*.sst", "*.log", "CURRENT"), strict=True):
        files = list(table.glob(pattern))
        assert files
        for file in files:
            file.unlink() if pattern == "CURRENT" else file.write_bytes(file.read_bytes()[::-1])
    with traffic.live():
        worker = deployment.start(state=IN_TURN)
        wait_for(lambda: worker.metric("records_total") > 1000)
        assert "is damaged, and is rebuilt from its changelog" in worker.log()
        worker.kill()
        deployment.start(disk="empty")
    traffic.assert_exact()


def test_workers_joining_leaving_and_dying(deployment):
    with Traffic(deployment).live() as traffic:
        first, second = (deployment.start(disk, state=IN_TURN, checkpoint_seconds=2) for disk in "ab")
        wait_for(lambda: second.metric("records_total") > 200)
        assert first.log().count("took up") == 4  # it kept the other two in memory
        third = deployment.start("a", state=IN_TURN)
        first.send_signal(signal.SIGINT)
        assert first.wait(15) == 0
        wait_for(lambda: third.metric("records_total") > 200)
        second.kill()
    traffic.assert_exact()


def test_a_frozen_worker_that_wakes_does_not_overwrite_the_new_owner(deployment):
    traffic = Traffic(deployment)
    with traffic.live():
        frozen = deployment.start(faulty=True)
        wait_for(lambda: frozen.metric("records_total") > 200)
        frozen.inject("changelog", "freeze")
        successor = deployment.start("b")
        wait_for(lambda: successor.metric("records_total") > 500)
    deployment.catch_up()
    # The new owner is dead before the stale states arrive, so it cannot mend them.
    successor.kill()
    written = len(deployment.changelog())
    frozen.order("claim", "kill")
    frozen.send_signal(signal.SIGCONT)
    frozen.wait(60)
    assert len(deployment.changelog()) > written
    deployment.start("empty")
    traffic.assert_exact()

    # As compaction would leave it, the changelog is right too.
    latest = {(message.partition(), message.key()): message for message in deployment.changelog()}
    deployment.changelog = lambda *_: sorted(latest.values(), key=lambda message: message.offset())
    assert set(deployment.saved_rows().values()) == {traffic.rows}


def test_a_refused_write_holds_back_the_commit(deployment):
    with Traffic(deployment).live(100) as traffic:
        for stage in ("alarm", "dead-letter", "changelog"):
            worker = deployment.start(faulty=True)
            worker.inject(stage, "refuse")
            assert worker.wait(15) == 1
            assert "Kafka refused a write to" in worker.log().splitlines()[-1]
    deployment.start()
    traffic.assert_exact()


def test_states_that_the_broker_acknowledged_and_lost_are_made_again(deployment):
    with Traffic(deployment).live() as traffic:
        worker = deployment.start(faulty=True)
        worker.inject("acknowledged", "lose")
        wait_for(lambda: "Kafka has lost acknowledged state" in worker.log() and worker.log().count("took up") == 5)
    traffic.assert_exact()


def test_a_stuck_worker_says_so_and_ends_itself(deployment):
    def unhealthy():
        try:
            worker.page("/healthz")
        except HTTPError as error:
            return error.read()

    with Traffic(deployment).live() as traffic:
        worker = deployment.start(faulty=True, state="stuck_seconds = 6")
        worker.inject("changelog", "hang")
        assert b"saving a checkpoint" in wait_for(unhealthy)
        assert worker.wait(30) == 1
        assert "the worker is stuck: no progress in saving a checkpoint" in worker.log()
    deployment.start()
    traffic.assert_exact()


def test_a_broker_that_stops_answering_is_waited_for(tmp_path):
    with Broker() as broker, Deployment(broker.address, tmp_path, batched=True) as deployment:
        with Traffic(deployment).live() as traffic:
            worker = deployment.start(state="stuck_seconds = 10")
            wait_for(lambda: worker.metric("records_total") > 200)
            broker.process.send_signal(signal.SIGSTOP)
            try:
                wait_for(lambda: "the worker waits" in worker.log())
                time.sleep(8)
                assert worker.page("/healthz") == "ok\n"
            finally:
                broker.process.send_signal(signal.SIGCONT)
        traffic.assert_exact()
        assert worker.poll() is None


def test_the_repartition_topic_loses_and_repeats_nothing(deployment):
    settings = {"more": 'key = "field:id"', "state": IN_TURN}
    with Traffic(deployment, scattered=True).live() as traffic:
        for stage in ("amid-repartition", "table"):
            worker = deployment.start(faulty=True, **settings)
            wait_for(lambda worker=worker: worker.metric("repartitioned_records_total") > 200)
            worker.inject(stage, "kill")
        deployment.start("b", **settings)
    traffic.assert_exact()
    routed = deployment.read(f"{deployment.group}-{deployment.topic('sensor')}-repartition")
    assert sum(len(unpack(message.value())) for message in routed) > len(traffic.good)
    source = {(m.partition(), m.offset()): m.value() for m in deployment.read(deployment.topic("sensor"))}
    for alarm in deployment.alarms():
        assert f'"{alarm["key"]}"'.encode() in source[alarm["detected"]["partition"], alarm["detected"]["offset"]]
