"""State over time."""

import logging

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors import StateError
from streams.pipeline.pipeline import NO_ROOM
from streams.worker import parts
from tests.streams.pipeline import format_1
from tests.streams.pipeline.support import alarms, interleaved, pipeline, places
from tests.support import readings, records, stepped

ROWS = stepped(400, 2, 300, size=6)
LOG = records(readings(ROWS))


def saved_after(batch, **settings):
    through = pipeline(**settings)
    through.process(batch)
    return through.roster.take_changed()


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(0, 3), st.sampled_from(["crash", "evict", ""])), max_size=9))
def test_saving_in_turn_evicting_and_crashing_give_the_same_alarms(steps):
    log = interleaved(records(readings(stepped(400, 2, 150 + 50 * n, seed=n)), b"%d" % n) for n in range(3))
    saved, found, committed, applied = {}, {}, 0, 0
    through = pipeline(saved)
    for more, keys, then in [*steps, (len(log), 3, "")]:
        for alarm in alarms(log[applied : applied + more], through):
            assert found.setdefault(alarm.id, alarm) == alarm
        applied = min(len(log), applied + more)
        saved |= through.roster.take_changed(keys) if keys else {}
        committed = applied if (first := through.roster.first_unsaved()) is None else first
        if then == "evict":
            through.roster.evict(through.roster.least_recent(1e9))
        elif then == "crash":
            through, applied = pipeline(saved), committed
    assert sorted(places(found.values())) == sorted(places(alarms(log)))
    assert len(found) == 3
    assert pipeline(saved).rows_seen() == {b"0": 400, b"1": 400, b"2": 400}


def test_a_key_that_has_alarmed_is_saved_out_of_turn():
    through = pipeline()
    through.process(records([1], b"early") + records(readings(ROWS), start=1))
    assert list(through.roster.take_changed(0)) == [b"pump"]
    assert through.roster.first_unsaved() == 0


def test_offsets_of_an_earlier_era_swallow_nothing():
    (alarm,) = alarms(records(readings(ROWS[290:])), pipeline(saved_after(LOG[:290]), era=1))
    assert alarm.onset.index == 300


@pytest.mark.parametrize(("trusts", "rows"), [(True, 290), (False, 400)])
def test_where_offsets_may_be_used_twice_new_timestamps_count(trusts, rows):
    through, later = pipeline(saved_after(LOG[:290])), records(readings(ROWS[290:]))
    for record in later:
        record.timestamp += 10**6
    through.trusts_offsets = trusts
    through.process(LOG[:290])
    through.process(later)
    assert through.rows_seen() == {b"pump": rows}


def test_other_settings_start_a_key_afresh_and_keep_its_count(caplog):
    (alarm,) = alarms(LOG, pipeline(saved_after(LOG[:100]), seed=1))
    assert alarm.onset.index == 300
    assert "settings have changed" in caplog.text


def test_another_run_length_keeps_what_was_learnt(caplog):
    (alarm,) = alarms(LOG, pipeline(saved_after(LOG[:295]), arl=1e8))
    assert alarm.onset.index == 300
    assert "settings have changed" not in caplog.text


def test_rows_that_are_read_differently_are_not_taken_for_the_old_ones(caplog):
    through = pipeline(saved_after(records(ROWS[:100].tolist())), kind="audio")
    outcome = through.process(records([{"features": [50, 50, 50]}] * 20, start=100))
    assert (outcome, through.rows_seen()) == (([], []), {b"pump": 120})
    assert "read differently" in caplog.text


def test_named_fields_keep_their_state_when_another_is_left_out(caplog):
    caplog.set_level(logging.INFO)
    through = pipeline(saved_after(LOG[:290]), ignore=["flow"])
    (alarm,) = alarms(records(readings(ROWS[290:, :1], ["pressure"]), start=290), through)
    assert (alarm.onset.index, alarm.fields[0].name) == (300, "pressure")
    assert "go on from their saved state" in caplog.text


