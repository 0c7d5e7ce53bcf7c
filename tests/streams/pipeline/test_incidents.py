import json

import msgspec
import numpy as np
import pytest
from pydantic import ValidationError

from streams.config import StreamConfig
from tests.streams.pipeline.support import alarms, interleaved, pipeline, places
from tests.support import noise, readings, records, replay, stepped, write_csv

NAMES = ("temp", "flow")
HOT = [{"fields": "temp", "above": 90}]


def temps(values, key=b"pump", start=0):
    return records([{"temp": value} for value in values], key, start)


def shifted(size, column=0):
    """The noise has a standard deviation of 0.1."""
    return records(readings(stepped(400, 2, 300, size=10 * size, column=column) / 10, NAMES))


def closings(through):
    return [(notice.incident, notice.reason) for _, notice in through.roster.closed]


def test_severity_follows_the_size():
    found = [alarms(shifted(size))[0] for size in (0.15, 0.6, 3)]
    assert [alarm.severity for alarm in found] == ["info", "warning", "critical"]
    assert [alarm.magnitude for alarm in found] == pytest.approx([1.5, 6, 30], rel=0.5)


@pytest.mark.parametrize(
    ("size", "column", "suppressed"), [(3, 0, None), (1, 0, "rule"), (-3, 0, "rule"), (3, 1, "rule")]
)
def test_a_rule_picks_by_field_direction_and_size(size, column, suppressed):
    rule = {"fields": ["TEMP*"], "direction": "up", "at_least": 2, "severity": "info"}
    alarm = alarms(shifted(size, column), rules=[rule])[0]
    assert (alarm.suppressed, alarm.severity == "info") == (suppressed, not suppressed)


def test_a_limit_alone_holds_nothing_back_and_the_highest_severity_counts():
    assert alarms(shifted(0.6, 1), rules=HOT)[0].suppressed is None
    assert alarms(shifted(0.6), rules=[{"severity": "info"}, {"severity": "critical"}])[0].severity == "critical"


def test_a_direction_leaves_out_other_kinds_and_a_size_lets_a_stuck_sensor_through():
    rows = noise(500, 2)
    rows[300:, 0] = 0
    log = records(readings(rows, NAMES))
    assert alarms(log, rules=[{"direction": "up"}])[0].suppressed == "rule"
    alarm = alarms(log, rules=[{"at_least": 50}])[0]
    assert (alarm.suppressed, alarm.severity) == (None, "warning")


@pytest.mark.parametrize(("rules", "suppressed"), [([], None), ([{"direction": "down"}], "rule")])
def test_a_return_ends_the_incident_and_is_held_back_only_if_all_of_it_was(rules, suppressed):
    rows = noise(900, 1)[:, 0] + np.repeat([0, 8, 0], 300)
    opening, end = alarms(temps(rows.tolist()), rules=rules)
    assert (opening.cause, opening.ends, opening.suppressed) == ("change", None, suppressed)
    assert (end.cause, end.ends, end.severity, end.suppressed) == ("return", opening.id, "info", suppressed)


def test_an_incident_lasts_until_both_the_detector_and_the_limits_are_content():
    rows = noise(900, 1)[:, 0] + np.repeat([80, 99, 80], 300)
    found = alarms(temps(rows.tolist()), rules=HOT)
    assert sorted(alarm.cause for alarm in found) == ["change", "limit", "return", "return"]
    assert [(alarm.incident, alarm.ends) for alarm in found] == [(found[0].id, None)] * 3 + [(found[0].id,) * 2]


def test_an_accepted_level_is_normal_beside_the_old_one():
    rows = (noise(1500, 1)[:, 0] + np.repeat([0, 8, 8, 0, 8], 300)).tolist()
    (first,) = alarms(temps(rows[:600]), through := pipeline())
    list(through.roster.accept(list(through.roster.devices.values()), 600))
    assert not alarms(temps(rows[600:], start=600), through)
    assert closings(through) == [(first.id, "accepted")]


