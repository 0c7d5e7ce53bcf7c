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
from streams.alarms.storm import Storm
from streams.config import Config, KafkaConfig, StateConfig, StreamConfig, WebConfig
from streams.demo.devices import fleet, simulate
from streams.kafka.follower import follow
from streams.kafka.topics import Topics
from streams.worker.run import run_worker

# The meters send a day's curve ten times a second, so they need a longer run between false alarms than is usual.
_ARL = 1_000_000
FALSE_ALARM = "this is a false alarm"


def demo_streams() -> list[StreamConfig]:
    kinds = {device.topic: device.kind for device in fleet()}
    return [StreamConfig(topic=topic, kind=kind, arl=_ARL, labels=("site",)) for topic, kind in kinds.items()]


class Explainer:
    """Says what was planted before each alarm."""

    def __init__(self) -> None:
        self.devices = {device.key: device for device in fleet()}
        self._explained: dict[str, tuple[int, str] | None] = {}

    def explain(self, alarm: Alarm) -> str:
        planted, earlier = self.devices[alarm.key].planted(alarm.detected.index), self._explained.get(alarm.key)
        self._explained[alarm.key] = planted
        if planted and planted != earlier:
            return f"{planted[1]}, at row {planted[0]}"
        if alarm.incident != alarm.id:
            return "nothing new: this is more of its open incident"
        return f"nothing{' since its last alarm' if planted else ''}: {FALSE_ALARM}"


def run_demo(
    done: Callable[[], bool], show: Callable[[Alarm | Storm, str], None], listening: Callable[[str], None]
) -> None:
    """`show` is given each alarm or storm, and what was planted before it. `listening` gets the dashboard's address."""
    cluster = Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("librdkafka")})
    broker = next(iter(cluster.list_topics(timeout=10).brokers.values()))
    kafka, stop = KafkaConfig(brokers=f"{broker.host}:{broker.port}"), threading.Event()
    for stream in (streams := demo_streams()):
        Topics(kafka).ensure(stream.topic)

    def watch() -> None:
        explainer = Explainer()
        for message in follow(kafka.brokers, kafka.alarm_topic, stop.is_set):
            notice = msgspec.json.decode(message.value() or b"")
            if notice["type"] == "storm":
                show(msgspec.convert(notice, Storm), "the same fault in every pump of site north, for 20 s")
            elif notice["type"] == "change":
                show(alarm := msgspec.convert(notice, Alarm), explainer.explain(alarm))

    with tempfile.TemporaryDirectory(prefix="shiftwatch-demo-") as folder, ThreadPoolExecutor() as pool:
        # Built without reading the environment, which might name a real cluster.
        config = Config.model_construct(
            kafka=kafka,
            state=StateConfig(dir=Path(folder), checkpoint_seconds=10),
            web=WebConfig(),
            streams=streams,
        )
        helpers = [pool.submit(simulate, kafka.brokers, stop.is_set), pool.submit(watch)]
        try:
            run_worker(config, lambda: done() or any(helper.done() for helper in helpers), listening)
        finally:
            stop.set()
        for helper in helpers:
            helper.result()