def test_state_of_a_newer_format_is_refused():
    with pytest.raises(StateError, match="format 3, and this version of shiftwatch reads up to 2"):
        pipeline({b"pump": b"\x03..."})


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_offset_swallows_no_record(version, caplog):
    released = parts.join(b"pump", msgspec.msgpack.decode(format_1.PATH.read_bytes())["sensor"].get)
    state = bytearray(released if version == 1 else saved_after(LOG[:100])[b"pump"])
    state[18] ^= 1  # a high byte of the offset
    assert [alarm.onset.index for alarm in alarms(LOG, pipeline({b"pump": bytes(state)}))] == [300]
    assert "is damaged" in caplog.text


def test_a_damaged_state_starts_afresh_and_says_so(caplog):
    through = pipeline({b"pump": saved_after(LOG[:100])[b"pump"][:-9]})
    assert [alarm.onset.index for alarm in alarms(LOG, through)] == [300]
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("name", format_1.SETTINGS)
def test_the_sample_of_format_1_still_loads(name):
    table, settings = msgspec.msgpack.decode(format_1.PATH.read_bytes())[name], format_1.SETTINGS[name]
    through = pipeline({b"pump": parts.join(b"pump", table.get)}, **settings)
    assert through.rows_seen() == {b"pump": format_1.SAVED_ROWS}
    assert not through.peek(b"pump")[1].is_warming(0)
    resumed, unbroken = alarms(format_1.log_of(name), through), alarms(format_1.log_of(name), **settings)
    assert resumed[0].detected.index == pytest.approx(unbroken[0].detected.index, abs=2)


def test_a_reset_key_forgets_its_fields_and_keeps_its_count():
    saved = saved_after(LOG[:290])
    through = pipeline(saved)
    assert through.roster.reset(b"pump", 290)
    assert not through.roster.reset(b"stranger", 290)
    through = pipeline(saved | through.roster.take_changed(0))
    assert through.process(LOG[:290] + records([[9, 9, 9]] * 10, start=290)) == ([], [])
    assert through.rows_seen() == {b"pump": 300}


def test_only_an_idle_key_that_no_restart_would_read_again_expires():
    through = pipeline()
    through.process(records([1], b"idle") + records([1], b"uncommitted", 1), now=10)
    through.process(records([1], b"busy", 2), now=30)
    assert through.roster.expire(20, committed=3) == 0
    through.roster.take_changed()
    assert through.roster.expire(20, committed=1) == 1
    assert through.roster.take_changed() == {b"idle": None}
    assert (through.keys(), through.roster.cached) == ([b"uncommitted", b"busy"], 2)


def test_the_cap_refuses_only_new_keys():
    through = pipeline(saved_after(records([1], b"old")))
    through.room = 1
    log = [*records([1], b"first", 1), *records([1], b"second", 2), *records([1], b"old", 3)]
    assert through.process(log).dead_letters == [(log[1], NO_ROOM)]


def test_each_silence_gives_one_notice_across_restarts():
    saved = {}
    through = pipeline(saved, silence_seconds=60)
    through.process(LOG[:5], now=100)
    saved |= through.roster.take_changed()
    assert through.silences(159, 5) == []
    ((key, notice),) = through.silences(161, 5)
    assert (key, notice.type, notice.last.index, notice.summary) == (b"pump", "silence", 4, "nothing heard for 0:01:00")
    assert through.silences(999, 5) == []

    through = pipeline(saved, silence_seconds=60)
    assert through.silences(500, 5) == [(key, notice)]
    through = pipeline(saved | through.roster.take_changed(), silence_seconds=60)
    assert through.silences(999, 5) == []
    assert [alarm.onset.index for alarm in alarms(LOG, through)] == [300]
    assert through.silences(999, 400)[0][1].id != notice.id
    assert pipeline(saved).silences(1e9, 5) == []


def test_a_look_at_a_stored_key_leaves_it_out_of_the_cache():
    through = pipeline(saved_after(LOG[:100]))
    shape, bank, slot = through.peek(b"pump")
    assert (shape.names, bank.rows_seen(slot), through.roster.cached) == (("pressure", "flow"), 100, 0)
    assert through.peek(b"stranger") is None
