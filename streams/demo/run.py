"""The whole product in one process: an embedded broker, simulated devices, a worker and a reader of alarms."""

import logging
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from confluent_kafka import Producer

from streams.alarms.alarm import Alarm
from streams.config import Config, KafkaConfig, StateConfig, StreamConfig, WebConfig
from streams.demo.devices import TOPICS, fleet, simulate
from streams.kafka.follower import follow
from streams.kafka.topics import Topics
from streams.worker.run import run_worker

# The meters send a day's curve ten times a second, so they need a longer run between false alarms than is usual.
_ARL = 1_000_000


def run_demo(done: Callable[[], bool], show: Callable[[Alarm, str], None], listening: Callable[[str], None]) -> None:
    """`show` is given each alarm, and what was planted before it. `listening` is given the dashboard's address."""
    cluster = Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("librdkafka")})
    broker = next(iter(cluster.list_topics(timeout=10).brokers.values()))
    kafka, stop = KafkaConfig(brokers=f"{broker.host}:{broker.port}"), threading.Event()
    for topic in TOPICS.values():
        Topics(kafka).ensure(topic)
    devices = {device.key: device for device in fleet()}

    def watch() -> None:
        explained: dict[str, tuple[int, str] | None] = {}
        for message in follow(kafka.brokers, kafka.alarm_topic, stop.is_set):
            alarm = msgspec.json.decode(message.value() or b"", type=Alarm)
            planted = devices[alarm.key].planted(alarm.detected.index)
            if planted and planted != explained.get(alarm.key):
                show(alarm, f"{planted[1]}, at row {planted[0]}")
            else:
                show(alarm, f"nothing{' since its last alarm' if planted else ''}: this is a false alarm")
            explained[alarm.key] = planted

    with tempfile.TemporaryDirectory(prefix="shiftwatch-demo-") as folder, ThreadPoolExecutor() as pool:
        # Built without reading the environment, which might name a real cluster.
        config = Config.model_construct(
            kafka=kafka,
            state=StateConfig(dir=Path(folder), checkpoint_seconds=10),
            web=WebConfig(),
            streams=[StreamConfig(topic=topic, kind=kind, arl=_ARL) for kind, topic in TOPICS.items()],
        )
        helpers = [pool.submit(simulate, kafka.brokers, stop.is_set), pool.submit(watch)]
        try:
            run_worker(config, lambda: done() or any(helper.done() for helper in helpers), listening)
        finally:
            stop.set()
        for helper in helpers:
            helper.result()
