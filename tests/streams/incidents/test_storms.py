import json

import jsonschema
import msgspec
import numpy as np
import pytest

from streams.alarms.notice import Point
from streams.alarms.silence import make_silence
from streams.config import StreamConfig
from streams.incidents.event import Acceptance, Event, Opening, event_of
from streams.incidents.table import IncidentTable, storms_among
from tests.deploy.test_api import API
from tests.support import replay, write_csv


def opening(number, onset=0.0, at=None, **facts):
    usual = {"stream": "s", "key": f"k{number}", "type": "change", "severity": "warning", "summary": "", "since": None}
    usual |= {"fields": ["flow"], "direction": "down", "labels": {}, "reach": 30, "chance": 0, "least": 5}
    return Opening(f"a{number}", onset if at is None else at, f"a{number}", onset=onset, **usual | facts)


def end(number, at):
    return Event(f"e{number}", at, f"a{number}", ends=True)


@pytest.mark.parametrize("seconds", [0, 1, 10, 60, 110])
@pytest.mark.parametrize("seed", range(5))
def test_a_hundred_keys_give_one_storm_in_at_most_six_notices(seconds, seed):
    times = np.random.default_rng(seed).uniform(0, seconds, 100).tolist()
    events = [opening(n, at) for n, at in enumerate(times)] + [end(n, 1000 + at) for n, at in enumerate(times)]
    first, *_, last = notices = list(storms_among(events))
    assert len(notices) <= 6
    assert {notice.incident for notice in notices} == {first.id}
    assert (last.ends, last.count, notices[-2].count) == (first.id, 100, 100)


@pytest.mark.parametrize(("rate", "is_promised"), [(1e-4, True), (0.01, True), (0.1, True), (5, True), (0.01, False)])
def test_unrelated_incidents_give_none_and_do_not_hide_a_real_one(rate, is_promised):
    times = np.cumsum(np.random.default_rng(0).exponential(1 / rate, 5000)).tolist()
    chance = 30 * rate * is_promised
    events = [opening(n, at, chance=chance) for n, at in enumerate(times)]
    assert not list(storms_among(events))
    assert list(storms_among(events + [opening(-n, times[-500], chance=chance) for n in range(1, 151)]))


def test_it_says_what_its_keys_share_as_the_api_describes():
    labels = [{"site": "south" if n < 3 else "north", "firmware": str(n % 2)} for n in range(20)]
    storm = list(storms_among(opening(n, labels=its) for n, its in enumerate(labels)))[-1]
    assert storm.summary == "20 keys with site=north changed together: flow fell"
    assert storm.groups == {"site": {"north": 17, "south": 3}, "firmware": {"0": 10, "1": 10}}
    described = API["channels"]["alarms"]["messages"]["storm"]["payload"] | {"additionalProperties": False}
    jsonschema.validate(json.loads(msgspec.json.encode(storm)), described)


def test_other_streams_other_times_and_one_key_are_no_storm():
    assert not list(storms_among(opening(n, stream=str(n % 3)) for n in range(12)))
    assert not list(storms_among(opening(n, onset=100.0 * n, at=0) for n in range(50)))
    assert not list(storms_among(opening(n, key="same") for n in range(50)))


def test_those_left_when_it_ends_are_their_own_incidents():
    table = IncidentTable()
    events = [*map(opening, range(30)), *(end(n, 100) for n in range(28)), Event("time", 200)]
    last = [notice for event in events for notice in table.apply(event)][-1]
    assert (last.summary, table.storms) == ("the storm of 30 keys is over; 2 still open", {})
    assert [(it.key, it.storm) for it in table.open.values()] == [("k28", None), ("k29", None)]


def test_a_worse_member_raises_its_severity_at_once():
    table = IncidentTable()
    notices = [it for n in range(6) for it in table.apply(opening(n, severity="critical" if n == 5 else "info"))]
    assert [(notice.count, notice.severity) for notice in notices] == [(5, "info"), (6, "critical")]


def test_an_incident_is_listed_with_its_worst_alarm():
    table = IncidentTable()
    for number, severity in enumerate(["info", "critical", "warning"]):
        table.apply(msgspec.structs.replace(opening(0, severity=severity, summary=severity), id=str(number)))
    assert [(it.alarms, it.alarm, it.summary) for it in table.open.values()] == [(3, "1", "critical")]


def test_repeats_restarts_and_an_end_that_comes_first_change_nothing():
    events = [end(0, 0), *(opening(n, n / 2) for n in range(40)), *(end(n, 99) for n in range(1, 40)), Event("t", 200)]
    table, notices = IncidentTable(), []
    for at in range(len(events)):
        table = IncidentTable.load(table.dump())
        notices += [notice for event in events[max(0, at - 9) : at + 1] for notice in table.apply(event)]
    assert notices == list(storms_among(events))
    assert (notices[-1].ends, table.open) == (notices[0].id, {})


def test_an_accepted_incident_is_closed_even_if_its_key_has_forgotten_it():
    table, accepted = IncidentTable(), Acceptance("x", 10, stream="s", pattern="k[01]")
    assert not [it for event in (*map(opening, range(3)), accepted, end(0, 11)) for it in table.apply(event)]
    assert [(it.key, it.reason) for it in table.apply(Event("t", table.due))] == [("k1", "accepted")]
    assert list(table.open) == ["a2"]


def test_keys_that_go_silent_together_are_a_storm():
    stream, last = StreamConfig(topic="s"), Point(5, "2027-01-01T00:00:00Z")
    events = [event_of(make_silence("s", b"%d" % n, last, 60, {}), stream, 9, 0) for n in range(9)]
    assert list(storms_among(events))[-1].summary == "9 keys went silent together"


@pytest.mark.parametrize(("size", "period"), [(2, 1), (20, 60)])
def test_replay_prints_a_storm(size, period, tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 100))
    values[300:] -= size
    rows, keys = np.indices(values.shape).reshape(2, -1)
    times = 1_700_000_000 + period * (rows + keys / 100)
    path = write_csv(tmp_path / "fleet.csv", time=times, pump=[f"p{key}" for key in keys], flow=values.ravel())
    notices = replay(path, "--key", "pump")
    storms = [notice for notice in notices if notice["type"] == "storm"]
    assert len(storms) <= 6
    assert len({storm["incident"] for storm in storms}) == 1
    assert storms[-1]["count"] >= 0.97 * len({it["key"] for it in notices if it["type"] == "change"}) > 50
    assert (storms[-1]["fields"], storms[-1]["direction"]) == (["flow"], "down")
