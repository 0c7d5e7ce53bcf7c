"""What names and times cost a detector in Python, in CPU time within one process. It needs the dev extra.

python -m benchmarks.tables
"""

import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from detectors import RFFMMD

ROWS, ROWS_ONE_BY_ONE, FIELDS, ROUNDS = 200_000, 30_000, 8, 3


def microseconds(feed, count):
    costs = []
    for _ in range(ROUNDS):
        detector, began = RFFMMD(1e9), time.process_time()
        feed(detector)
        costs.append(time.process_time() - began)
    return min(costs) / count * 1e6


def one_by_one(rows, times):
    return lambda detector: list(map(detector.update, rows, times))


def main():
    rows, seconds = np.random.default_rng(0).normal(50, 1, (ROWS, FIELDS)), 1_800_000_000 + np.arange(ROWS)
    columns, moments = {f"f{at}": rows[:, at].copy() for at in range(FIELDS)}, (1000 * seconds).astype("datetime64[ms]")
    mappings = [dict(zip(columns, row, strict=True)) for row in rows[:ROWS_ONE_BY_ONE].tolist()]
    turned = [mappings[0], *(dict(reversed(row.items())) for row in mappings[1:])]
    tables = {
        "pandas": pd.DataFrame(columns, index=moments),
        "Polars": pl.DataFrame({"time": moments, **columns}),
        "Arrow": pa.table({"time": moments, **columns}),
    }
    many = {"`update_many`, an array and times": lambda detector: detector.update_many(rows, seconds)}
    many |= {f"`update_many`, {name}": lambda detector, it=it: detector.update_many(it) for name, it in tables.items()}
    single = {
        "`update`, an array and seconds": one_by_one(list(rows[:ROWS_ONE_BY_ONE]), seconds.tolist()),
        "`update`, a mapping and seconds": one_by_one(mappings, seconds.tolist()),
        "`update`, a mapping in another order": one_by_one(turned, seconds.tolist()),
        "`update`, a mapping and a datetime": one_by_one(mappings, moments.tolist()),
    }
    print(f"| {FIELDS} fields | CPU µs a row | times the array's |\n| --- | --- | --- |")
    for cases, count in ((many, ROWS), (single, ROWS_ONE_BY_ONE)):
        costs = [microseconds(feed, count) for feed in cases.values()]
        for name, cost in zip(cases, costs, strict=True):
            print(f"| {name} | {cost:.2f} | {cost / costs[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
