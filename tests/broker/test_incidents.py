"""`incidents`, `mute` and `accept`, and storms, on real workers that are killed."""

import pytest

from tests.broker.cluster import wait_for
from tests.support import json_lines, noise, readings, records, run_command, shiftwatch

LIMIT = "labels = ['site']\n[[streams.rules]]\nfields = ['pressure']\nabove = 50"


def send(deployment, keys, rows, level, start):
    values = [row | {"site": "north"} for row in readings(noise(rows, 2, seed=start) + level)]
    log = [record for key in keys for record in records(values, key.encode(), start)]
    deployment.produce(sorted(log, key=lambda record: record.offset))


def listed(deployment):
    return json_lines(run_command("incidents", deployment.config, "--json"))


def test_mute_and_accept_hold_across_crashes(deployment):
    worker, keys = deployment.start(faulty=True), ["kept", "serviced-1", "serviced-2"]
    send(deployment, keys, 200, 0, 0)
    run_command("mute", deployment.config, "--key", "serviced-*", "--for", "1h")
    worker.order("changelog", "kill")
    send(deployment, keys, 100, 9, 200)
    worker.wait(60)

    worker = deployment.start("b", faulty=True)
    deployment.catch_up()
    told = {(alarm["key"], alarm.get("suppressed")) for alarm in deployment.alarms()}
    assert told == {("kept", None), ("serviced-1", "mute"), ("serviced-2", "mute")}
    assert [incident["key"] for incident in listed(deployment)] == ["kept"]

    worker.kill()
    run_command("accept", deployment.config, "--key", "kept")
    run_command("accept", deployment.config, "--key", "serviced-1")
    run_command("mute", deployment.config, "--key", "serviced-*", "--for", "0")
    send(deployment, keys, 100, 9, 300)
    deployment.start("c")
    deployment.catch_up()
    (incident,) = listed(deployment)
    assert (incident["key"], incident["since"]) == ("serviced-2", "2023-11-14T22:18:20Z")
    assert [(it["key"], it["reason"]) for it in deployment.notices() if it["type"] == "closed"] == [
        ("kept", "accepted")
    ]
    assert len({alarm["incident"] for alarm in deployment.alarms()}) == 4


def test_a_mute_runs_out(deployment):
    deployment.start(more=LIMIT)
    run_command("mute", deployment.config, "--key", "pump", "--for", "6s")
    send(deployment, ["pump"], 1, 99, 0)
    starts = iter(range(1, 10_000))
    wait_for(lambda: send(deployment, ["pump"], 1, 99, next(starts)) or listed(deployment))
    assert [alarm.get("suppressed") for alarm in deployment.alarms()] == ["mute", None]


def test_a_storm_spans_workers_and_outlives_the_one_that_found_it(deployment):
    def storms():
        return [notice for notice in deployment.notices() if notice["type"] == "storm"]

    keys = [f"pump-{number}" for number in range(100)]
    workers = [deployment.start(disk, more=LIMIT, checkpoint_seconds=5, ready=False) for disk in "ab"]
    wait_for(lambda: all(worker.metric("partitions", state="active") == 2 for worker in workers))
    send(deployment, keys, 1, 99, 0)
    wait_for(storms)
    for worker in workers:
        worker.kill()
    deployment.start("c", more=LIMIT)
    wait_for(lambda: storms()[-1]["count"] == 100)
    assert storms()[-1]["summary"] == "100 keys with site=north changed together: pressure rose"
    assert [incident["storm"] for incident in listed(deployment)] == [storms()[0]["id"]] * 100
    assert run_command("incidents", deployment.config).count("storm, 100 open") == 1

    send(deployment, keys[1:], 10, 0, 1)
    wait_for(lambda: "ends" in storms()[-1])
    assert len(storms()) <= 6
    assert [(incident["key"], "storm" in incident) for incident in listed(deployment)] == [("pump-0", False)]


@pytest.mark.parametrize("lasting", ["2", "-1h", "soon", "9999d"])
def test_a_mute_needs_a_time_with_its_unit(lasting):
    done = shiftwatch("mute", "none.toml", "--key", "a", "--for", lasting, check=False)
    assert (done.returncode, "such as 45s" in done.stderr) == (2, True)
