"""Streams, records and commands that several test modules use."""

import csv
import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.signal import lfilter

from streams.cli.main import app

ROOT = Path(__file__).parent.parent
SHIFTWATCH = Path(sys.executable).with_name("shiftwatch")


def noise(rows, width, seed=0, phi=0.0):
    """AR(1) with unit variance."""
    white = np.random.default_rng(seed).standard_normal((rows + 500, width))
    return lfilter([(1 - phi**2) ** 0.5], [1, -phi], white, axis=0)[500:]


def stepped(rows, width, at, size=4.0, column=0, seed=0):
    values = noise(rows, width, seed)
    values[at:, column] += size
    return values


def records(values, key=b"pump", start=0):
    """Bytes and None are taken as they are, and anything else as JSON."""
    return [
        SimpleNamespace(
            key=key,
            value=value if isinstance(value, bytes | None) else json.dumps(value).encode(),
            offset=offset,
            timestamp=1_700_000_000_000 + 1000 * offset,
            headers=[],
        )
        for offset, value in enumerate(values, start)
    ]


def readings(rows, names=("pressure", "flow")):
    return [dict(zip(names, row, strict=True)) for row in rows.tolist()]


def shiftwatch(*arguments, check=True):
    done = subprocess.run([SHIFTWATCH, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert not check or done.returncode == 0, done.stderr
    return done


def run_command(*arguments):
    """What `shiftwatch` prints, run in this process."""
    with redirect_stdout(io.StringIO()) as output:
        app(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


def replay(*arguments):
    return json_lines(run_command("replay", "--json", *arguments))


def write_csv(path, **columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def essence(alarm):
    """An alarm without what says where its record lay in Kafka, which a file does not have."""
    detected = {name: alarm["detected"][name] for name in ("index", "time")}
    onset = {name: alarm["onset"][name] for name in ("index", "time")}
    ids = {name: alarm[name] == alarm["id"] for name in ("id", "incident", "ends") if name in alarm}
    return json.dumps({**alarm, **ids, "stream": None, "detected": detected, "onset": onset})
