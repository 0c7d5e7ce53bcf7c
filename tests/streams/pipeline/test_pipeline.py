import logging

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors import RFFMMD
from streams.alarms.alarm import Alarm
from streams.alarms.notice import cloud_event_headers
from streams.alarms.size import LARGEST_ALARM, encode_within_limit
from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.pipeline.outcome import Outcome
from streams.records.times import format_time
from tests.streams.pipeline.support import alarms, interleaved, pipeline, places
from tests.support import noise, readings, records, stepped

ROWS = stepped(400, 2, 300, size=-4, column=1) * [0.1, 0.5] + [2, 32]


def test_an_alarm_has_the_published_form():
    (change,) = RFFMMD().update_many(ROWS)
    (alarm,) = alarms(records(readings(ROWS), b"pump 7", start=1000))
    published = msgspec.json.decode(msgspec.json.encode(alarm))
    assert list(published) == [
        *("schema", "type", "id", "stream", "key", "detector", "detected", "onset"),
        *("statistic", "threshold", "summary", "incident", "cause", "magnitude", "severity", "labels"),
        *("fields", "excerpt"),
    ]
    assert list(published.values())[:6] == [1, "change", alarm.id, "pumps", "pump 7", "rff-mmd"]
    assert published["onset"] == {"index": 300, "time": "2023-11-14T22:35:00Z"}
    assert published["detected"] == {
        "index": change.index,
        "time": f"2023-11-14T22:35:{change.index - 300:02}Z",
        "topic": "pumps",
        "partition": 2,
        "offset": 1000 + change.index,
    }
    flow = published["fields"][0]
    assert flow["name"] == "flow"
    assert flow["before"] == pytest.approx({"mean": ROWS[:300, 1].mean(), "std": ROWS[:300, 1].std()})
    assert flow["after"]["mean"] == pytest.approx(ROWS[300 : change.index + 1, 1].mean())
    assert alarm.summary.startswith("flow fell from 32 to ")
    assert dict(cloud_event_headers(alarm)) == {
        "ce_specversion": b"1.0",
        "ce_id": alarm.id.encode(),
        "ce_source": b"/shiftwatch/pumps",
        "ce_type": b"shiftwatch.change",
        "ce_subject": b"pump%207",
        "ce_time": alarm.detected.time.encode(),
        "content-type": b"application/json",
    }


@pytest.mark.parametrize("detector", ["rff-mmd", "functional-cusum"])
@pytest.mark.parametrize("kind", ["sensor", "audio", "curve"])
def test_either_detector_watches_any_kind(kind, detector):
    rows = stepped(200, 4, 150, size=6, column=slice(None))
    member = {"audio": "features", "curve": "values"}.get(kind)
    values = [{member: row} for row in rows.tolist()] if member else readings(rows, "abcd")
    (alarm,) = alarms(records(values), kind=kind, detector=detector, arl=1e5)
    assert (alarm.detector, alarm.onset.index) == (detector, 150)
    assert (alarm.curve is None, alarm.fields is None) == (detector == "rff-mmd", detector != "rff-mmd")


def test_frames_of_one_record_get_their_own_times_and_ids():
    rows = noise(900, 3)
    rows[300:600] += 6
    first, second = alarms(records([{"time": 100, "hop_seconds": 0.5, "features": rows.tolist()}]), kind="audio")
    assert (first.onset.time, second.onset.time) == ("1970-01-01T00:04:10Z", "1970-01-01T00:06:40Z")
    assert first.id != second.id


def test_names_order_and_nulls_do_not_affect_detection():
    gappy = [{**row, "pressure": None} if at % 9 == 0 else row for at, row in enumerate(readings(ROWS))]
    absent = [{name: value for name, value in row.items() if value is not None} for row in gappy]
    shuffled = gappy[:2] + [dict(reversed(row.items())) for row in gappy[2:]]
    renamed = [dict(zip("za", row.values(), strict=True)) for row in gappy]
    expected = places(alarms(records(gappy)))
    assert expected
    for values in (absent, shuffled, renamed):
        assert places(alarms(records(values, b"other"), name="another")) == expected


def test_a_field_that_appears_later_is_watched():
    rows = readings(stepped(700, 2, 600, column=1))
    (alarm,) = alarms(records([{"pressure": row["pressure"]} for row in rows[:300]] + rows[300:]))
    assert (alarm.onset.index, alarm.fields[0].name) == (600, "flow")


def test_bad_records_and_tombstones_touch_no_state():
    clean, dirty = pipeline(), pipeline()
    for through in (clean, dirty):
        through.process(records(readings(ROWS[:100])))
    bad = records([b"\xff", None, b'{"flow": 1e999}'], start=100)
    bad += records([b"{", list(range(3000))], b"stranger", 110) + records([1], b"k" * 5000, 120)
    outcome = dirty.process(bad)
    assert [letter.record for letter in outcome.dead_letters] == [record for record in bad if record.value]
    assert "rff-mmd takes 2048" in outcome.dead_letters[-2].reason
    assert dirty.roster.take_changed() == clean.roster.take_changed()


