import json
import re

import numpy as np
import pytest

from streams.cli.main import app
from streams.errors import InputError
from tests.support import noise, replay, shiftwatch, stepped, write_csv

FLOW = stepped(600, 1, 300, size=8)[:, 0]


def test_the_table_has_a_line_for_each_alarm(tmp_path, capsys):
    file = write_csv(tmp_path / "x.csv", time=1_700_000_000 + np.arange(600), flow=FLOW)
    (alarm,) = replay(file)
    app(["replay", str(file)], standalone_mode=False)
    assert [re.split(" {2,}", line) for line in capsys.readouterr().out.splitlines()] == [
        ["key", "began", "from row", "alarm row", "what changed"],
        ["x", "2023-11-14 22:18:20", "300", str(alarm["detected"]["index"]), alarm["summary"]],
    ]


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ("a" * 300, "no alarms in 300 rows of 1 key\n"),
        ("ab" * 3, "too few rows to judge: 6 rows of 2 keys"),
        ("a" * 300 + "b", "no alarms in 301 rows of 2 keys\n1 key had too few rows to judge"),
        ("a" * 40, "too few rows to judge: 40 rows of 1 key"),
    ],
    ids=["calm", "short", "both", "barely trained"],
)
def test_no_alarms_is_told_apart_from_too_few_rows(tmp_path, capsys, keys, verdict):
    replay(write_csv(tmp_path / "x.csv", id=keys, flow=noise(len(keys), 1)[:, 0]), "--key", "id")
    assert verdict in capsys.readouterr().err


def test_seconds_from_zero_are_elapsed_time_and_no_dates(tmp_path):
    file = write_csv(tmp_path / "x.csv", time=np.arange(600) / 2, flow=FLOW)
    assert shiftwatch("replay", file).stdout.splitlines()[1].split()[:3] == ["x", "150.00", "s"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    ("labels", "score"),
    [
        ([0] * 300 + [1] * 300, "1 found, 0 missed, 0 false"),
        ([0] * 300 + [1] + [0] * 299, "1 found, 0 missed, 0 false"),
        ([False] * 300 + [True] * 300, "1 found, 0 missed, 0 false"),
        ([None] * 300 + ["leak"] * 200 + ["worn"] * 100, "1 found, 1 missed, 0 false"),
        ([0.0] * 400 + [1.0] * 100 + [0.0] * 100, "0 found, 2 missed, 1 false"),
        ([0] * 600, "0 found, 0 missed, 1 false"),
    ],
)
def test_labels_score_the_alarms_and_are_not_watched(tmp_path, capsys, suffix, labels, score):
    (plain,) = replay(write_csv(tmp_path / "x.csv", flow=FLOW))
    write_csv(tmp_path / "x.csv", flow=FLOW, Fault=labels)
    lines = (json.dumps({"flow": flow, "Fault": label}) for flow, label in zip(FLOW, labels, strict=True))
    (tmp_path / "x.jsonl").write_text("\n".join(lines))
    assert replay(tmp_path / f"x{suffix}", "--labels", "fault") == [plain]
    assert f"against fault: {score}" in capsys.readouterr().err


def test_delay_counts_a_keys_own_usable_rows(tmp_path, capsys):
    flow = np.column_stack([FLOW, noise(600, 1, seed=1)]).astype(object)
    flow[100:110, 0] = "inf"
    time = np.repeat(1_700_000_000 + np.arange(600), 2).astype(object)
    time[200:220:2] = "soon"
    fault = np.outer(np.arange(600) >= 300, [1, 0])
    file = write_csv(tmp_path / "x.csv", time=time, id="ab" * 600, flow=flow.ravel(), fault=fault.ravel())
    (alarm,) = replay(file, "--key", "id", "--labels", "fault")
    assert f"1 found, 0 missed, 0 false; median delay {alarm['detected']['index'] - 290} row" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["x.csv", "--labels", "truth"], "--labels: no column is named 'truth'"),
        (["x.jsonl", "--labels", "truth"], "--labels: .*'truth'"),
        (["x.csv", "--report", "nowhere/out.html"], "there is no folder nowhere"),
        (["--report", "x.csv", "x.jsonl"], "will not be overwritten"),
    ],
)
def test_wrong_options_are_refused_and_no_file_is_lost(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    saved = write_csv(tmp_path / "x.csv", flow=FLOW).read_bytes()
    (tmp_path / "x.jsonl").write_text('{"flow": 1}\n')
    with pytest.raises(InputError, match=cause):
        replay(*arguments)
    assert (tmp_path / "x.csv").read_bytes() == saved
