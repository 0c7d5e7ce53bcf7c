"""Starting on a cluster that has access control, policies for topics, and auto-creation."""

import pytest

from streams.config import Config
from streams.errors import ClusterError
from streams.kafka.topics import Topics
from streams.operating.check import check
from streams.worker.topics import needed_topics, open_topics, prepare_topics
from tests.broker.cluster import wait_for
from tests.broker.traffic import Traffic
from tests.support import noise, records

# The settings that each service takes for a new topic, with their ranges.
SERVICES = {
    "Confluent Cloud": {
        "max.message.bytes": range(8 * 2**20 + 1),
        "segment.bytes": range(50 * 2**20, 2**30 + 1),
        "segment.ms": range(4 * 3_600_000, 2**63),
        "min.compaction.lag.ms": range(2**63),
        "retention.ms": range(2**63),
    },
    "MSK Serverless": {"max.message.bytes": range(8 * 2**20 + 1), "retention.ms": range(2**63)},
    "compaction alone": {},
}


@pytest.fixture
def config(proxy, proxied):
    def make(topic="sensor", **faust):
        kafka = {"brokers": proxy.address, "group": proxied.group}
        kafka |= {"alarm_topic": proxied.topic("alarms"), "dead_letter_topic": proxied.topic("dead")}
        return Config(kafka=kafka, faust=faust, streams=[{"topic": proxied.topic(topic)}])

    return make


def failures(config):
    return "\n".join(finding.text for finding in check(config) if finding.level == "fail")


def made(deployment):
    return {name for name in Topics(deployment.brokers).names() if deployment.group in name}


def resources(deployment):
    source = deployment.topic("sensor")
    return {
        "source": ("topic", source),
        "alarms": ("topic", deployment.topic("alarms")),
        "dead letters": ("topic", deployment.topic("dead")),
        "changelog": ("topic", f"{deployment.group}-{source}-changelog"),
        "group": ("group", deployment.group),
    }


def test_check_names_each_missing_right_and_changes_nothing(proxy, proxied, config):
    def assert_named(right, resource):
        kind, name = resources(proxied)[resource]
        proxy.denied = {(right, name)}
        assert f"lacks the right {right} on {kind} {name}" in failures(config())

    assert failures(config()) == ""
    assert_named("Create", "changelog")
    assert made(proxied) == {proxied.topic("sensor")}
    proxy.denied = set()
    prepare_topics(config(), open_topics(config()))
    for resource in ("source", "changelog", "group"):
        assert_named("Read", resource)
    for resource in ("alarms", "dead letters", "changelog"):
        assert_named("Write", resource)
    proxy.denied = {(right, proxied.topic("sensor")) for right in ("Read", "Describe")}
    assert failures(config()) == f"this login lacks the right Read on topic {proxied.topic('sensor')}"


@pytest.mark.parametrize(
    ("right", "resource"),
    [("Describe", "source"), ("Read", "source"), ("Read", "group"), ("Write", "alarms"), ("Read", "changelog")],
)
def test_a_worker_ends_with_the_right_that_it_lacks(proxy, proxied, right, resource):
    Traffic(proxied).send(350)
    if resource == "changelog":  # which is read only when the disk lacks some of it
        proxied.start("b").terminate()
    kind, name = resources(proxied)[resource]
    proxy.denied = {(right, name)}
    worker = proxied.start(ready=False)
    assert worker.wait(60) == 1
    assert f"lacks the right {right} on {kind} {name}" in worker.log().splitlines()[-1]


def test_asking_about_a_topic_never_makes_it(proxy, proxied, config):
    fixed = config(topic_allow_declare=False)
    assert "topic_allow_declare is off" in failures(fixed)
    with pytest.raises(ClusterError, match="topic_allow_declare is off"):
        prepare_topics(fixed, open_topics(fixed))
    assert made(proxied) == {proxied.topic("sensor")}
    assert not proxy.auto_created


def test_a_missing_source_is_waited_for_and_never_made(proxy, proxied):
    worker = proxied.start(kinds=["curve"], ready=False, make_sources=False)
    wait_for(lambda: f"waits for topic {proxied.topic('curve')}" in worker.log())
    assert proxied.topic("curve") not in made(proxied)
    Topics(proxied.brokers).ensure(proxied.topic("curve"), 2)
    proxied.produce(records([{"values": [1, 2]}]), "curve")
    proxied.catch_up()
    worker.await_ready()
    assert not proxy.auto_created


@pytest.mark.parametrize("service", SERVICES)
def test_topics_are_made_with_what_a_service_allows(proxy, proxied, config, service):
    proxy.allows = lambda name, value: name == "cleanup.policy" or int(value) in SERVICES[service].get(name, ())
    assert failures(config()) == ""
    assert all(prepare_topics(config(), open_topics(config())).values())
    assert failures(config()) == ""  # which it would not be with a changelog that is not compacted


def test_a_cluster_without_compaction_is_refused(proxy, proxied, config):
    proxy.allows = lambda name, value: name != "cleanup.policy"
    assert "with cleanup.policy=compact: cleanup.policy is not allowed" in failures(config())
    for changelog in (needed.name for needed in needed_topics(config()) if needed.follows):
        Topics(proxied.brokers).ensure(changelog, 4, {"cleanup.policy": "delete"})
    worker = proxied.start(ready=False)
    assert worker.wait(60) == 1
    assert "it needs compact" in worker.log()


def test_messages_are_sized_to_what_the_topics_allow(proxy, proxied):
    proxy.largest_batch, curves = 40_000, noise(70, 1000)
    curves[55:] += 3
    proxied.start(kinds=["curve"], more="arl = 1e5")
    proxied.produce(records([*({"values": curve} for curve in curves.tolist()), b"x" * 50_000]), "curve")
    proxied.catch_up()
    assert sum(len(entry.value() or b"") for entry in proxied.changelog("curve")) > 10 * proxy.largest_batch
    assert proxied.saved_rows("curve") == {b"pump": 70}
    assert [alarm["onset"]["index"] for alarm in proxied.alarms()] == [55]
    (letter,) = proxied.read(proxied.topic("dead"))
    assert dict(letter.headers())["shiftwatch.truncated-from"] == b"50000"