def test_small_steps_add_up_within_an_incident():
    rows = noise(900, 1)[:, 0] / 10 + np.repeat([0, 1.5, 3], 300)
    first, second = alarms(temps(rows.tolist()), rules=[{"at_least": 2}])
    assert (first.suppressed, second.suppressed, second.incident) == ("rule", None, first.id)


def test_a_limit_works_from_the_first_reading_and_raises_one_incident():
    rules = [{"above": 80, "severity": "warning"}, {"above": 90}, {"below": 0}]
    opening, worse, end = alarms(temps([85, 86, 70, 85, 95, 99, 85, *[70] * 12]), rules=rules)
    assert [(it.detected.index, it.severity) for it in (opening, worse, end)] == [
        (0, "warning"),
        (4, "critical"),
        (16, "info"),
    ]
    assert opening.summary == "temp is 85, above its limit of 80"
    assert (opening.incident, worse.incident, worse.ends, end.ends) == (opening.id, opening.id, None, opening.id)
    assert worse.excerpt.values == [[85, 86, 70, 85, 95]]
    assert alarms(temps([-1]), rules=rules)[0].summary == "temp is -1, below its limit of 0"
    assert not alarms(temps([80, 0, None]), rules=rules)


def test_a_field_that_hovers_at_its_limit_settles_into_one_incident():
    found = alarms(temps((noise(20_000, 1)[:, 0] + 88.4).tolist()), rules=HOT)
    assert 1 <= sum(alarm.incident == alarm.id for alarm in found) <= 5


def test_a_late_reading_passes_no_limit_and_a_folded_one_does():
    log = [{"time": 1_700_000_000 + second, "temp": 20 + second % 3} for second in range(40)]
    assert not alarms(records([*log, {"time": 1_700_000_020, "temp": 99}]), rules=HOT)
    (alarm,) = alarms(records([*log, {"time": 1_700_000_041, "temp": 99}]), rules=HOT, period="1d")
    assert (alarm.detected.offset, alarm.fields[0].name) == (40, "temp")


def test_limits_and_labels_do_not_depend_on_batches_or_restarts():
    def device(seed):
        rows = readings(stepped(400, 2, 250, size=6, seed=seed), NAMES)
        return records(
            [row | ({"site": f"s{at // 90}"} if at % 7 == seed else {}) for at, row in enumerate(rows)], b"%d" % seed
        )

    log, settings = interleaved(map(device, range(3))), {"rules": [{"above": 2.3}], "labels": ["site"]}
    whole, found, saved = alarms(log, **settings), [], {}
    for start in range(0, len(log), 37):
        found += alarms(log[start : start + 37], through := pipeline(saved, **settings))
        saved |= through.roster.take_changed()
    assert msgspec.json.encode(found) == msgspec.json.encode(whole)
    assert {alarm.detector for alarm in whole} == {"limit", "rff-mmd"}
    assert {alarm.labels["site"] for alarm in whole if 270 > alarm.detected.index > 190} == {"s2"}


def test_labels_are_copied_as_text_and_not_watched():
    through = pipeline(rules=HOT, labels=["meta.site", "firmware", "absent"])
    log = records([{"temp": 20, "firmware": 2, "meta": {"site": "Köln"}}] * 9 + [{"temp": 99, "firmware": 3}])
    assert alarms(log, through)[0].labels == {"meta.site": "Köln", "firmware": "3"}
    assert through.peek(b"pump")[0].names == ("temp",)
    line = b"pump,site=north temp=99 1700000000000000000"
    assert alarms(records([line]), rules=HOT, labels="site", format="influx")[0].labels == {"site": "north"}


