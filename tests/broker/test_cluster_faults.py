"""What a cluster of several brokers does, and a single broker never shows."""

import asyncio
import math
import time
from urllib.error import HTTPError

import pytest
from confluent_kafka import TopicCollection

from streams.config import KafkaConfig, load_config
from streams.kafka.clients import connect
from streams.kafka.topics import Topics
from streams.operating.check import check
from streams.worker.cluster_view import ClusterView
from tests.broker.cluster import PARTITIONS, Broker, Deployment, wait_for
from tests.broker.proxy import Proxy
from tests.broker.traffic import Traffic
from tests.support import records

# Each restart comes within the session, so the group does not rebalance by itself.
PATIENT = {"faust": {"broker_session_timeout": 60}}


def stop(worker):
    worker.terminate()
    assert worker.wait(15) == 0


def failures(deployment, disk="a"):
    return "\n".join(it.text for it in check(load_config(deployment.folder / f"{disk}.toml")) if it.level == "fail")


def unready(worker):
    try:
        worker.page("/readyz")
    except HTTPError as error:
        return error.read().decode()
    return ""


def fresh(values, partition=0, key=b"pump"):
    """Noida's retention would delete records with old timestamps."""
    log = records(values, key)
    for record in log:
        record.partition, record.timestamp = partition, int(time.time() * 1000)
    return log


@pytest.fixture
def noida(tmp_path):
    """Unlike Tansu, it adds partitions, describes a group's members, and keeps a commit's metadata."""
    with (
        Broker(tmp_path / "broker") as broker,
        Proxy(broker.address) as proxy,
        Deployment(broker.address, tmp_path, batched=True, static=True, through=proxy.address) as deployment,
    ):
        deployment.proxy = proxy
        yield deployment


def test_a_static_member_that_restarts_finds_new_streams_and_partitions(noida):
    stop(noida.start(**PATIENT))
    worker = noida.start(kinds=["sensor", "curve"], ready=False, checkpoint_seconds=3, **PATIENT)
    wait_for(lambda: "curve has no owner" in unready(worker))
    noida.produce(fresh([{"values": [1, 2]}] * 3), "curve")
    noida.catch_up()
    assert (noida.proxy.resumed, noida.saved_rows("curve")) == (1, {b"pump": 3})
    wait_for(lambda: worker.metric("unowned_partitions") == 0 and not unready(worker))
    stop(worker)

    stop(noida.start(**PATIENT))  # it is handed partitions of a stream that it no longer has
    Topics(noida.brokers).grow(noida.topic("sensor"), PARTITIONS + 1)
    assert f"has no owner for partition {PARTITIONS}" in failures(noida)
    noida.produce(fresh([1, 2, 3], PARTITIONS), producer=noida.new_producer())
    noida.start(**PATIENT)
    noida.catch_up()
    assert (noida.proxy.resumed, noida.saved_rows()) == (3, {b"pump": 3})


def test_checkpoints_go_on_with_the_controller_and_then_the_coordinator_dead(proxy, proxied):
    traffic, worker = Traffic(proxied), proxied.start()
    for node in (2, 0):
        proxy.mend()
        with traffic.live(100):
            time.sleep(0.5)
            proxy.kill(node)
            time.sleep(1)
        proxied.catch_up()
        wait_for(lambda: worker.metric("lag_records") == 0)
    stop(worker)
    proxied.start("empty")  # the first address that it is given is dead
    traffic.assert_exact()


def test_a_frozen_broker_holds_up_only_its_own_partitions(proxy, proxied):
    traffic, topic = Traffic(proxied), proxied.topic("sensor")
    worker = proxied.start(state="stuck_seconds = 10")
    traffic.send(10)
    proxied.catch_up()
    proxy.frozen.add(2)
    for _ in range(3):
        traffic.send(5)
        healthy = {tp: end for tp, end in proxied.ends.items() if tp != (topic, 2)}
        wait_for(lambda healthy=healthy: proxied.committed(healthy) == healthy, 15)
    wait_for(lambda: math.isnan(worker.metric("lag_records")))
    assert proxied.committed([(topic, 2)])[topic, 2] < proxied.ends[topic, 2]

    proxy.fenced.add(2)  # well before any request to it times out
    traffic.send(350)
    wait_for(lambda: proxied.committed(proxied.ends) == proxied.ends, 25)
    proxy.mend()
    traffic.send(20)
    traffic.assert_exact()
    assert worker.poll() is None


