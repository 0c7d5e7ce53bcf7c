import uuid

import pytest
from confluent_kafka import Producer

from streams.config import KafkaConfig
from streams.kafka import tail
from streams.kafka.topics import Topics
from tests.broker.cluster import Broker, wait_for


@pytest.fixture
def noida(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker.address


def test_a_tail_starts_near_the_end_and_follows_a_new_partition(noida, monkeypatch):
    monkeypatch.setattr(tail, "_LOOK_FOR_PARTITIONS_SECONDS", 0.2)
    topics, producer, topic, seen = Topics(noida), Producer({"bootstrap.servers": noida}), uuid.uuid4().hex, set()
    topics.ensure(topic, 1)
    for number in range(10):
        producer.produce(topic, b"%d" % number)
    assert producer.flush(10) == 0
    following = tail.Tail(KafkaConfig(brokers=noida), topic, 3, lambda message: seen.add(message.value()), "a test")
    following.start()
    try:
        assert following.caught_up.wait(20)
        assert seen == {b"7", b"8", b"9"}
        topics.grow(topic, 2)
        producer = Producer({"bootstrap.servers": noida})
        producer.produce(topic, b"new", partition=1)
        assert producer.flush(10) == 0
        wait_for(lambda: b"new" in seen, 20)
    finally:
        following.close()


def test_a_tail_says_why_it_cannot_read_and_tries_again(noida, monkeypatch):
    monkeypatch.setattr(tail, "_RETRY_SECONDS", 0.2)
    following = tail.Tail(KafkaConfig(brokers=noida), "absent", 3, print, "a test")
    following.start()
    try:
        assert "cannot use topic absent" in wait_for(lambda: following.problem, 20)
        Topics(noida).ensure("absent", 1)
        assert following.caught_up.wait(20)
        assert following.problem is None
    finally:
        following.close()
