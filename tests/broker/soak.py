"""Deals random faults to real workers under live traffic, and checks after each round that nothing was lost.

    python -m tests.broker.soak [--faults 200] [--seed 0]

The seed fixes the traffic and the order of the faults, but not the instants at which they land.
"""

import argparse
import csv
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from tests.broker.cluster import Broker, Deployment, wait_for
from tests.broker.faulty import CHECKPOINT_STAGES
from tests.broker.proxy import NODES, Proxy
from tests.broker.traffic import Traffic
from tests.support import json_lines, shiftwatch

FAULTS_A_ROUND, KEYS, MOST_WORKERS = 20, 40, 3
# Noida is the broker that can restart, and it takes one worker only.
ROUNDS = ("plain", "three brokers", "repartitioned", "small cache", "three brokers", "restarting broker", "paced")
_WITH_COMMANDS = "small cache", "paced"  # in these, keys are muted and accepted just before the faults
_FREEZE_SECONDS, _STOP_SECONDS = 5, 15


class Round:
    def __init__(self, kind, broker, proxy, deployment, chance):
        self._kind, self._broker, self._deployment, self._chance = kind, broker, deployment, chance
        self._proxy, self._alone, self._workers = proxy, kind == "restarting broker", []

    def deal(self):
        """Returns the fault's name, or None if the worker never came to its stage."""
        for worker in self._workers:
            assert worker.poll() is None, f"a worker ended unasked:\n{worker.log()[-3000:]}"
        if not self._workers:
            self._start().await_ready()
        time.sleep(self._chance.uniform(0, 1.5))
        faults = [self._kill, self._kill_at_stage, self._kill_at_stage, self._terminate, self._refuse]
        faults += [self._damage, self._empty, self._kill_in_recovery, self._pause_broker]
        faults += (
            [self._restart_broker] * 4 if self._alone else [self._freeze, self._freeze_at_stage] * 2 + [self._join] * 3
        )
        if self._kind in _WITH_COMMANDS and self._chance.random() < 0.5:
            self.traffic.command(self._chance.choice(["mute", "lift", "accept"]), f"pump-{self._chance.randint(1, 2)}*")
        if self._proxy:
            faults += [self._kill_broker, self._freeze_broker] * 4 + [self._load_offsets, self._second_deployment] * 2
        return self._chance.choice(faults)(self._chance.choice(self._workers))

    def finish(self):
        if not self._workers:
            self._start()

    def _start(self, disk=None, **settings):
        state = "keys_per_checkpoint = 10\n" + "cache_megabytes = 0.2" * (self._kind == "small cache")
        disk, more = disk or self._chance.choice("abc"), 'key = "field:id"' * (self._kind == "repartitioned")
        worker = self._deployment.start(disk, state=state, more=more, faulty=True, ready=False, **settings)
        worker.disk = self._deployment.folder / disk
        self._workers.append(worker)
        return worker

    def _gone(self, worker, status):
        assert worker.wait(_STOP_SECONDS) == status, worker.log()[-3000:]
        self._workers.remove(worker)

    def _stage(self):
        return self._chance.choice(CHECKPOINT_STAGES + ("amid-repartition",) * 3 * (self._kind == "repartitioned"))

    def _kill(self, worker):
        worker.kill()
        self._gone(worker, -signal.SIGKILL)
        return "kill -9"

    def _kill_at_stage(self, worker):
        if worker.inject(stage := self._stage(), "kill", patience=10):
            self._gone(worker, -signal.SIGKILL)
            return f"kill -9 at {stage}"
        return None

    def _kill_in_recovery(self, worker):
        self._kill(worker)
        if (worker := self._start(f"new-{time.monotonic_ns()}")).inject("restore", "kill", patience=15):
            self._gone(worker, -signal.SIGKILL)
            return "kill -9 in recovery"
        return "kill -9"

    def _terminate(self, worker):
        wait_for(lambda: worker.page("/healthz"))  # before that, it may still be Python that is starting
        worker.terminate()
        self._gone(worker, 0)
        return "SIGTERM"

    def _refuse(self, worker):
        if worker.inject(stage := self._chance.choice(["alarm", "dead-letter", "changelog"]), "refuse", patience=5):
            self._gone(worker, 1)
            return f"{stage} write refused"
        return None

    def _damage(self, worker):
        self._kill(worker)
        files = sorted(file for table in self._idle_tables(worker) for file in table.iterdir())
        for file in self._chance.sample(files, len(files) // 4):
            file.write_bytes(self._chance.randbytes(file.stat().st_size))
        self._start(worker.disk.name).await_ready()
        return "damaged tables" if files else "kill -9"

    def _empty(self, worker):
        self._kill(worker)
        for table in self._idle_tables(worker):
            shutil.rmtree(table)
        self._start(worker.disk.name).await_ready()
        return "emptied disk"

    def _idle_tables(self, dead):
        return [] if any(worker.disk == dead.disk for worker in self._workers) else list(dead.disk.rglob("*.db"))

    def _join(self, _):
        if len(self._workers) == MOST_WORKERS:
            return None
        self._start().await_ready()
        return "join"

    def _freeze(self, worker):
        worker.send_signal(signal.SIGSTOP)
        return self._thaw(worker, "freeze")

    def _freeze_at_stage(self, worker):
        stage = self._stage()
        return self._thaw(worker, f"freeze at {stage}") if worker.inject(stage, "freeze", patience=10) else None

    def _thaw(self, worker, name):
        if len(self._workers) == 1:
            self._start().await_ready()
        time.sleep(_FREEZE_SECONDS if len(self._workers) > 2 else self._chance.uniform(2, _FREEZE_SECONDS))
        worker.send_signal(signal.SIGCONT)
        return name

    def _pause_broker(self, _):
        self._broker.process.send_signal(signal.SIGSTOP)
        time.sleep(self._chance.uniform(1, 6))
        self._broker.process.send_signal(signal.SIGCONT)
        return "broker unreachable"

    def _kill_broker(self, worker):
        self._proxy.kill(self._chance.choice(NODES))
        self._carry_on_without_a_broker(worker)
        return "one broker of three dead"

    def _freeze_broker(self, worker):
        self._proxy.frozen.add(node := self._chance.choice(NODES))
        time.sleep(self._chance.uniform(1, 4))
        self._proxy.fenced.add(node)
        self._carry_on_without_a_broker(worker)
        return "one broker of three frozen"

    def _carry_on_without_a_broker(self, worker):
        """What has been sent so far must be committed before the broker is back."""
        if self._chance.random() < 0.3:
            self._kill(worker)
            self._start()
        ends = dict(self._deployment.ends)
        wait_for(lambda: all(ends[tp] <= offset for tp, offset in self._deployment.committed(ends).items()), 60)
        self._proxy.mend()

    def _load_offsets(self, worker):
        wait_for(lambda: min(self._deployment.committed(self._deployment.ends).values()) >= 0)
        self._kill(worker)
        self._proxy.loading_until = time.monotonic() + self._chance.uniform(6, 10)
        self._start(start_from="latest").await_ready()
        return "coordinator loading"

    def _second_deployment(self, worker):
        worker.await_ready()
        trial = self._deployment.start("trial", alarms="trial", ready=False)
        assert trial.wait(60) == 2, trial.log()[-3000:]
        return "second deployment"

    def _restart_broker(self, worker):
        """Noida loses what it acknowledges while it stops, so nobody writes until it is down."""
        with self.traffic.sending:
            worker.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            self._broker.process.terminate()
            self._broker.process.wait()
            worker.send_signal(signal.SIGCONT)
            time.sleep(self._chance.uniform(0, 3))
            self._broker.start()
        return "broker restart"


def replayed(traffic, folder):
    with (folder / "traffic.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ["pump", "time", "pressure", "flow"])
        table.writeheader()
        table.writerows({"pump": key.decode(), **json.loads(value)} for key, value in traffic.good)
    return json_lines(shiftwatch("replay", folder / "traffic.csv", "--key", "pump", "--json").stdout)


def run_round(kind, seed, faults, folder):
    restarts, dealt = kind == "restarting broker", Counter()
    retention = {"retention.ms": "-1"} if kind == "paced" else None  # which lets the source's bytes set the pace
    with (
        Broker(folder / "broker" if restarts else None) as broker,
        Proxy(broker.address) if kind == "three brokers" else nullcontext() as proxy,
        Deployment(broker.address, folder, True, restarts, proxy and proxy.address, retention) as deployment,
    ):
        this = Round(kind, broker, proxy, deployment, random.Random(seed))
        with Traffic(deployment, KEYS, seed, scattered=kind == "repartitioned").live(20) as this.traffic:
            while dealt.total() < faults:
                dealt.update(filter(None, [this.deal()]))
            this.finish()
            this.traffic.await_changes()
        alarms = this.traffic.assert_exact(None if this.traffic.commands else replayed(this.traffic, folder))
    return dealt, len(this.traffic.good), alarms


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="Of the first round. Each later one takes the next.")
    given, dealt, records, alarms = parser.parse_args(), Counter(), 0, 0
    for seed in count(given.seed):
        if (left := given.faults - dealt.total()) <= 0:
            break
        folder, kind = Path(tempfile.mkdtemp(prefix="shiftwatch-soak-")), ROUNDS[seed % len(ROUNDS)]
        print(f"seed {seed}, {kind}, logs in {folder}: ", end="", flush=True)
        faults, rows, found = run_round(kind, seed, min(FAULTS_A_ROUND, left), folder)
        print(f"{faults.total()} faults, {rows:,} records, {found} alarms, exact", flush=True)
        dealt, records, alarms = dealt + faults, records + rows, alarms + found
        shutil.rmtree(folder)
    for name, times in dealt.most_common():
        print(f"{times:5} {name}")
    print(f"{dealt.total()} faults, {records:,} records, {alarms:,} alarms: none lost, none counted twice")


if __name__ == "__main__":
    main()
