"""What reading costs beside the detector, in CPU time within one process.

python -m benchmarks.readings [--rows N]
"""

import argparse
import json
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.interfaces import BLOCK_ROWS, FIELDS, KEYS, readings
from streams.config import StreamConfig
from streams.files.options import ReadOptions
from streams.files.reading import read_files
from streams.files.replay import Replay
from streams.pipeline.pipeline import Pipeline
from streams.records.record import Original

MOST_TIMES_DETECTOR, MOST_TIMES_ONE_SHAPE = 2.5, 3
STREAM, ROUNDS = StreamConfig(topic="pumps", arl=1e9), 3
RECORDS_A_BATCH, WARMING_ROWS, TIMED_ROWS = 2000, 100, 200


def cpu_seconds(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def detect(blocks):
    bank = STREAM.new_detector().bank(FIELDS, None)
    slots = np.array([bank.open() for _ in range(KEYS)])
    for rows, stamps in blocks:
        bank.update(np.repeat(slots, len(rows) // KEYS), rows, stamps)


def replay(path):
    deque(Replay(STREAM, [path], print).run(read_files([path], ReadOptions(key=("pump",)), lambda _: None)), maxlen=0)


def replays(folder, rows):
    """The detector alone is given each key's rows together, which is its best case."""
    tables = [readings(start) for start in range(0, rows, BLOCK_ROWS)]
    csv.write_csv(whole := pa.concat_tables(tables), folder / "a.csv", csv.WriteOptions(quoting_style="none"))
    parquet.write_table(whole, folder / "a.parquet")
    by_key, blocks = np.argsort(np.arange(BLOCK_ROWS) % KEYS, kind="stable"), []
    for number, table in enumerate(tables):
        stamps = 1.8e9 + (number * BLOCK_ROWS + by_key) // KEYS
        blocks.append((np.column_stack(table.columns[2:])[by_key], stamps))
    cases = {"the detector alone": (detect, blocks), "replay of CSV": (replay, folder / "a.csv")}
    cases["replay of Parquet"] = replay, folder / "a.parquet"
    rounds = [[cpu_seconds(*case) for case in cases.values()] for _ in range(ROUNDS)]
    return dict(zip(cases, (np.min(rounds, axis=0) / len(whole) * 1e6).tolist(), strict=True))


def topic(names_of):
    """CPU µs a record, to decode and judge it once its key has learnt."""
    rows = np.random.default_rng(0).normal(50, 1, ((WARMING_ROWS + TIMED_ROWS) * KEYS, FIELDS)).round(3).tolist()
    log = []
    for offset, row in enumerate(rows):
        body = {"time": 1_800_000_000 + offset // KEYS, **dict(zip(names_of(offset % KEYS), row, strict=False))}
        log.append(Original(b"pump-%d" % (offset % KEYS), json.dumps(body).encode(), offset=offset))
    costs = []
    for pipeline in (Pipeline(STREAM) for _ in range(ROUNDS)):
        batches = [log[at : at + RECORDS_A_BATCH] for at in range(0, len(log), RECORDS_A_BATCH)]
        seconds = [cpu_seconds(pipeline.process, batch) for batch in batches]
        costs.append(sum(seconds[WARMING_ROWS * KEYS // RECORDS_A_BATCH :]))
    return min(costs) / (TIMED_ROWS * KEYS) * 1e6


def topics():
    return {
        "a topic of one shape": topic(lambda key: [f"f{at}" for at in range(FIELDS)]),
        "each device with its own fields": topic(lambda key: [f"f{key}_{at}" for at in range(FIELDS - key % 4)]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="In each file.")
    print(f"| {KEYS:,} keys of {FIELDS} fields | CPU µs a row | times the first | target |\n| --- | --- | --- | --- |")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        files = replays(Path(folder), parser.parse_args().rows)
    for costs, most in ((files, MOST_TIMES_DETECTOR), (topics(), MOST_TIMES_ONE_SHAPE)):
        first = next(iter(costs.values()))
        for name, cost in costs.items():
            print(f"| {name} | {cost:.2f} | {cost / first:.2f} | {f'at most {most}' * (cost != first)} |", flush=True)
            missed += [name] * int(cost > most * first)
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
