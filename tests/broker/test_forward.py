import json
import shutil
import time
from contextlib import contextmanager
from urllib.request import urlopen

import pytest

from streams.config import KafkaConfig
from streams.config.forward import ForwardConfig
from streams.errors import InputError
from streams.forwarding.endpoint import Endpoint
from streams.forwarding.forwarder import Forwarder
from streams.kafka.topics import Topics
from streams.records.times import parse_time
from tests.broker.cluster import free_port, process, wait_for
from tests.servers import serving
from tests.streams.forwarding.notices import alarm, closed, storm
from tests.support import SHIFTWATCH, records


class Hook:
    """Answers with the given statuses, and then with the last of them."""

    def __init__(self, *statuses):
        self.statuses, self.tried, self.taken = list(statuses), [], []

    def __call__(self, request):
        status = self.statuses.pop(0) if len(self.statuses) > 1 else self.statuses[0]
        self.tried.append(request)
        if status == 200:
            self.taken.append(json.loads(request.body))
        return status, {}, ("Location", "/elsewhere")


def publish(deployment, *ids):
    alarms = [
        {"type": "change", "id": it, "stream": "s", "key": "k", "summary": "é", "onset": {"time": "T"}} for it in ids
    ]
    published = records(alarms)
    for record, it in zip(published, ids, strict=True):
        record.headers = [("ce_id", it.encode()), ("ce_subject", b"a\r\nX: 1%20%C3%A9")]
    deployment.produce(published, "sensor")
    return alarms


def run(deployment, url, until, from_start=True, topic="sensor", **settings):
    kafka = KafkaConfig(
        brokers=deployment.brokers,
        group=deployment.group,
        alarm_topic=deployment.topic(topic),
        dead_letter_topic=deployment.topic("dead"),
    )
    deadline, endpoint = time.monotonic() + 60, Endpoint(url, ForwardConfig(**settings))
    forwarder = Forwarder(kafka, kafka.alarm_topic, endpoint, lambda: until() or time.monotonic() > deadline)
    list(forwarder.run(from_start))
    assert time.monotonic() < deadline


def notify(deployment, *notices):
    """Publishes them now, as a worker would."""
    for notice in notices:
        deployment.producer.produce(deployment.topic("sensor"), json.dumps(notice), notice["key"])
    assert deployment.producer.flush(30) == 0


def test_an_alarm_is_tried_until_it_is_taken_and_a_restart_goes_on_from_there(deployment):
    alarms = publish(deployment, "a", "b", "c")
    with serving(hook := Hook(302, 200, 403)) as url:
        run(deployment, url, lambda: len(hook.tried) >= 4)
        assert hook.taken == alarms[:1]
        hook.statuses = [200]
        run(deployment, url, lambda: len(hook.taken) >= 3)
        assert hook.taken == alarms
        assert {request.path for request in hook.tried} == {"/"}
        assert [hook.tried[-1].headers[name] for name in ("ce-id", "ce-subject")] == ["c", "a%0D%0AX:%201%20%C3%A9"]
        run(deployment, url + "/other", lambda: len(hook.taken) >= 6)
        assert hook.taken == alarms * 2


def test_latest_means_the_first_start(deployment):
    publish(deployment, "past")
    with serving(hook := Hook(200)) as url:
        run(deployment, url, iter([False, True, True]).__next__, from_start=False)
        alarms = publish(deployment, "while stopped")
        run(deployment, url, lambda: hook.taken, from_start=False)
    assert hook.taken == alarms


def test_the_command_feeds_alertmanager_and_logs_no_secret(deployment, monkeypatch, tmp_path):
    publish(deployment, "a")
    monkeypatch.setenv("SHIFTWATCH_FORWARD__AUTHORIZATION", "Bearer s3cret")
    monkeypatch.setenv("SHIFTWATCH_FORWARD__SEND_SECRETS_IN_PLAIN_TEXT", "true")
    command = [SHIFTWATCH, "alarms", "--brokers", deployment.brokers, "--topic", deployment.topic("sensor")]
    with (
        serving(hook := Hook(503, 200)) as url,
        (log := tmp_path / "log").open("w") as file,
        process([*command, "--forward", f"{url}/s3cret/api/v2/alerts"], stderr=file),
    ):
        ((alert,),) = wait_for(lambda: hook.taken)
    assert alert["labels"] == {
        "alertname": "ShiftwatchChange",
        "stream": "s",
        "key": "k",
        "id": "a",
        "severity": "warning",
    }
    assert alert["annotations"] == {"summary": "é", "onset": "T"}
    assert parse_time(alert["endsAt"]) == pytest.approx(time.time() + 3600, abs=60)
    assert hook.tried[0].headers["Authorization"] == "Bearer s3cret"
    assert "HTTP 503" in log.read_text()
    assert "s3cret" not in log.read_text()


