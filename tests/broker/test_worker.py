import time
from itertools import takewhile

from streams.config import load_config
from streams.worker.parts import is_head
from streams.worker.resets import request_reset
from tests.broker.cluster import PARTITIONS, Deployment, wait_for
from tests.broker.traffic import Traffic
from tests.support import noise, readings, records, stepped


def test_sigterm_saves_everything(deployment):
    traffic, worker = Traffic(deployment), deployment.start(checkpoint_seconds=1000)
    traffic.send(350)
    wait_for(lambda: worker.metric("records_total") == len(traffic.good) + len(traffic.bad))
    assert worker.log().count("dead-letter topic") == 1 < worker.metric("dead_letters_total")
    worker.terminate()
    assert worker.wait(15) == 0
    traffic.assert_exact()


def test_a_bad_record_goes_whole_to_the_dead_letter_topic(deployment):
    log = records([{"flow": 1}, b"\xff\x00", None, {"flow": 2}])
    log[1].headers = [("trace", b"abc"), ("empty", None)]
    for record in log:
        record.timestamp = int(time.time() * 1000)
    deployment.start()
    deployment.produce(log)
    deployment.catch_up()
    (letter,) = deployment.read(deployment.topic("dead"))
    ((topic, partition),) = deployment.ends
    headers = dict(letter.headers())
    assert (letter.key(), letter.value(), letter.headers()[:2]) == (b"pump", b"\xff\x00", log[1].headers)
    origin = [headers[f"shiftwatch.{name}"].decode() for name in ("topic", "partition", "offset")]
    assert origin == [topic, str(partition), "1"]
    assert headers["shiftwatch.reason"].startswith(b"not JSON")
    assert deployment.saved_rows() == {b"pump": 2}


def test_starting_from_latest_skips_the_past_only_once(deployment):
    traffic = Traffic(deployment)
    traffic.send(10)
    worker = deployment.start(start_from="latest", checkpoint_seconds=1000)
    every = [(deployment.topic("sensor"), partition) for partition in range(PARTITIONS)]
    wait_for(lambda: min(deployment.committed(every).values()) >= 0)
    worker.terminate()
    worker.wait(15)
    traffic.send(20)
    deployment.start(start_from="latest")
    deployment.catch_up()
    assert set(deployment.saved_rows().values()) == {20}


def test_a_state_larger_than_a_kafka_message_survives_a_crash_between_its_parts(deployment):
    curves = noise(70, 4000)
    curves[55:] += 3
    log = records([{"values": curve} for curve in curves.tolist()])  # unrounded, or the state would compress
    worker = deployment.start(kinds=["curve"], more="arl = 1e5", faulty=True)
    deployment.produce(log[:40], "curve")
    deployment.catch_up()
    worker.order("amid-changelog", "kill")
    deployment.produce(log[40:], "curve")
    worker.wait(30)
    own = [entry for entry in deployment.changelog("curve") if entry.key().endswith(b"pump")]
    headless = takewhile(lambda entry: not is_head(entry.key()), reversed(own))
    assert sum(len(entry.value() or b"") for entry in headless) > 1_000_000
    worker = deployment.start("b", kinds=["curve"], more="arl = 1e5")
    deployment.catch_up()
    assert "damaged" not in worker.log()
    assert [alarm["onset"]["index"] for alarm in deployment.alarms()] == [55]
    assert deployment.saved_rows("curve") == {b"pump": 70}


def test_a_cache_far_too_small_changes_no_alarm(deployment):
    traffic, worker = Traffic(deployment), deployment.start(state="cache_megabytes = 0.04")
    for _ in range(10):
        traffic.send(35)
        wait_for(lambda: worker.metric("records_total") == len(traffic.good) + len(traffic.bad))
    traffic.assert_exact()
    assert worker.metric("cache_bytes") <= 40_000
    assert worker.metric("keys") == 12


def test_keys_are_capped_reported_silent_and_expired(deployment):
    worker = deployment.start(more="max_keys = 2\nsilence_seconds = 1\nexpire_seconds = 4")
    first, second, third = (records([1, 2, 3], key) for key in (b"first", b"second", b"third"))
    for record in first + second + third:
        record.partition = 0
    deployment.produce(first + second + third)
    deployment.catch_up()
    assert [letter.key() for letter in deployment.read(deployment.topic("dead"))] == [b"third"] * 3
    assert worker.metric("refused_records_total") == 3
    assert "holds max_keys (2)" in worker.log()

    wait_for(lambda: worker.metric("expired_keys_total") == 2 and not deployment.saved_rows())
    notices = deployment.read(deployment.topic("alarms"))
    assert sorted(notice.key() for notice in notices) == [b"first", b"first", b"second", b"second"]
    told = {(it["type"], it.get("reason") or it["last"]["index"]) for it in deployment.notices()}
    assert told == {("silence", 2), ("closed", "expired")}

    deployment.produce(third)
    deployment.catch_up()
    assert deployment.saved_rows() == {b"third": 3}


def test_a_reset_waits_for_its_place_and_is_carried_out_once(deployment):
    log = records(readings(stepped(600, 2, 200, size=20) + stepped(600, 2, 500, size=20, column=1, seed=1)))
    worker = deployment.start()
    worker.terminate()
    worker.wait(15)
    deployment.produce(log[:200])
    config = load_config(deployment.folder / "a.toml")
    request_reset(config, config.streams[0], b"pump", [partition for _, partition in deployment.ends])
    for disk, part in (("a", log[200:490]), ("b", log[490:])):
        deployment.produce(part)
        worker = deployment.start(disk)
        deployment.catch_up()
        assert worker.metric("resets_total") == (disk == "a")
        worker.terminate()
        worker.wait(15)
    assert [alarm["onset"]["index"] for alarm in deployment.alarms()] == [500]


def test_a_thousand_keys_are_committed_promptly_and_a_split_one_is_reported(deployment):
    worker, log = deployment.start(), [record for key in range(1000) for record in records([1.5], b"%d" % key)]
    split = records([1, 2], b"wanderer")
    split[0].partition, split[1].partition = 0, 1
    deployment.produce(log + split, producer=deployment.new_producer(**{"batch.num.messages": 1000}))
    deployment.catch_up()
    wait_for(lambda: worker.metric("split_keys") == 1 and worker.metric("keys", state="warming") == 1002)
    wait_for(lambda: worker.metric("lag_records") == worker.metric("uncommitted_records") == 0)
    assert worker.log().count("key b'wanderer'") == 1


def test_a_large_fleet_writes_less_to_its_changelog_than_it_reads_and_survives_a_crash(brokers, tmp_path):
    with Deployment(brokers, tmp_path, batched=True, retention={"retention.ms": "-1"}) as deployment:
        traffic, worker = Traffic(deployment, keys=100), deployment.start(state="keys_per_checkpoint = 50")
        traffic.send(20)
        wait_for(lambda: worker.metric("records_total"))
        with traffic.live(50):
            wait_for(lambda: worker.metric("records_total") > 100 * 140)  # a key that changes is saved out of turn
            written = worker.metric("changelog_bytes_total")
            assert 0 < written < sum(len(key + value) for key, value in traffic.good)
            worker.kill()
        deployment.start("empty")
        traffic.assert_exact()
