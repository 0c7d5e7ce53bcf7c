"""`check` and `init`."""

import tomllib

import pytest

from streams.config import Config
from streams.kafka.clients import connect
from streams.kafka.topics import Topics
from streams.operating.check import check
from tests.support import noise, readings, records, shiftwatch

READINGS = readings(noise(60, 2))


@pytest.fixture
def findings(deployment):
    def run(level, faust=None, **stream):
        kafka = {"brokers": deployment.brokers, "group": deployment.group, "alarm_topic": deployment.topic("alarms")}
        config = Config(kafka=kafka, faust=faust or {}, streams=[{"topic": deployment.topic("sensor")} | stream])
        return "\n".join(finding.text for finding in check(config) if finding.level == level)

    return run


def test_check_shows_keys_and_fields_and_makes_no_topic(deployment, findings):
    deployment.produce(records([reading | {"site": "north"} for reading in READINGS]))
    shown = findings("ok")
    for line in (
        "has 4 partitions",
        "60 records give 60 rows",
        "1 key: pump",
        ": watching pressure, flow",
        "not watching site",
    ):
        assert line in shown
    assert "period folds one series" in findings("fail", period="1d")
    assert findings("fail", period="1d", fields="flow") == ""
    assert findings("warn") == findings("fail") == ""
    rules = [{"fields": "flo*"}, {"fields": "presure"}]
    assert [
        line.partition(": ")[2] for line in findings("warn", rules=rules, labels=["site", "town"]).splitlines()
    ] == [
        "rule 2 names no watched field (presure), so it lets nothing page",
        "no record has the label town",
    ]
    made = [name for name in connect(deployment.brokers).list_topics(timeout=10).topics if deployment.group in name]
    assert made == [deployment.topic("sensor")]


def test_check_warns_of_split_devices_counters_and_dead_letters(deployment, findings):
    for number in range(50):
        deployment.producer.produce(deployment.topic("sensor"), b'{"n": %d}' % number, b"pump", partition=number // 25)
    deployment.produce([*records([b"?"]), *records([{"n": 1}], key=None)])
    warnings = findings("warn")
    for line in (
        "1 of 52 records would be dead letters: not JSON",
        "between detectors: pump;",
        "in ignore: n",
        "no key",
    ):
        assert line in warnings
    assert "between detectors" not in findings("warn", repartition=True)
    assert "would be dead letters" in findings("fail", kind="curve")


def test_check_names_what_is_wrong_with_the_topics(deployment, findings):
    assert f"did you mean {deployment.topic('sensor')}?" in findings("fail", topic=deployment.topic("sensors"))
    Topics(deployment.brokers).ensure(f"{deployment.group}-{deployment.topic('sensor')}-changelog", 2)
    Topics(deployment.brokers).ensure(deployment.topic("alarms"), 1, {"cleanup.policy": "compact"})
    failures = findings("fail", {"topic_allow_declare": False})
    for line in (
        "has 2 partitions, and needs the 4",
        "it needs compact",
        "alarms is compacted",
        "make it with 1 partition",
    ):
        assert line in failures


def test_init_writes_a_config_that_check_passes(deployment, tmp_path):
    nested = [{"meta": {"device": f"p{n % 3}", "seq": n}, 'a "b"': it} for n, it in enumerate(READINGS)]
    deployment.produce(records(nested, key=None))
    init = [
        "init",
        config := tmp_path / "c.toml",
        "--brokers",
        deployment.brokers,
        "--topic",
        deployment.topic("sensor"),
    ]
    assert "3 keys: p0, p1, p2" in shiftwatch(*init).stdout
    (stream,) = tomllib.loads(config.read_text())["streams"]
    assert (stream["key"], stream["ignore"]) == ("field:meta.device", ["meta.seq"])
    assert 'watching a "b".pressure, a "b".flow' in shiftwatch("check", config).stdout
    assert shiftwatch(*init, check=False).returncode == 2
    config.write_text(config.read_text().replace("meta.device", "meta.devise"))
    done = shiftwatch("check", config, check=False)
    assert done.returncode == 1
    assert "nothing in field 'meta.devise'" in done.stderr
