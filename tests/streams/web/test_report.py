import gzip
import json
import re
from base64 import b64decode
from collections import defaultdict

import numpy as np
import pytest

from streams.web.page import offline_page
from streams.web.report import build, parcel
from tests.support import noise, replay, stepped, write_csv


def contents(report):
    sections = defaultdict(list)
    packed = re.search('id="packed-data">(.*?)<', report.read_text("utf-8"))[1]
    for section, item in map(json.loads, gzip.decompress(b64decode(packed)).splitlines()):
        sections[section].append(item)
    return sections


def test_the_fullest_page_is_under_five_megabytes():
    full, random = parcel.Parcel(), np.random.default_rng(0)
    while full.add("noise", random.bytes(10_000)):
        pass
    assert 4_500_000 < len(offline_page("report.js", "", full.close(), "x" * 50_000).encode()) < 5_000_000


def test_a_long_series_is_thinned_and_keeps_its_one_spike(tmp_path):
    flow = noise(30_000, 1)[:, 0]
    flow[12_345] = 50
    replay(write_csv(tmp_path / "x.csv", flow=flow), "--report", tmp_path / "x.html")
    series = contents(tmp_path / "x.html")["overview"][0]["series"]
    assert len(series["rows"]) == 1200
    assert series["high"][0][np.searchsorted(series["rows"], 12_345) - 1] == 50


def test_a_wide_row_is_drawn_by_fields_that_vary(tmp_path):
    columns = {f"idle{at}": [0.5] * 100 for at in range(20)} | {"flow": noise(100, 1)[:, 0]}
    replay(write_csv(tmp_path / "x.csv", **columns), "--report", tmp_path / "x.html")
    assert "flow" in contents(tmp_path / "x.html")["overview"][0]["series"]["names"]


@pytest.mark.parametrize("hour", [0, 1, 12, 23])
def test_a_label_in_a_folded_series_belongs_to_its_own_day(tmp_path, hour):
    hours = np.arange(24 * 60)
    file = write_csv(
        tmp_path / "x.csv",
        time=1_699_920_000 + 3600 * hours,
        load=noise(len(hours), 1)[:, 0],
        fault=1 * (hours >= 24 * 40 + hour),
    )
    replay(file, "--period", "1d", "--labels", "fault", "--report", tmp_path / "x.html")
    page = contents(tmp_path / "x.html")
    assert (page["about"][0]["noun"], page["key"][0]["score"]["changes"]) == ("curve", [40])
    assert page["overview"][0]["series"]["places"] == list(range(24))


def test_when_not_all_fits_the_key_that_changed_is_kept(tmp_path, monkeypatch):
    for module in (build, parcel):
        monkeypatch.setattr(module, "CAPACITY", 8000)
    flow = stepped(200, 100, 150, size=8, column=99)
    file = write_csv(tmp_path / "x.csv", id=[f"p{at}" for at in range(100)] * 200, flow=flow.ravel())
    replay(file, "--key", "id", "--arl", 1e9, "--report", tmp_path / "x.html")
    page = contents(tmp_path / "x.html")
    assert (page["key"][0]["key"], page["overview"][0]["key"], len(page["closeUp"])) == ("p99", 0, 1)
    assert len(page["overview"]) < page["about"][0]["keys"] == 100


def test_a_key_that_gains_a_field_is_drawn_with_the_statistic_that_raised_its_alarm(tmp_path):
    rows = [{"a": a} if at < 100 else {"a": a, "b": b} for at, (a, b) in enumerate(stepped(600, 2, 450, 6, 1))]
    (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (alarm,) = replay(tmp_path / "x.jsonl", "--report", tmp_path / "x.html")
    series = contents(tmp_path / "x.html")["overview"][0]["series"]
    assert (series["names"], series["mean"][1].count(None)) == (["a", "b"], 102)  # it is watched from its third value
    assert np.isclose(series["statistic"][alarm["detected"]["index"]], alarm["statistic"], rtol=0.01)
