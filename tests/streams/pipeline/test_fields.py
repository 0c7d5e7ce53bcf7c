"""A key follows what its device keeps sending, and an odd record costs no more than itself."""

import json
import tracemalloc

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.formats.reader import Reader
from tests.streams.pipeline.support import alarms, interleaved, pipeline, places
from tests.support import noise, readings, records, stepped

ROWS = readings(stepped(700, 2, 500, size=6))
CLEAN = places(alarms(records(ROWS)))


def watched(through, key=b"pump"):
    return through.peek(key)[0].names


@pytest.mark.parametrize("text", ["N/A", "???", "ERR", "sensor fault 17"])
def test_text_in_a_field_is_a_missing_value_and_is_counted(text):
    def with_flow(value):
        return records([row | {"flow": value} if at % 10 == 9 else row for at, row in enumerate(ROWS)])

    through = pipeline()
    outcome = through.process(with_flow(text))
    assert places(raised.alarm for raised in outcome.alarms) == places(alarms(with_flow(None))) != []
    assert (outcome.dead_letters, through.tally.unreadable) == ([], {"flow": 70})


@pytest.mark.parametrize("digits_at", [[0], [0, 1], [300], range(5, 700, 7)])
def test_a_text_id_that_is_sometimes_all_digits_is_no_field(digits_at):
    values = [row | {"ref": str(10**5 + at) if at in digits_at else f"{at}f3a"} for at, row in enumerate(ROWS)]
    through = pipeline()
    assert (places(alarms(records(values), through)), watched(through)) == (CLEAN, ("pressure", "flow"))


@pytest.mark.parametrize("first", ["N/A", "warming up"])
def test_quoted_numbers_that_follow_text_are_watched(first):
    values = [{"flow": row["flow"], "pressure": str(row["pressure"]) if at else first} for at, row in enumerate(ROWS)]
    assert [alarm.fields[0].name for alarm in alarms(records(values))] == ["pressure"]


@pytest.mark.parametrize(("wrong", "count", "refused"), [([1, 2], 1, 0), (7, 3, 2), ([1, 2, 3], 50, 7)])
def test_a_key_follows_the_shape_that_its_device_keeps_sending(wrong, count, refused):
    outcome = pipeline().process(records([wrong] * count + ROWS))
    assert len(outcome.dead_letters) == refused
    assert [raised.alarm.onset.index for raised in outcome.alarms] == [CLEAN[0][1] + count - refused]


def test_stray_records_of_another_shape_cost_only_themselves():
    values = [value for at, row in enumerate(ROWS) for value in [row, *[[1, 2]] * (at > 9) * (at % 4)]]
    assert places(alarms(records(values))) == CLEAN


@pytest.mark.parametrize("lasts", [1, 3, 20])
def test_names_that_keep_changing_neither_pile_up_nor_blind_the_key(lasts):
    rows = readings(stepped(4000, 2, 3800, size=6))
    through = pipeline()
    found = alarms(records([row | {f"f{at // lasts}": 1.5} for at, row in enumerate(rows)]), through)
    assert (3800, "pressure") in [(alarm.onset.index, alarm.fields[0].name) for alarm in found]
    assert len(watched(through)) < 16


def test_a_field_that_has_gone_is_dropped_when_another_comes():
    through = pipeline()
    through.process(records(ROWS[:100] + [{"flow": 1}] * 300 + [{"flow": 1, "rpm": 2}] * 5))
    assert watched(through) == ("flow", "rpm")


def test_fields_that_come_one_to_a_record_are_all_watched():
    through = pipeline()
    through.process(records([{f"tag{at % 300}": 1.5} for at in range(1500)]))
    assert len(watched(through)) == 300


@pytest.mark.parametrize("alone", [False, True])
def test_a_field_of_a_few_words_is_watched_as_a_mode(alone):
    calm = readings(noise(700, 2))
    values = [{"state": "ON" if at < 500 else "FAULT"} | ({} if alone else row) for at, row in enumerate(calm)]
    (alarm,) = alarms(records(values))
    assert (alarm.onset.index, alarm.fields[0].name[:6]) == (500, "state=")


def test_constant_text_labels_and_free_text_are_no_modes():
    words = ["".join(np.random.default_rng(at).choice(list("abcdef"), 6)) for at in range(700)]
    values = [row | {"site": "north", "batch": "ab"[at > 300], "msg": words[at]} for at, row in enumerate(ROWS)]
    through = pipeline()
    assert (places(alarms(records(values), through)), watched(through)) == (CLEAN, ("pressure", "flow"))


