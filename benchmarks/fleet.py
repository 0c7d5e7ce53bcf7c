"""One worker with real detectors, beside Quix Streams and a stock Faust agent that only count. Needs the dev extra.

    python -m benchmarks.fleet [small] [live] [latency] [kinds] [large] [changelog]

small: 1,000 keys from a backlog and live (5 minutes).
live: the same keys at three steady rates, beside Quix Streams on the same records (4 minutes).
latency: the time from a record to its alarm (1 minute).
kinds: audio frames and curves (2 minutes).
large: 100,000 keys: speed, memory, checkpoints, and restoring the tables (20 minutes, 10 GB in all).
changelog: 20,000 keys: its bytes, and recovery from a crash, against saving keys far more often (15 minutes).
"""

import json
import re
import sys
import threading
import time
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.fleet_rig import Rig, microseconds, reach
from streams.config import StateConfig
from streams.kafka.follower import follow
from tests.broker.cluster import wait_for

SMALL, LARGE = 1000, 100_000
# Long enough to hold a checkpoint. The rows before it let every key finish learning.
WARMING_ROWS, TIMED_ROWS, LIVE_SECONDS = 200, 3000, 31
FAUST_RECORDS, LARGE_RATE = 20_000, 10_000
LIVE_RATES, LIVE_TIMES_QUIX = (2000, 10_000, 25_000), 4
missed = []


def show(name, value, unit="", least=None, most=None):
    target = f"at least {least}" if least else f"at most {most}" if most is not None else ""
    print(f"| {name} | {value:,.{2 if value < 10 else 1}f} {unit} | {target} |", flush=True)
    if (least and value < least) or (most is not None and value > most):
        missed.append(name)
    return value


def timed(rig, consumer, warming, backlog):
    """CPU µs a record over a backlog, and then live at half of that speed."""
    cost = microseconds(reach(consumer, warming), before := reach(consumer, backlog))
    rig.live(0.5e6 / cost, LIVE_SECONDS)
    return cost, microseconds(before, reach(consumer, rig.sent))


def alarm_delays(rig, rate):
    """Milliseconds from the making of the record that raises an alarm until a consumer has that alarm."""
    delays, stop = [], threading.Event()

    def listen():
        for message in follow(rig.brokers, "shiftwatch.alarms", stop.is_set, from_start=False):
            delays.append(
                time.time() - datetime.fromisoformat(json.loads(message.value())["detected"]["time"]).timestamp()
            )

    def change(elapsed):
        rig.changed[: max(0, int((elapsed - 2) * 15))] = 1

    listener = threading.Thread(target=listen)
    listener.start()
    rig.live(rate, LIVE_SECONDS, change)
    time.sleep(1)
    stop.set()
    listener.join()
    return np.array(delays) * 1000


def small():
    costs = {}
    for name in ("Quix Streams", "stock Faust", "shiftwatch"):
        warming = 2 * SMALL if name == "stock Faust" else WARMING_ROWS * SMALL
        backlog = warming + (FAUST_RECORDS if name == "stock Faust" else TIMED_ROWS * SMALL)
        with Rig(SMALL) as rig:
            rig.backlog(backlog)
            consumer = rig.shiftwatch() if name == "shiftwatch" else rig.peer("quix" if "Quix" in name else "faust")
            costs[name] = timed(rig, consumer, warming, backlog)
            for case, cost in zip(("backlog", "live"), costs[name], strict=True):
                show(f"1,000 keys, {case}: {name}", cost, "CPU µs a record")
    for at, case in enumerate(("backlog", "live")):
        for peer, least in (("Quix Streams", 2), ("stock Faust", 30)):
            show(f"1,000 keys, {case}: speed against {peer}", costs[peer][at] / costs["shiftwatch"][at], "times", least)


def live():
    """Both consumers run at once, so whatever else the machine does slows them alike. Idle polling is counted."""
    with Rig(SMALL) as rig:
        rig.backlog(WARMING_ROWS * SMALL)
        consumers = rig.shiftwatch(), rig.peer("quix")
        for rate in LIVE_RATES:
            for consumer in consumers:
                reach(consumer, rig.sent)
            before = [consumer.progress() for consumer in consumers]
            rig.live(rate, 2 * LIVE_SECONDS, burst_seconds=0.02)
            ours, theirs = map(microseconds, before, [reach(consumer, rig.sent) for consumer in consumers])
            show(f"live at {rate:,} a second: shiftwatch", ours, "CPU µs a record")
            show(f"live at {rate:,} a second: speed against Quix Streams", theirs / ours, "times", LIVE_TIMES_QUIX)


def latency():
    """In wall time, so it needs a core for the worker and another for the devices and the broker."""
    with Rig(SMALL) as rig:
        rig.backlog(1000 * SMALL)
        worker = rig.shiftwatch()
        rate = 0.5e6 / microseconds(reach(worker, WARMING_ROWS * SMALL), reach(worker, rig.sent))
        delays = alarm_delays(rig, rate)
    show(f"record to alarm at half load ({rate:,.0f} a second), median of {len(delays)}", np.median(delays), "ms")
    show("record to alarm at half load, p99", np.percentile(delays, 99), "ms", most=250)


def kinds():
    for kind, unit, rows, warming, records in (("audio", "frame", 50, 5, 60), ("curve", "curve", 1, 100, 600)):
        with Rig(SMALL, kind) as rig:
            rig.backlog(records * SMALL)
            worker = rig.shiftwatch()
            cost = microseconds(reach(worker, warming * SMALL), reach(worker, rig.sent))
            show(f"1,000 keys of {kind}, backlog", cost / rows, f"CPU µs a {unit}")
            show(f"a key of {kind}", worker.metric("cache_bytes") / SMALL / 1000, "kB")