def test_a_login_needs_https():
    with pytest.raises(InputError, match="send_secrets_in_plain_text"):
        Endpoint("http://127.0.0.1:1", ForwardConfig(authorization="Bearer x"))


def test_a_notice_that_is_refused_for_good_is_set_aside(deployment, caplog):
    alarms = publish(deployment, "a", "b", "c")
    with serving(hook := Hook(400, 413, 200)) as url:
        run(deployment, url, lambda: hook.taken)
    assert hook.taken == alarms[2:]
    letters = deployment.read(deployment.topic("dead"))
    assert [json.loads(letter.value()) for letter in letters] == alarms[:2]
    assert dict(letters[1].headers())["shiftwatch.reason"].endswith(b"refused it with HTTP 413")
    assert "notice 'a'" in caplog.text


def test_retry_after_is_honoured(deployment):
    def answer(_):
        times.append(time.monotonic())
        return (429, {}, ("Retry-After", "2")) if len(times) == 1 else (200, {})

    publish(deployment, "a")
    times = []
    with serving(answer) as url:
        run(deployment, url, lambda: len(times) == 2)
    assert times[1] - times[0] >= 2


def test_a_storm_that_comes_after_its_members_pages_once(deployment):
    def late_storm():
        if time.monotonic() > began + 4 and not sent:
            notify(deployment, storm())
            sent.append(True)
        return hook.taken and time.monotonic() > began + 12

    notify(deployment, *(alarm(f"k{number}") for number in range(100)))
    began, sent = time.monotonic(), []
    with serving(hook := Hook(200)) as url:
        run(deployment, f"{url}/services/T1/B2/x", late_storm)
    assert [post["text"].partition("\n")[0] for post in hook.taken] == ["[warning] s: many changed"]


@contextmanager
def alertmanager(folder, port):
    """Yields a function that gives the alerts which are firing."""
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        pytest.skip("Alertmanager is not installed")
    (config := folder / "alertmanager.yml").write_text("{route: {receiver: none}, receivers: [{name: none}]}")
    places = [f"--config.file={config}", f"--storage.path={folder}", f"--web.listen-address=127.0.0.1:{port}"]

    def firing():
        return json.load(urlopen(f"http://127.0.0.1:{port}/api/v2/alerts", timeout=10))

    with process([program, *places, "--cluster.listen-address="]):
        wait_for(lambda: firing() == [])
        yield firing


def test_an_incident_is_one_alert_in_alertmanager_across_restarts_of_both(deployment, tmp_path):
    def forward_until(*expected):
        def is_so():
            return sorted((it["labels"]["key"], it["labels"]["severity"]) for it in firing()) == list(expected)

        run(deployment, f"http://127.0.0.1:{port}/api/v2/alerts", is_so, hold_seconds=0)

    port, labels = free_port(), {"meta.site": "Köln", "key": "theirs", "1st": "x"}
    with alertmanager(tmp_path, port) as firing:
        notify(deployment, alarm("a", labels=labels), alarm("b", onset={"time": "2999-01-01T00:00:00Z"}))
        forward_until(("a", "warning"), ("b", "warning"))
        (alert,) = (it for it in firing() if it["labels"]["key"] == "a")
        assert alert["startsAt"].startswith("2023-11-14T22:13:20")
        assert alert["labels"].items() >= {"meta_site": "Köln", "label_key": "theirs", "label_1st": "x"}.items()
        notify(deployment, alarm("a", 1, severity="critical"), alarm("a", 2, severity="info"))
        forward_until(("a", "critical"), ("b", "warning"))
    with alertmanager(tmp_path, port) as firing:
        forward_until(("a", "critical"), ("b", "warning"))
        notify(deployment, alarm("a", 3, ends="a-0", severity="info"), closed("b"))
        forward_until()


def test_alertmanager_is_reminded_of_an_incident_that_the_topic_no_longer_has(deployment):
    deployment.start(more="[[streams.rules]]\nabove = 1")
    deployment.produce(records([5]))
    deployment.catch_up()
    Topics(deployment.brokers).ensure(deployment.topic("emptied"))
    with serving(hook := Hook(200)) as url:
        run(deployment, f"{url}/api/v2/alerts", lambda: hook.taken, topic="emptied")
    labels = hook.taken[0][0]["labels"]
    assert (labels["id"], labels["severity"]) == (deployment.alarms()[0]["id"], "critical")