def test_a_fleet_budget_is_a_run_length():
    stream = StreamConfig(topic="t", false_alarms_per_day=2, expected_rows_per_second=5000)
    assert stream.new_detector().settings.arl == 5000 * 86_400 / 2


def test_a_gap_in_a_mean_curve_is_null():
    rows = stepped(120, 8, 80, size=5, column=slice(None))
    values = [{"values": [None, *row[1:]]} for row in np.round(rows, 3).tolist()]
    (alarm,) = alarms(records(values), kind="curve", arl=1e5)
    assert (alarm.curve.before[0], alarm.curve.after[0]) == (None, None)
    assert alarm.summary.startswith("higher by ")


def test_a_field_that_stops_coming_is_reported_once_and_the_rest_are_watched(caplog):
    caplog.set_level(logging.INFO)
    rows = readings(stepped(700, 2, 600))
    missing, alarm = alarms(records(rows[:300] + [{"pressure": row["pressure"]} for row in rows[300:]]))
    assert (missing.onset.index, missing.summary[:24]) == (300, "flow has stopped coming:")
    assert (alarm.onset.index, alarm.fields[0].name) == (600, "pressure")
    assert caplog.text.count("key b'pump' sent no value for 'flow'") == 1


@pytest.mark.parametrize(
    "times", [[5] * 400, range(400, 0, -1), np.random.default_rng(0).integers(0, 99, 400).tolist()]
)
def test_rows_count_as_they_arrive_where_their_times_have_no_order(times):
    log = records([row | {"time": time} for row, time in zip(readings(ROWS), times, strict=True)])
    for record, time in zip(log, times, strict=True):
        record.timestamp = time
    through = pipeline()
    (alarm,) = alarms(log[:200], through) + alarms(log[200:], through)
    assert places([alarm]) == places(alarms(records(readings(ROWS))))
    assert (alarm.onset.time, through.rows_seen()) == (format_time(times[300]), {b"pump": 400})


def test_there_is_a_pause_after_each_key_that_finishes_training():
    through, training = pipeline(method="paper"), RFFMMD(method="paper").settings.training
    log = interleaved(records(readings(noise(training + 1, 2, key)), b"%d" % key) for key in range(30))
    through.process(log[:-60])
    assert len(list(through.steps(Reader(through.stream, "sensor").read(log[-60:]).readings, Outcome([], []), 0))) >= 30


@pytest.mark.parametrize("kind", ["sensor", "curve"])
def test_an_alarm_too_large_for_kafka_is_thinned(kind):
    rows = stepped(200, 4, 150, size=6, column=slice(None))
    (alarm,) = alarms(
        records([{"values": row} for row in rows.tolist()] if kind == "curve" else readings(rows, "abcd")),
        kind=kind,
        arl=1e5,
    )
    assert encode_within_limit(alarm) == msgspec.json.encode(alarm)
    if alarm.curve:
        alarm.curve.grid = alarm.curve.before = alarm.curve.after = tuple(np.linspace(0, 1, 50_000).tolist())
    else:
        alarm.fields[0].name = alarm.summary = "é" * 10**6
        alarm.fields *= 1000
    encoded = encode_within_limit(alarm)
    assert 300_000 < len(encoded) <= LARGEST_ALARM
    assert msgspec.json.decode(encoded, type=Alarm).id == alarm.id


ODD = [None, b"{", {}, {"flow": None}, {"flow": "1.5"}, {"flow": "inf"}, {"flow": True}, {"flow": 1, "site": "x"}]
ODD += [{"flow": 1, "deep": [1]}, {"flow": 1, "new": 2}, {"flow": 1, "time": "soon"}, {"flow": 1, "timestamp": 1e12}]
TIMES = [None, 5, "2024-01-01T00:00:00.000123+02:00", "2024-01-01 00:00", "2024-01-01t00:00z", "1701011200123"]


@given(st.dictionaries(st.integers(0, 399), st.sampled_from(ODD), max_size=4), st.sampled_from(TIMES), st.booleans())
def test_records_give_the_same_state_at_once_as_one_by_one(odd, time, narrow):
    rows = [row | {"time": time} for row in readings(ROWS[:, narrow:], ["pressure", "flow"][narrow:])]
    log = interleaved([records([odd.get(at, row) for at, row in enumerate(rows)], b"a"), records(rows, None)])
    results = []
    for size in (1, 50):
        through = pipeline()
        outcomes = [through.process(log[at : at + size]) for at in range(0, len(log), size)]
        found = [[it for outcome in outcomes for it in outcome[part]] for part in (0, 1)]
        results.append(
            (msgspec.json.encode([raised.alarm for raised in found[0]]), found[1], through.roster.take_changed())
        )
    assert results[0] == results[1]
