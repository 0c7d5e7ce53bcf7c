import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from streams.audio import mfcc
from streams.errors import InputError
from streams.files.options import ReadOptions
from streams.files.plain_json import plain_records
from streams.files.reading import read_files
from streams.records.times import parse_time

CLEAN = "time,flow,level\n2024-01-12 10:00:00,1.5,7\n2024-01-13 10:00:00,,8\n2024-01-14 10:00:00,-2.25,9\n"
EXPECTED = [
    {"time": 1705053600, "flow": 1.5, "level": 7},
    {"time": 1705140000, "flow": None, "level": 8},
    {"time": 1705226400, "flow": -2.25, "level": 9},
]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="pump.csv", keys=False, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = ReadOptions(**options | {"key": (options["key"],) if "key" in options else ()})
        batches = read_files([path], options, lambda message: None)
        found = [record for batch in batches for record in plain_records(batch, options.kind_of(path))]
        values = [json.loads(value) for _, value in found]
        values = [value | {"time": parse_time(value["time"])} if "time" in value else value for value in values]
        return [key for key, _ in found] if keys else values

    return write_and_read


def respelt(spelling):
    text = CLEAN
    for day in ("12", "13", "14"):
        text = text.replace(f"2024-01-{day} 10:00:00", spelling.format(day))
    return text


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Pump export\n\n" + CLEAN,
    "padded title and empty rows": "Pump export,,\n,,\n" + CLEAN + ",,\n\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "row numbers": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "text column": CLEAN.replace("\n", ",north/2\n"),
    "another name for time": CLEAN.replace("time", "Recorded"),
    "day first": respelt("{}/01/2024 10:00"),
    "month first": respelt("1/{}/2024 10:00:00 AM"),
    "dotted": respelt("{}.01.2024 10:00"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, text):
    assert read(text) == EXPECTED


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "pump.csv.gz") == EXPECTED
    assert set(read(None, "pump.csv.gz", keys=True)) == {b"pump"}


def test_options_match_in_any_case_and_output_keeps_the_files_spelling(read):
    text = "Site,Flow,Level,Label\na,1,2,0\nb,3,4,1\n"
    assert read(text, key="SITE", ignore=("label",)) == [{"Flow": 1, "Level": 2}, {"Flow": 3, "Level": 4}]
    assert read(text, key="site", keys=True) == [b"a", b"b"]
    assert read(text, fields=("level",)) == [{"Level": 2}, {"Level": 4}]


def test_a_file_with_no_header_loses_no_row(read):
    assert read("1,2\n3,4\n") == [{"1": 1, "2": 2}, {"1": 3, "2": 4}]


def test_a_wide_file_has_a_label_and_a_gappy_curve_on_each_row(read):
    assert read("year,01-01,01-02,02-01\n1855,,,3\n1856,4,5,6\n", kind="curve") == [
        {"time": parse_time("1855-01-01"), "values": [None, None, 3], "grid": [1, 2, 32], "axis": "day-of-year"},
        {"time": parse_time("1856-01-01"), "values": [4, 5, 6], "grid": [1, 2, 32], "axis": "day-of-year"},
    ]
    assert read("batch,m1,m6\n17,1,2\n", kind="curve") == [
        {"label": "17", "values": [1, 2], "grid": [1, 6], "axis": "m{}"}
    ]


def test_day_against_month_is_never_guessed(read):
    text = "date,flow\n01/02/2024,1\n02/02/2024,2\n"
    with pytest.raises(InputError, match="day first or month first; give --time-format '%d/%m/%Y' or"):
        read(text)
    assert read(text, time_format="%d/%m/%Y")[0]["time"] == parse_time("2024-02-01")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (b"fl\xf6w\n1\n", {}, "not UTF-8"),
        ("a,b\nx,y\n", {}, "no column of numbers"),
        ("a,a\n1,2\n", {}, "more than one column is named 'a'"),
        (CLEAN, {"ignore": ("flw",)}, "--ignore: no column is named 'flw'; there are time, flow, level"),
        ("a,b\nx/y,1\n", {"fields": ("a",)}, "holds text"),
        (CLEAN + "2024-01-15,1,2,3\n", {}, "line 5 has 4 cells"),
        (b"RIFF", {"name": "x.wav"}, "not a sound file"),
        ('{"a": 1}\n', {"name": "x.jsonl", "key": "id"}, "--key: no column is named 'id'; there are a"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_json_lines(read):
    text = '{"ID": "a", "at": 5, "flow": 1, "label": 0}\n\n{"ID": 7, "at": 6, "flow": 2}\n'
    options = {"name": "x.jsonl", "key": "id", "time": "AT", "ignore": ("label",)}
    assert read(text, **options) == [{"time": 5, "flow": 1}, {"time": 6, "flow": 2}]
    assert read(text, keys=True, **options) == [b"a", b"7"]


def test_a_long_sound_gives_the_frames_of_the_whole(read, tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.1, 8000 * 45 + 77)
    soundfile.write(tmp_path / "mic.wav", sound, 8000, "DOUBLE")
    found = read(None, "mic.wav")
    np.testing.assert_allclose(np.vstack([record["features"] for record in found]), mfcc(sound, 8000), atol=1e-3)
    assert [record["time"] for record in found] == list(range(45))


@pytest.mark.parametrize("negative", ["(2.25)", "2.25-", "−2.25", "－２．２５"])
def test_other_spellings_of_a_negative_number(read, negative):
    assert read(CLEAN.replace("-2.25", negative)) == EXPECTED


def test_a_json_array_with_nan_and_local_dates(read):
    rows = [row | {"time": f"{12 + at}.01.2024 10:00"} for at, row in enumerate(EXPECTED)]
    text = json.dumps(rows, indent=1).replace("null", "NaN")
    assert read(text, "x.json") == EXPECTED
    with pytest.raises(InputError, match="line 17 is not JSON"):
        read(text.replace("}\n]", "}\n}"), "x.json")


@pytest.mark.parametrize("spelling", ["timestamp[ms]", "timestamp[ns]"])
def test_parquet_reads_like_its_csv(read, tmp_path, spelling):
    table = pa.Table.from_pylist(EXPECTED)
    times = table["time"].cast("timestamp[s]").cast(spelling)
    pq.write_table(table.set_column(0, "time", times).append_column("code", [["1", "5", "3"]]), tmp_path / "x.parquet")
    assert read(None, "x.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("name", "depth", "channels"), [("a.wav", "PCM_24", 2), ("a.flac", "PCM_24", 1), ("a.WAV", "FLOAT", 2)]
)
def test_a_sound_gives_the_same_frames_however_it_is_saved(read, tmp_path, name, depth, channels):
    sound = np.random.default_rng(0).integers(-3000, 3000, 9000) / 2**15
    soundfile.write(tmp_path / "plain.wav", sound, 8000, "PCM_16")
    soundfile.write(tmp_path / name, np.tile(sound[:, None], channels), 8000, depth)
    packed = gzip.compress((tmp_path / name).read_bytes())
    assert read(None, name) == read(packed, f"{name}.gz") == read(None, "plain.wav")


@pytest.mark.parametrize(("name", "text"), [("x.csv", "flow,label\n1,0\n"), ("x.jsonl", '{"flow": 1, "label": 0}')])
def test_one_of_several_files_may_lack_an_ignored_column(read, name, text):
    assert read(text, name, ignore=("anomaly", "label"), several=True) == [{"flow": 1}]
    for options in ({"ignore": ("anomaly",)}, {"ignore": ("lable",), "several": True}):
        with pytest.raises(InputError, match="no column is named"):
            read(text, name, **options)