def test_keys_with_their_own_fields_share_a_bank_and_keep_their_names():
    log = interleaved(records(readings(stepped(400, 2, 300), [f"a{n}", f"b{n}"]), b"%d" % n) for n in range(5))
    through = pipeline()
    assert [(alarm.key, alarm.fields[0].name) for alarm in alarms(log, through)] == [
        (f"{n}", f"a{n}") for n in range(5)
    ]
    assert len({id(through.peek(key)[1]) for key in through.keys()}) == 1  # noqa: SIM118


def test_one_batch_of_wide_keys_is_taken_within_the_memory_allowed():
    rows = [{"id": n % 60, "m": row} for n, row in enumerate(noise(120, 1000).round(2).tolist())]
    saved = {}
    through = pipeline(saved, key="field:id", values="m", time="t")
    rest = Reader(through.stream, "sensor").read(records([rows])).readings
    through.apply(rest.take(np.array([0])))  # compiles
    through = pipeline(saved, key="field:id", values="m", time="t")
    key_bytes = through.roster.detector.bank(1000, None).key_bytes
    through.most_growth = 4 * key_bytes
    tracemalloc.start()
    while rest:
        through.apply(rest)
        assert through.roster.first_unsaved() == 0
        saved |= dict.fromkeys(through.roster.take_changed(), b"")
        through.roster.evict(through.roster.least_recent(1e12))
        rest = through.put_off
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert through.rows_seen() == {b"%d" % n: 2 for n in range(60)}
    assert peak < 20 * key_bytes


def test_keys_that_are_moved_out_of_a_mostly_empty_bank_go_on_unchanged():
    log = interleaved(records(ROWS, b"%d" % n) for n in range(6))
    through = pipeline(saved := {})
    through.process(log[: 6 * 495])
    saved |= through.roster.take_changed()
    bank = through.peek(b"5")[1]
    through.roster.evict([through.roster.devices[b"%d" % n] for n in range(4)])
    assert through.peek(b"5")[1] is not bank
    assert places(alarms(log[6 * 495 :], through)) == CLEAN * 6


NAMES = st.sampled_from(["time", "ts", "pressure", "flow", "state", "id", "a=b", ""])
TEXTS = st.sampled_from(["ON", "OFF", "N/A", "007", "12", "3f", "1e999", "2031-01-01T00:00:00Z", "\ud800"])
SCALARS = TEXTS | st.none() | st.booleans() | st.floats() | st.sampled_from([0, 1.7e9, 4e9, 1.7e18, 10**400])
MEMBERS = SCALARS | st.lists(SCALARS, max_size=3)
ODD = (MEMBERS | st.dictionaries(NAMES, MEMBERS, max_size=4)).map(lambda it: json.dumps(it).encode()) | st.binary(
    max_size=5
)
BURSTS = st.lists(st.tuples(ODD, st.sampled_from([1, 1, 2, 4, 20])), max_size=10)
SOUND = [row | {"time": 1.7e9 + at} for at, row in enumerate(readings(stepped(1000, 2, 900, size=8, seed=1)))]
NEIGHBOUR = [row | {"time": 1.7e9 + at} for at, row in enumerate(readings(stepped(1200, 2, 150, size=6)))]


@settings(max_examples=150)
@given(BURSTS, st.sampled_from([0, 30]))
def test_whatever_one_key_is_sent_the_others_are_unchanged_and_it_is_judged_again(bursts, start):
    sent = [*SOUND[:start], *(value for value, times in bursts for _ in range(times)), *SOUND[start:]]
    log = interleaved([records(sent, b"odd"), records((NEIGHBOUR * 2)[: len(sent)], b"other")])
    for record in log:
        record.timestamp = -1
    found = alarms(log)
    assert places(it for it in found if it.key == "other") == places(alarms(log[1::2]))
    last = [alarm for alarm in found if alarm.key == "odd"][-1]
    assert (last.fields[0].name, last.onset.time) == ("pressure", "2023-11-14T22:28:20Z")


@settings(max_examples=150)
@given(BURSTS, st.integers(1, 9), st.sampled_from([None, "1d"]))
def test_neither_batches_nor_restarts_change_what_a_key_learns(bursts, size, period):
    log = records([value for value, times in bursts for value in [value] * times + SOUND[times : times + 2]])
    whole, saved, letters = pipeline(period=period), {}, []
    expected = [reason for _, reason in whole.process(log).dead_letters]
    for at in range(0, len(log), size):
        through = pipeline(saved, period=period)
        letters += [reason for _, reason in through.process(log[at : at + size]).dead_letters]
        saved |= through.roster.take_changed()
    assert (letters, msgspec.json.encode(list(saved.values()))) == (
        expected,
        msgspec.json.encode(list(whole.roster.take_changed().values())),
    )
