"""A real worker's CPU time for a record of each format, beside plain JSON. It needs the dev extra, for the broker.

python -m benchmarks.formats [--records N] [--only WORD]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.payloads import NAMES, POINTS, curve_cases, sensor_cases
from streams.config import StreamConfig
from streams.kafka.sender import Sender
from streams.kafka.topics import Topics
from tests.broker.cluster import free_port, process, tansu, wait_for
from tests.servers import SchemaRegistry, serving
from tests.support import SHIFTWATCH

MOST_TIMES_PLAIN = 2
KEYS, WARMING_ROWS, ROUNDS = 1000, 64, 3


def metrics(port):
    families = text_string_to_metric_families(urlopen(f"http://127.0.0.1:{port}/metrics").read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


def write_config(folder, brokers, registry, port, settings):
    stream = "\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
    (folder / "c.toml").write_text(f"""
        kafka.brokers = "{brokers}"
        registry.url = "{registry}"
        state = {{dir = "{folder}", checkpoint_seconds = 3600}}
        web.bind = "127.0.0.1:{port}"
        faust = {{broker_session_timeout = 10}}
        [[streams]]
        topic = "pumps"
        {stream}
    """)
    return folder / "c.toml"


def microseconds(settings, write, count, registry):
    """The least of several rounds, after every key has learnt. No checkpoint falls within one."""
    stream, noise, port = StreamConfig(topic="pumps", **settings), np.random.default_rng(0), free_port()
    judged = "shiftwatch_repartitioned_records_total" if stream.is_repartitioned else "shiftwatch_records_total"
    with tansu() as brokers, tempfile.TemporaryDirectory() as folder:
        Topics(brokers).ensure("pumps", 4)
        run = [SHIFTWATCH, "run", write_config(Path(folder), brokers, registry, port, settings), "--log-level", "error"]
        with process(run, stdout=subprocess.DEVNULL) as worker:
            sender, sent, costs = Sender(brokers), 0, []
            for size in [KEYS * WARMING_ROWS, *[count] * ROUNDS]:
                rows = noise.normal(50, 1, (size, POINTS if stream.kind == "curve" else len(NAMES))).round(3).tolist()
                keys = [f"pump-{at % KEYS}" for at in range(sent, sent + size)]
                values = [write(keys[at], 1_800_000_000 + (sent + at) // KEYS, row) for at, row in enumerate(rows)]
                values = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
                before = wait_for(lambda: metrics(port), 300)
                for key, value in zip(keys, values, strict=True):
                    sender.send("pumps", key.encode(), value)
                sender.finish()
                sent += size
                wait_for(lambda sent=sent: worker.poll() is not None or metrics(port)[judged] >= sent, 300)
                after = metrics(port)
                costs.append((after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]) / size * 1e6)
            if after["shiftwatch_dead_letters_total"]:
                sys.exit(f"{settings}: records were refused")
    return min(costs[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000, help="In each round.")
    parser.add_argument("--only", default="", help="Plain JSON, and the formats with this in their names.")
    given, missed = parser.parse_args(), []
    print("| format | CPU µs a record | times plain JSON |\n| --- | --- | --- |")
    with serving(SchemaRegistry()) as registry:
        for first, *others in (sensor_cases(registry), curve_cases()):
            plain, chosen = None, [case for case in others if given.only in case[0]]
            for name, settings, write in [first, *chosen] if chosen else ():
                cost = microseconds(settings, write, given.records, registry)
                plain = plain or cost
                print(f"| {name} | {cost:.1f} | {cost / plain:.2f} |", flush=True)
                missed += [name] * (cost > MOST_TIMES_PLAIN * plain)
    if missed:
        sys.exit(f"missed {MOST_TIMES_PLAIN} times plain JSON: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