def from_backlog(rig, warming_rows, timed_rows):
    """Returns the worker, its CPU seconds for each key's first rows, and its CPU µs a record for the rest."""
    rig.backlog((warming_rows + timed_rows) * rig.keys)
    before = reach(worker := rig.shiftwatch(), warming_rows * rig.keys)
    return worker, before[1], microseconds(before, reach(worker, rig.sent))


def large():
    """The large fleet's keys are young, because the broker holds no more rows. Keys cost less as they age."""
    with Rig(SMALL) as rig:
        few = show("1,000 keys, backlog", from_backlog(rig, WARMING_ROWS, TIMED_ROWS)[2], "CPU µs a record")
    with Rig(LARGE) as rig:
        worker, training, many = from_backlog(rig, 70, 60)
        show("100,000 keys: first 70 rows, with training", training / LARGE * 1000, "CPU ms a key")
        show("100,000 keys, backlog", many, "CPU µs a record")
        show("100,000 keys: speed against 1,000", few / many, "times", least=0.7)
        steady(rig, worker)
        status = Path(f"/proc/{worker.pid}/status").read_text()
        show("100,000 keys: peak memory", int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9, "GB", most=4)
        show("100,000 keys: rebalances", worker.metric("rebalances_total") - 1, most=0)
        began = time.monotonic()
        worker.terminate()
        assert worker.wait() == 0
        show("100,000 keys: stop", time.monotonic() - began, "s", most=15)
        recovery(rig)


def steady(rig, worker):
    """The first five checkpoints are not counted, as they spend what the backlog paid for."""
    seconds = StateConfig().checkpoint_seconds
    rig.live(LARGE_RATE, 5 * seconds, burst_seconds=0.2)  # the broker slows with each batch
    before, written = reach(worker, rig.sent), worker.metric("changelog_bytes_total")
    rig.live(LARGE_RATE, 6 * seconds, burst_seconds=0.2)
    after, written = reach(worker, rig.sent), worker.metric("changelog_bytes_total") - written
    show(f"100,000 keys, live at {LARGE_RATE:,} a second", microseconds(before, after), "CPU µs a record")
    show("100,000 keys: changelog", written / (after[0] - before[0]) / rig.record_bytes, "of the source", most=1)
    # With no traffic and every key unsaved, the worker soon does nothing but save them at its fastest pace.
    time.sleep(11 * seconds)
    before = worker.metric("process_cpu_seconds_total")
    time.sleep(2 * seconds)
    share = (worker.metric("process_cpu_seconds_total") - before) / (2 * seconds)
    show("100,000 keys: checkpoints and upkeep", share * 100, "% of a core", most=20)


def changelog():
    """Two groups read the same records: one by default, and one that saves a key after every 48 of its records.

    The fleet is a fifth of the large one, since this broker keeps everything in memory, and reports 3 times as often.
    """
    keys, rate, costs = LARGE // 5, 3 * LARGE_RATE / 5, {}
    fixed = f'kafka.group = "fixed"\nstate.rotation_seconds = {48 * keys / rate}\nstate.keys_per_checkpoint = 400'
    settings = {"by default": "", "every 48 records": fixed}
    with Rig(keys) as rig:
        rig.backlog(100 * keys)
        workers = {name: rig.shiftwatch(name, more) for name, more in settings.items()}
        for worker in workers.values():
            reach(worker, rig.sent)
        rig.live(rate, 120, burst_seconds=0.2)
        first, before = rig.sent, {name: it.metric("changelog_bytes_total") for name, it in workers.items()}
        rig.live(rate, 600, burst_seconds=0.2)
        for name, worker in workers.items():
            share = (worker.metric("changelog_bytes_total") - before[name]) / (rig.sent - first) / rig.record_bytes
            show(f"saved {name}: changelog", share, "of the source", most=None if settings[name] else 1)
            show(f"saved {name}: commits trail by", worker.metric("uncommitted_records") / keys, "records a key")
            worker.kill()
        for name, more in settings.items():
            worker = rig.shiftwatch(name, more)
            started = wait_for(worker.progress)[1]
            wait_for(lambda worker=worker: worker.metrics("keys", "lag_records") == [keys, 0], 3600)
            costs[name] = show(f"saved {name}: caught up after kill -9", worker.progress()[1] - started, "CPU s")
            worker.kill()
    ratio = costs["by default"] / costs["every 48 records"]
    show("recovery by default, against every 48 records", ratio, "times", most=2)


def recovery(rig):
    """Timed from the assignment, since this broker makes a new member wait for up to a minute."""
    for disk, name in (("state", "its own disk"), ("empty", "an empty disk")):
        worker = rig.shiftwatch(disk)
        wait_for(lambda worker=worker: worker.page("/readyz"), 3600)
        began, seconds = time.monotonic(), max(map(float, re.findall(r"keys, in ([0-9.]+) s", worker.log())))
        show(f"100,000 keys: tables recovered on {name}", seconds, "s")
        if disk == "state":
            wait_for(lambda worker=worker: worker.metrics("keys", "lag_records") == [LARGE, 0], 3600)
            show("100,000 keys: then caught up after", time.monotonic() - began, "s")
        worker.terminate()
        worker.wait()


def main():
    cases = {case.__name__: case for case in (small, live, latency, kinds, large, changelog)}
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"{__doc__}\nunknown: {', '.join(unknown)}")
    print("| case | measured | target |\n| --- | --- | --- |")
    for name in sys.argv[1:] or cases:
        cases[name]()
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