@pytest.mark.parametrize("form", ["wide", "long", "lines"])
def test_replay_takes_labels_from_a_file(form, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        '[kafka]\nbrokers = "127.0.0.1:1"\n[[streams]]\ntopic = "t"\nlabels = ["site"]\n[[streams.rules]]\nabove = 90'
    )
    columns = {"time": [1_700_000_000 + at for at in range(4)], "site": ["7", "a", "b", ""]}
    values = {"tag": ["temp"] * 4, "value": [1, 2, 3, 99]} if form == "long" else {"temp": [1, 2, 3, 99]}
    path = write_csv(tmp_path / "pump.csv", **columns, **values)
    if form == "lines":
        rows = [dict(zip(columns | values, row, strict=True)) for row in zip(*(columns | values).values(), strict=True)]
        (path := tmp_path / "pump.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [alarm["labels"] for alarm in replay(path, "--config", config)] == [{"site": "b"}]


def test_muted_rows_teach_nothing_and_a_lasting_change_alarms_after_them():
    before, after = readings(noise(300, 2), NAMES), readings(noise(100, 2, seed=1) + np.array([95, 0]), NAMES)
    maintenance = records(readings(noise(300, 2, seed=2) + np.array([95, 0]), NAMES), start=300)
    through, saved = pipeline(rules=HOT), {}
    alarms(records(before), through)
    through.mutes = ["pu*"]
    held = alarms(maintenance, through)
    assert {(alarm.detector, alarm.suppressed) for alarm in held} == {("limit", "mute"), ("rff-mmd", "mute")}
    saved |= through.roster.take_changed()
    found = alarms(records(after, start=600), pipeline(saved, rules=HOT))
    unmuted = alarms(records(before) + records(after, start=600), rules=HOT)
    assert places(found) == [(index + 300, onset + 300, statistic) for index, onset, statistic in places(unmuted)]
    assert [alarm.suppressed for alarm in found] == [None, None]


def test_a_key_that_begins_under_a_mute_begins_again_after_it():
    through = pipeline(rules=HOT)
    through.mutes = ["pump"]
    found = alarms(temps([99]) + temps([99], b"other", 1), through)
    through.mutes = []
    found += alarms(temps([99], start=2), through)
    assert [(alarm.key, alarm.suppressed) for alarm in found] == [("pump", "mute"), ("other", None), ("pump", None)]
    assert through.rows_seen() == {b"pump": 2, b"other": 1}


@pytest.mark.parametrize("reason", ["accepted", "reset", "expired"])
def test_an_incident_is_closed_once_even_if_its_key_is_only_on_disk(reason):
    (alarm,) = alarms(temps([99]), first := pipeline(rules=HOT))
    roster = (through := pipeline(first.roster.take_changed(), rules=HOT)).roster
    for _ in range(2):
        if reason == "accepted":
            list(roster.accept(list(roster.devices.values()), 1))
        elif reason == "reset":
            roster.reset(b"pump", 1)
        else:
            roster.expire(1, 1)
    assert closings(through) == [(alarm.id, reason)]
    assert len(alarms(temps([99, *[20] * 10][: 11 if reason == "accepted" else 1], start=1), through)) == (
        reason != "accepted"
    )


def test_a_silence_waits_for_its_mute_and_is_closed_when_the_key_is_heard():
    settings = {"silence_seconds": 60, "labels": ["site"]}
    alarms(records([{"temp": 1, "site": "a"}]), first := pipeline(**settings))
    saved = first.roster.take_changed()
    through = pipeline(saved, **settings)
    through.mutes = ["*"]
    assert not through.silences(100, 1)
    through.mutes = []
    ((_, silence),) = through.silences(100, 1)
    assert silence.labels == {"site": "a"}
    alarms(temps([1, 2], start=1), through := pipeline(saved | through.roster.take_changed(), **settings))
    assert closings(through) == [(silence.id, "heard")]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"rules": [{"above": 1, "below": 2}]}, "swap the two"),
        ({"rules": [{"above": 1}], "kind": "audio"}, "kind sensor"),
        ({"rules": [{"at_least": -1}]}, "greater than 0"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        StreamConfig(topic="t", **settings)
