"""Files as people have them give the clean file's alarms."""

import gzip
import io
import json
import sys
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.errors import InputError
from streams.files.options import ReadOptions
from streams.files.plain_json import plain_records
from streams.files.reading import read_files
from tests.support import essence, replay, stepped

NAMES = ("time", "level", "flow")
MOMENTS = [datetime(2026, 3, 2) + timedelta(minutes=at) for at in range(900)]
ROWS = [
    (str(moment), *row) for moment, row in zip(MOMENTS, stepped(900, 2, 600, size=6).round(3).tolist(), strict=True)
]
SHUFFLED = [ROWS[at] for at in np.random.default_rng(0).permutation(900)]


def table(rows, names=NAMES):
    return "".join(",".join(map(str, row)) + "\n" for row in [names, *rows])


def lines(rows, names=NAMES):
    return "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)


@pytest.fixture
def run(tmp_path):
    def write_and_replay(files, *options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(map(essence, replay(*(tmp_path / name for name in files), *options)))

    return write_and_replay


@pytest.fixture
def clean(run):
    (alarm,) = run({"pump.csv": table(ROWS)})
    return [alarm]


SAME = {
    "JSON Lines, newest first": {"pump.jsonl": lines(ROWS[::-1])},
    "JSON Lines from Windows": {"pump.jsonl": "\ufeff" + lines(ROWS).replace("\n", "\r\n")},
    "a table, newest first": {"pump.csv": table(ROWS[::-1])},
    "shuffled": {"pump.csv": table(SHUFFLED)},
    "shuffled JSON Lines": {"pump.jsonl": lines(SHUFFLED)},
    "exports joined": {"pump.csv": table(ROWS[:20]) + table(ROWS[20:500]) + "\ufeff" + table(ROWS[500:])},
    "joined with their titles": {"pump.csv": f"Pump 7\n{table(ROWS[:500])}\nPump 7\n{table(ROWS[500:])}"},
    "joined in the wrong order": {"pump.csv": table(ROWS[500:]) + table(ROWS[:500])},
    "joined with an overlap": {"pump.csv": table(ROWS[:700]) + table(ROWS[300:])},
    "rows filled in later": {"pump.csv": table(ROWS[:300] + ROWS[400:] + ROWS[300:400])},
    "R's row names": {"pump.csv": table([(f'"{at + 1}"', *row) for at, row in enumerate(ROWS)])},
    "R's write.table": {
        "pump.txt": '"time" "level" "flow"\n' + "".join(f'"{at}" "{t}" {a} {b}\n' for at, (t, a, b) in enumerate(ROWS))
    },
    "one tag a line": {
        "pump.jsonl": lines([(row[0], NAMES[at], row[at]) for at in (1, 2) for row in ROWS], ("time", "tag", "value"))
    },
    "more columns of times": {
        "pump.csv": table(
            [(*row, 1772409600 * 10**6 + at * 6 * 10**7, 1775409600 + 60 * at) for at, row in enumerate(ROWS)],
            (*NAMES, "x", "next_service"),
        )
    },
    "one tag a row": {
        "pump.csv": table([(row[0], NAMES[at], row[at]) for at in (1, 2) for row in ROWS], ("time", "tag", "value"))
    },
}


@pytest.mark.parametrize("files", SAME.values(), ids=SAME)
def test_it_gives_the_clean_files_alarms(run, clean, files):
    assert run(files) == clean


def test_exports_with_other_columns_are_not_joined_by_position(run):
    with pytest.raises(InputError, match="line 502 is a header with other columns"):
        run({"pump.csv": table(ROWS[:500]) + table(ROWS[500:], ("time", "flow", "level"))})


def test_a_workbook(run, clean, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Exported for the north plant"])
    sheet = book.create_sheet("Data")
    for row in [["Pump 7"], [], NAMES, *((moment, *row[1:]) for moment, row in zip(MOMENTS, ROWS, strict=True))]:
        sheet.append([None, *row])
    book.save(file := io.BytesIO())
    assert run({"pump.xlsx": file.getvalue()}) == run({"pump.xlsx": file.getvalue()}, "--sheet", "data") == clean
    assert "reading the longest sheet, Data; give --sheet for Sheet" in capsys.readouterr().err
    with pytest.raises(InputError, match="not a workbook"):
        run({"pump.xlsx": file.getvalue()[:999]})


def test_a_workbook_whose_numbers_are_text_with_points_between_thousands(tmp_path):
    book = openpyxl.Workbook()
    for row in [("level", "flow"), ("1.999,5", 1.234), ("2.000", 2.345)]:
        book.active.append(row)
    book.save(path := tmp_path / "x.xlsx")
    (batch,) = read_files([path], ReadOptions(), lambda _: None)
    assert batch.values.tolist() == [1999.5, 1.234, 2000, 2.345]


def test_a_workbook_with_a_stray_cell_far_below_and_an_empty_one(run, clean):
    book = openpyxl.Workbook()
    book.save(empty := io.BytesIO())
    for line, row in enumerate([NAMES, *ROWS], 3):
        for column, cell in enumerate(row, 2):
            book.active.cell(line, column, cell)
    book.active["D200000"] = " "
    book.save(file := io.BytesIO())
    assert run({"pump.xlsx": file.getvalue()}) == clean
    with pytest.raises(InputError, match="the file is empty"):
        run({"pump.xlsx": empty.getvalue()})


def test_a_line_past_the_limit_is_never_held_whole(run, clean, capsys):
    packed, endless = gzip.compress, gzip.compress(b"x" * 2**20) * 100
    tracemalloc.start()
    with pytest.raises(InputError, match=r"the line that begins 'xx+' is longer than 8,388,608"):
        run({"pump.csv.gz": packed(table(ROWS).encode()) + endless})
    parts = packed(lines(ROWS[:9]).encode()), endless, packed(b"\n" + lines(ROWS[9:]).encode())
    found, peak = run({"pump.jsonl.gz": b"".join(parts)}), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, peak < 2**20 * 80) == (clean, True)
    assert "line 10: too large" in capsys.readouterr().err
    with pytest.raises(InputError, match="more than 100,000 columns"):
        run({"pump.csv": "1," * 100_000})


@pytest.mark.parametrize("text", [table(ROWS), "\ufeff" + lines(ROWS)], ids=["table", "lines"])
def test_standard_input(monkeypatch, clean, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert list(map(essence, replay("-", "--device", "pump"))) == clean


@pytest.mark.parametrize(("suffix", "write"), [("csv", table), ("jsonl", lines)])
def test_a_device_runs_on_across_files_in_time_order(run, clean, suffix, write):
    rows, names = [("north", 7, *row) for row in ROWS], ("site", "unit", *NAMES)
    files = {f"b.{suffix}": write(rows[590:], names), f"a.{suffix}": write(rows[:590], names)}
    expected = [alarm.replace('"pump"', '"north/7"') for alarm in clean]
    assert run(files, "--key", "site,unit") == run(files, "--key", "site", "--key", "unit") == expected


def test_daily_exports_are_joined_by_an_option_that_the_output_mentions(run, clean, capsys):
    files = {"tuesday.csv": table(ROWS[590:]), "monday.csv": table(ROWS[:590])}
    assert run(files) != clean
    assert "if they are one device's exports, give --device NAME" in capsys.readouterr().err
    assert run(files, "--device", "pump") == clean


@pytest.mark.parametrize(
    ("first", "count", "days"), [(100, 5, 365), (100, 3, -365), (300, 600, -20_000), (400, 500, -0.1), (300, 600, -30)]
)
def test_rows_from_a_wrong_clock_keep_their_places(run, first, count, days):
    times = [moment + timedelta(days * (first <= at < first + count)) for at, moment in enumerate(MOMENTS)]
    (alarm,) = run({"pump.csv": table([(time, *row[1:]) for time, row in zip(times, ROWS, strict=True)])})
    assert json.loads(alarm)["onset"]["time"] == times[600].replace(tzinfo=UTC).isoformat().replace("+00:00", "Z")


@pytest.mark.parametrize("ids", [["a", "b"], [101, 102]])
@pytest.mark.parametrize(("name", "write"), [("x.csv", table), ("x.jsonl", lines)])
def test_devices_that_are_merged_for_want_of_a_key_are_pointed_out(run, capsys, name, write, ids):
    run({name: write([(device, *row) for device in ids for row in ROWS * 2], ("id", *NAMES))})
    assert "give --key id" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["???", "ERR", "sensor fault 17"])
@pytest.mark.parametrize("lines_lost", [range(0, 900, 4), range(400), range(100, 550)], ids=str)
def test_text_in_a_column_costs_what_it_does_in_json(run, text, lines_lost):
    rows = [(time, text if at in lines_lost else level, flow) for at, (time, level, flow) in enumerate(ROWS)]
    found = run({"pump.csv": table(rows)})
    assert json.loads(found[-1])["fields"][0]["name"] == "level"
    assert found == run({"pump.jsonl": lines(rows)})


def test_a_column_that_has_only_words_for_a_long_time(run):
    rows = [(1_790_000_000 + at, "warming" if at < 1100 else a, b) for at, (a, b) in enumerate(stepped(2000, 2, 1800))]
    assert json.loads(run({"pump.csv": table(rows)})[-1])["fields"][0]["name"] == "level"


def test_older_exports_that_were_appended_after_a_gap_are_sorted(run):
    rows = ROWS[:200] + ROWS[300:]
    assert run({"pump.csv": table(rows[200:] + rows[:200])}) == run({"pump.csv": table(rows)})


def test_a_streams_match_picks_a_tables_rows(run, clean, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(
        'kafka.brokers = "127.0.0.1:1"\nstreams = [{topic = "t", name = "sensor", match = {is = "pump"}}]'
    )
    rows = [(*row[:2], row[2] + 50 * (kind == "fan"), kind) for row in ROWS for kind in ("pump", "fan")]
    assert run({"pump.csv": table(rows, (*NAMES, "is"))}, "--config", config) == clean


def test_a_table_of_times_and_words(run):
    rows, names = [(row[0], "ON" if at < 600 else "FAULT") for at, row in enumerate(ROWS)], ("time", "state")
    assert run({"pump.csv": table(rows, names)}) == run({"pump.jsonl": lines(rows, names)}) != []


def test_a_column_of_words_is_a_mode(run):
    rows = [(row[0], row[2], "ON" if at < 600 else "FAULT") for at, row in enumerate(ROWS)]
    (alarm,) = run({"pump.csv": table(rows, names := ("time", "flow", "state"))})
    assert json.loads(alarm)["fields"][0]["name"] == "state=FAULT"
    assert run({"pump.jsonl": lines(rows, names)}) == [alarm]


def test_what_is_sent_keeps_its_text_and_nested_members(tmp_path):
    (path := tmp_path / "x.jsonl").write_text('{"id": 7, "x": 1, "code": "007", "m": {"y": 2}, "note": "a/b"}')
    (batch,) = read_files([path], ReadOptions(key=("id",), keeps_lines=True), lambda _: None)
    ((key, value),) = plain_records(batch, "sensor")
    assert (key, json.loads(value)) == (b"7", {"x": 1, "code": "007", "m": {"y": 2}, "note": "a/b"})


CELLS = st.sampled_from(
    [
        "",
        "1",
        "1.5",
        "1,5",
        '"',
        "inf",
        "NA",
        "time",
        "tag",
        "value",
        "id",
        "ON",
        "2026-01-02",
        "1/2/26",
        "10:00",
        "1e99",
        "é\0",
    ]
)
TABLES = st.builds(
    str.join,
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.builds(str.join, st.sampled_from(",,,;\t "), st.lists(CELLS, max_size=4)), max_size=6),
)


@settings(max_examples=400)
@given(
    TABLES,
    st.sampled_from(["sensor", "sensor", "curve", "audio"]),
    st.sampled_from(["csv", "csv", "csv", "jsonl", "lp"]),
)
def test_any_text_is_read_or_refused_with_a_cause(tmp_path_factory, text, kind, suffix):
    (path := tmp_path_factory.getbasetemp() / f"fuzz.{suffix}").write_text(text, "utf-8")
    try:
        batches = list(read_files([path], ReadOptions(kind=kind), lambda _: None))
    except InputError:
        return
    assert all(len(list(plain_records(batch, kind))) == len(batch) > 0 for batch in batches)
    assert not any(np.isinf(batch.values).any() for batch in batches)
