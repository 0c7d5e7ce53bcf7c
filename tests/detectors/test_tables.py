"""Mappings and tables give the changes of the same array, with names."""

import pickle
import re
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from detectors import RFFMMD, FunctionalCUSUM
from tests.support import noise, stepped

NAMES = ["pressure", "flow"]
ROWS = stepped(600, 2, 400, size=6, column=1) + 20
ROWS[50, 0] = np.nan
SECONDS = 1_790_000_000 + 60 * np.arange(600)
MOMENTS = SECONDS.astype("datetime64[s]").astype("datetime64[us]")
COLUMNS = dict(zip(NAMES, ROWS.T, strict=True))
MAPPINGS = [dict(zip(NAMES, row, strict=True)) for row in ROWS.tolist()]
DATED = pd.DataFrame(COLUMNS, index=pd.DatetimeIndex(MOMENTS))
TABLES = {
    "pandas with a time index": DATED,
    "pandas in another zone": DATED.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "pandas with nullable columns": DATED.convert_dtypes(),
    "pandas with a time column": DATED.tz_localize("UTC").tz_convert("Asia/Tokyo").reset_index(names="at"),
    "Polars": pl.DataFrame({"at": MOMENTS, **COLUMNS}).fill_nan(None),
    "Arrow": pa.table({"timestamp": SECONDS, **COLUMNS}),
    "a mapping of columns": {"time": SECONDS, **COLUMNS},
    "a list of mappings": [
        {"at": datetime.fromtimestamp(time, UTC), **row} for time, row in zip(SECONDS.tolist(), MAPPINGS, strict=True)
    ],
}


def facts(changes):
    return [(it.index, it.onset, it.onset_stamp, it.statistic, it.fields[0].column) for it in changes]


@pytest.fixture(scope="module")
def plain():
    changes = RFFMMD().update_many(ROWS, SECONDS)
    assert [(it.onset_stamp, it.fields[0].name) for it in changes] == [(SECONDS[400], None)]
    return facts(changes)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_gives_names_and_times(plain, table):
    changes = RFFMMD().update_many(table)
    assert (facts(changes), changes[0].fields[0].name) == (plain, "flow")


def test_names_are_matched_in_any_order_and_may_be_left_out_after_a_restore(plain):
    detector = RFFMMD()
    detector.update_many(DATED[:40])
    detector = RFFMMD.from_bytes(detector.to_bytes())
    changes = detector.update_many(DATED[40:50][NAMES[::-1]])
    assert detector.update({"flow": ROWS[50, 1]}, SECONDS[50]) is None
    for at in range(51, 600):
        row = DATED.iloc[at][NAMES[::-1]] if at % 2 else dict(reversed(MAPPINGS[at].items()))
        changes.append(detector.update(row, SECONDS[at]))
    changes = list(filter(None, changes))
    assert (facts(changes), changes[0].fields[0].name) == (plain, "flow")


@pytest.mark.parametrize("series", [DATED["flow"], pl.Series("flow", ROWS[:, 1])], ids=["pandas", "Polars"])
def test_a_series_is_one_named_field(series):
    assert [(it.onset, it.fields[0].name) for it in RFFMMD().update_many(series)] == [(400, "flow")]


@pytest.mark.parametrize("table", [pd.DataFrame(ROWS), pd.Series(ROWS[:, 1]), pa.chunked_array([ROWS[:, 1]])])
def test_columns_with_no_names_go_by_position(table):
    assert [(it.onset, it.fields[0].name) for it in RFFMMD().update_many(table)] == [(400, None)]


def test_a_column_of_days_gives_the_times():
    days = pl.date_range(date(2025, 1, 1), date(2027, 1, 1), eager=True)[:600]
    (change,) = RFFMMD().update_many(pl.DataFrame({"day": days, **COLUMNS}))
    assert datetime.fromtimestamp(change.onset_stamp, UTC).date() == days[400]


def test_a_change_prints_as_its_summary():
    assert re.fullmatch(r"flow rose from [\d.]+ to 2[\d.]+", str(RFFMMD().update_many(DATED)[0]))
    assert str(pickle.loads(pickle.dumps(RFFMMD().update_many(ROWS)[0]))).startswith("value[1] rose from ")
    curves = noise(200, 24)
    curves[120:, 17:22] += 8
    assert str(FunctionalCUSUM(1e9).update_many(curves)[0]).endswith(" between 17 and 21")
    assert str(FunctionalCUSUM(1e9).update_many(pd.DataFrame(curves).add_prefix("h"))[0]).endswith(" in h17 to h21")


@pytest.mark.parametrize(
    ("call", "arguments", "cause"),
    [
        ("update", [{"flow": 1, "rpm": 2}], "has no field 'rpm'; its first row gave it 'pressure', 'flow'"),
        ("update", [{"flow": "high"}], "field 'flow' must hold numbers"),
        ("update", [{"flow": [1, 2]}], "field 'flow' must be one number"),
        ("update", [{"flow": np.inf}], "infinite value in column 'flow'"),
        ("update", [{1: 2.0}], "row must hold numbers"),
        ("update", ["high"], "row must hold numbers"),
        ("update", [[1, 2], "noon"], "time must be"),
        ("update", [DATED], "use update_many"),
        ("update_many", [DATED.assign(site="north")], "column 'site' must hold numbers"),
        ("update_many", [pd.concat([DATED, DATED], axis=1)], "'pressure'"),
        ("update_many", [{"flow": [1, 2], "pressure": [1]}], "column 'pressure' has shape"),
        ("update_many", [pl.LazyFrame(COLUMNS)], "rows is a lazy table"),
        ("update_many", [[[1, 2], [3]]], "rows must hold numbers"),
        ("update_many", [5.0], "update_many takes"),
        ("update_many", [DATED, [1, 2]], "times must have one entry for each"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_trace(call, arguments, cause):
    detector = RFFMMD()
    detector.update(MAPPINGS[0])
    before = detector.to_bytes()
    with pytest.raises(ValueError, match=cause):
        getattr(detector, call)(*arguments)
    assert detector.to_bytes() == before


def test_a_first_row_that_is_refused_fixes_no_names():
    detector = RFFMMD()
    with pytest.raises(ValueError, match="time"):
        detector.update({"a": 1}, "noon")
    assert detector.update({"b": 1}) is None
