"""The fleet benchmark's broker, devices and consumers."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from streams.kafka.topics import Topics
from tests.broker.cluster import Broker, Worker, free_port, process, wait_for
from tests.support import ROOT, SHIFTWATCH

TOPIC, PARTITIONS, QUIX = "pumps", 4, "quixstreams==3.28.1"
FIELDS = ("pressure", "flow", "temperature", "current", "voltage", "rpm", "vibration", "torque")
_POOL, _TIME_BYTES = 50_000, len('{"time": "2026-01-01T00:00:00.000000Z", ')


def members(kind, random, shift=0):
    """A record's JSON, but for its time. Audio is a second of frames, and a curve is a day of half hours."""
    values = random.normal(50 + shift, 1, {"sensor": 8, "audio": (50, 13), "curve": 48}[kind]).round(3).tolist()
    named = {"audio": {"hop_seconds": 0.02, "features": values}, "curve": {"values": values}}
    return json.dumps(named.get(kind) or dict(zip(FIELDS, values, strict=True))).encode()[1:]


class Rig(ExitStack):
    """A broker of its own, with one topic whose keys take turns."""

    def __init__(self, keys, kind="sensor"):
        super().__init__()
        self.keys, self.kind, self.sent, self._random = keys, kind, 0, np.random.default_rng(0)
        self._keys = [b"pump-%d" % number for number in range(keys)]
        size = _POOL if kind != "audio" else _POOL // 10
        self._pool = [members(kind, self._random, shift) for shift in (0, 6) for _ in range(size)]
        self.record_bytes = (
            np.mean([len(key) for key in self._keys]) + np.mean(list(map(len, self._pool))) + _TIME_BYTES
        )
        self.changed = np.zeros(keys, int)  # 1 for a key that has stepped

    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shiftwatch-fleet-")))
        self.brokers = self.enter_context(Broker()).address
        for topic in (TOPIC, "faust-rows-changelog"):
            Topics(self.brokers).ensure(topic, PARTITIONS, {"retention.ms": "-1", "retention.bytes": "-1"})
        self._producer = Producer({"bootstrap.servers": self.brokers, "linger.ms": 5, "max.in.flight": 1})
        self.callback(self._producer.close)
        return self

    def send(self, count):
        produce, keys, pool, half = self._producer.produce, self._keys, self._pool, len(self._pool) // 2
        for start in range(0, count, 20_000):
            head = b'{"time": "%s' % datetime.now(UTC).isoformat(timespec="milliseconds")[:23].encode()
            turns = np.arange(self.sent, self.sent + min(20_000, count - start)) % len(keys)
            picks = self._random.integers(0, half, len(turns)) + half * self.changed[turns]
            for turn, pick in zip(turns.tolist(), picks.tolist(), strict=True):
                produce(TOPIC, b'%s%03dZ", %s' % (head, turn % 1000, pool[pick]), keys[turn])
            self.sent += len(turns)
            self._producer.poll(0)
            if len(self._producer) > 50_000:
                self._producer.flush()

    def backlog(self, count):
        self.send(count)
        self._producer.flush()

    def live(self, rate, seconds, meanwhile=lambda elapsed: None, burst_seconds=0.005):
        began, first = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(int(elapsed * rate) + first - self.sent)
            meanwhile(elapsed)
            time.sleep(burst_seconds)
        self._producer.flush()

    def shiftwatch(self, disk="state", more=""):
        """With the default settings, but for a run length at which false alarms do not count in the timing."""
        port, config = free_port(), self.folder / "fleet.toml"
        config.write_text(f"""
            kafka.brokers = "{self.brokers}"
            state.dir = "{self.folder / disk}"
            {more}
            web.bind = "127.0.0.1:{port}"
            streams = [{{topic = "{TOPIC}", kind = "{self.kind}", arl = 1e9}}]
        """)
        worker = self.enter_context(Worker([SHIFTWATCH, "run", config], port, self.folder / f"{port}.log"))
        worker.progress = lambda: worker.metrics("records_total", "process_cpu_seconds_total")
        return worker

    def peer(self, name):
        folder, python = self.folder / name, quix_python() if name == "quix" else sys.executable
        folder.mkdir()
        command = [python, Path(__file__).with_name("fleet_peers.py"), name, self.brokers, TOPIC, folder]
        peer = self.enter_context(process(command, cwd=folder, stdout=subprocess.DEVNULL))
        peer.progress = lambda: [float(word) for word in (folder / "progress").read_text().split()]
        return peer


def quix_python():
    folder = ROOT / ".venv" / "quix"
    if not (folder / QUIX).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", QUIX], check=True)
        (folder / QUIX).touch()
    return folder / "bin" / "python"


def reach(consumer, records):
    """Waits until it has read so many, and returns how many it then had read, and its CPU seconds."""

    def reached():
        assert consumer.poll() is None, "the consumer has ended"
        time.sleep(0.15)
        return progress if (progress := consumer.progress())[0] >= records else None

    return wait_for(reached, 3600)


def microseconds(before, after):
    return (after[1] - before[1]) / (after[0] - before[0]) * 1e6