def test_a_client_that_is_closed_while_it_connects_leaves_no_connection(proxy, proxied):
    async def ask():
        proxy.frozen.add(2)
        async with ClusterView(KafkaConfig(brokers=proxy.address.split(",")[0]), [topic], seconds=2) as view:
            await view.refresh()
            assert await view.ends([(topic, 2)]) == {}
            assert proxy.connections[2]
        proxy.mend()
        await asyncio.to_thread(wait_for, lambda: not proxy.connections[2], 10)

    topic = proxied.topic("sensor")
    asyncio.run(ask())


def test_a_coordinator_that_is_loading_is_not_taken_for_no_committed_offset(proxy, proxied):
    traffic, worker = Traffic(proxied), proxied.start()
    traffic.send(10)
    proxied.catch_up()
    stop(worker)
    traffic.send(10)
    proxy.loading_until = math.inf
    worker = proxied.start(start_from="latest", ready=False)
    wait_for(lambda: worker.metric("partitions", state="recovering") + worker.metric("partitions", state="active"))
    proxy.loading_until = time.monotonic() + 1
    proxied.catch_up()
    assert set(proxied.saved_rows().values()) == {20}
    assert worker.metric("records_total") == 10 * 12


def test_an_empty_control_batch_is_passed_over(proxy, proxied):
    for record in fresh([1, b"marker", 2, b"marker"], 1):
        proxied.produce([record])
    proxy.emptied[proxied.topic("sensor"), 1] = {1, 3}
    worker = proxied.start()
    proxied.catch_up()
    assert (proxied.saved_rows(), worker.metric("dead_letters_total")) == ({b"pump": 2}, 0)


def assert_refused(trial):
    assert trial.wait(60) == 2
    assert "kafka.group: workers of group" in trial.log().splitlines()[-1]
    assert "took up" not in trial.log()


def test_the_leader_refuses_a_second_deployment(proxied):
    with Traffic(proxied).live() as traffic:
        proxied.start()
        assert_refused(proxied.start("b", alarms="trial", ready=False))
    traffic.assert_exact()


def test_a_second_deployment_does_not_take_a_static_members_place(noida):
    noida.start()
    assert_refused(noida.start("b", alarms="trial", ready=False))
    assert "kafka.group" in failures(noida, "b")
    assert (noida.proxy.resumed, failures(noida)) == (0, "")


def test_a_rolling_change_of_settings_and_of_the_alarm_topic_is_allowed(proxied):
    first = proxied.start()
    previous = f'previous_alarm_topic = "{proxied.topic("alarms")}"'
    second = proxied.start("b", kinds=["sensor", "curve"], more="arl = 1e7", alarms="new", kafka=previous)
    shared = {"state": "active", "stream": proxied.topic("sensor")}
    wait_for(lambda: first.metric("partitions", **shared) == second.metric("partitions", **shared) == 2)
    proxied.produce(records([{"values": [1, 2]}]), "curve")
    proxied.catch_up()


REPARTITIONED = 'key = "field:id"\nsilence_seconds = 2'


def test_no_key_is_silent_while_its_records_wait_to_be_routed(proxy, proxied):
    def send():
        proxied.produce(fresh([{"id": "pump", "flow": 1}], 2, None))

    worker = proxied.start(more=REPARTITIONED, faust={"topic_partitions": 1})
    send()
    wait_for(lambda: worker.metric("repartitioned_records_total") == 1)
    proxy.frozen.add(2)
    for _ in range(8):
        send()
        time.sleep(1)
    assert worker.metric("silences_total") == 0
    proxy.mend()
    wait_for(lambda: worker.metric("silences_total"))
    assert [notice["last"]["index"] for notice in wait_for(proxied.notices)] == [8]


def test_switching_repartition_back_and_forth_revives_no_stale_key(noida):
    for repartition in (False, True, False, True):
        worker = noida.start(more=f"repartition = {str(repartition).lower()}", **PATIENT)
        wait_for(lambda worker=worker: worker.metric("lag_records") == 0)
        assert worker.metric("keys") == 0
        noida.produce(fresh([1, 2, 3]))
        wait_for(lambda switch=repartition: noida.saved_rows(repartitioned=switch) == {b"pump": 3})
        noida.catch_up()
        stop(worker)


def test_a_topics_id_is_spelt_as_saved_states_have_it(deployment):
    async def ask():
        async with ClusterView(KafkaConfig(brokers=deployment.brokers), [topic]) as view:
            return (await view.topics([topic]))[topic].id

    topic, admin = deployment.topic("sensor"), connect(deployment.brokers)
    assert asyncio.run(ask()) == str(admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id)
