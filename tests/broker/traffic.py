"""Live devices that keep changing, and the test that nothing of theirs was lost or counted twice."""

import io
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, redirect_stderr
from fnmatch import fnmatchcase
from types import SimpleNamespace

import msgspec
import numpy as np

from streams.config import StreamConfig, load_config
from streams.pipeline.pipeline import Pipeline
from streams.records.record import Original
from streams.worker.saved_incidents import incident_tables
from tests.broker.cluster import PARTITIONS, wait_for
from tests.support import essence, run_command

_REGIME_ROWS, _BAD_EVERY = 300, 25


class Traffic:
    """Each key steps every few hundred rows, at its own time. Now and then a record is rubbish.

    `scattered` records have no Kafka key and name their device in a field.
    """

    def __init__(self, deployment, keys=12, seed=0, scattered=False):
        self._deployment, self._keys, self._scattered = deployment, keys, scattered
        self._random, self.rows = np.random.default_rng(seed), 0
        self.good, self.bad, self.sending = [], set(), threading.Lock()
        self.commands = []  # each with the number of good records before it

    def make(self, rows):
        """So many more rows of each key."""
        made = []
        for row in range(self.rows, self.rows + rows):
            values = self._random.standard_normal((self._keys, 2))
            values[:, 0] += 6 * ((row + np.arange(self._keys) * _REGIME_ROWS // 2 // self._keys) // _REGIME_ROWS % 2)
            for number, (pressure, flow) in enumerate(values.round(3).tolist()):
                key, reading = f"pump-{number}", {"time": 1_700_000_000 + row, "pressure": pressure, "flow": flow}
                self.good.append((key.encode(), json.dumps(reading).encode()))
                named = json.dumps(reading | {"id": key}).encode()
                made.append(self._record(number, *((None, named) if self._scattered else self.good[-1])))
            if not row % _BAD_EVERY:
                self.bad.add(rubbish := b"rubbish %d" % row)
                made.append(self._record(0, b"pump-0", rubbish))
        self.rows += rows
        return made

    def send(self, rows, **options):
        with self.sending:
            self._deployment.produce(self.make(rows), **options)

    def command(self, action, pattern):
        """`action` is mute, lift or accept. Nothing is sent meanwhile, so its place among the records is known."""
        deployment, lasting = self._deployment, {"mute": ["--for", "1h"], "lift": ["--for", "0"], "accept": []}
        with self.sending, redirect_stderr(io.StringIO()):
            # Tansu misreports the end of a partition whose last batch has several records.
            deployment.produce(self.make(1), producer=deployment.new_producer(**{"batch.num.messages": 1}))
            run_command(action.replace("lift", "mute"), deployment.config, "--key", pattern, *lasting[action])
            self.commands.append((len(self.good), action, pattern))

    def await_changes(self):
        """Sends whatever it takes for every key to have changed."""
        self.send(max(0, _REGIME_ROWS + 50 - self.rows))

    @contextmanager
    def live(self, rows_per_second=40):
        stop, failures = threading.Event(), []

        def keep_sending():
            try:
                while not stop.wait(4 / rows_per_second):
                    self.send(4)
            except Exception as failure:
                failures.append(failure)

        sender = threading.Thread(target=keep_sending)
        sender.start()
        try:
            yield self
        finally:
            stop.set()
            sender.join()
        assert not failures

    def expected_alarms(self):
        log = [Original(key, value, offset=offset) for offset, (key, value) in enumerate(self.good)]
        pipeline, found, done = Pipeline(StreamConfig(topic="t")), [], 0
        for place, action, pattern in [*self.commands, (len(log), "lift", "")]:
            found += pipeline.process(log[done:place]).alarms
            done, pipeline.mutes = place, [it for it in pipeline.mutes if action == "accept" or it != pattern]
            if action == "accept":
                devices = [it for key, it in pipeline.roster.devices.items() if fnmatchcase(key.decode(), pattern)]
                list(pipeline.roster.accept(devices, place))
            pipeline.mutes += [pattern] * (action == "mute")
        return [msgspec.to_builtins(raised.alarm) for raised in found]

    def assert_exact(self, expected=None):
        """Returns the number of alarms."""
        self.await_changes()
        deployment, rows = self._deployment, Counter(key for key, _ in self.good)
        deployment.catch_up()
        if self._scattered:
            wait_for(lambda: sum(deployment.saved_rows(repartitioned=True).values()) >= len(self.good))
        assert deployment.saved_rows(repartitioned=self._scattered) == rows
        expected = [it for it in expected or self.expected_alarms() if it["type"] == "change"]
        assert len(expected) >= self._keys
        assert sorted(map(essence, deployment.alarms())) == sorted(map(essence, expected))
        assert {letter.value() for letter in deployment.read(deployment.topic("dead"))} == self.bad
        wait_for(self._lists_what_is_open)
        return len(expected)

    def _lists_what_is_open(self):
        """Whether the fleet's table agrees with the alarm topic, on incidents and on storms."""
        notices = self._deployment.notices()
        over = {it["incident"] for it in notices if "ends" in it or it["type"] == "closed"}
        still_open = {it["incident"] for it in notices if "suppressed" not in it} - over
        tables = list(incident_tables(load_config(self._deployment.config).kafka))
        return still_open == {identity for table in tables for identity in (*table.open, *table.storms)}

    def _record(self, number, key, value):
        now = int(time.time() * 1000)
        return SimpleNamespace(key=key, value=value, headers=[], timestamp=now, partition=number % PARTITIONS)
