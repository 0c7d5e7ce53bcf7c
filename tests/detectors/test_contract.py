"""What every detector and method promises."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectors import RFFMMD, FunctionalCUSUM, OtherSettingsError, StateError
from tests.support import noise

MAKERS = {
    "rff-mmd adaptive": RFFMMD,
    "rff-mmd adaptive alpha": partial(RFFMMD, alpha=0.001),
    "rff-mmd paper": partial(RFFMMD, method="paper", arl=1000),
    "rff-mmd paper alpha": partial(RFFMMD, method="paper", alpha=0.05, bandwidth=3.0),
    "cusum adaptive": partial(FunctionalCUSUM, arl=100_000),
    "cusum paper": partial(FunctionalCUSUM, method="paper", alpha=0.001, horizon=60),
    "cusum paper bootstrap": partial(FunctionalCUSUM, method="paper", alpha=0.001, horizon=60, calibration="bootstrap"),
}
WIDTH, FIRST, SECOND = 6, 300, 700
pytestmark = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def two_changes(seed=0, missing=0.0):
    rows = noise(1100, WIDTH, seed)
    rows[FIRST:SECOND] += 5
    rows[np.random.default_rng(seed).random(rows.shape) < missing] = np.nan
    return rows


def places(changes):
    return [(change.index, change.onset) for change in changes]


@pytest.mark.parametrize("missing", [0, 0.1])
def test_finds_a_change_and_goes_on_to_the_next(make, missing):
    first, second = make().update_many(two_changes(missing=missing))
    assert FIRST <= first.index < FIRST + 150
    assert SECOND <= second.index < SECOND + 150
    for change, truth in ((first, FIRST), (second, SECOND)):
        # The published RFF-MMD can only name the edge of a window.
        coarse = (make().name, make().settings.method) == ("rff-mmd", "paper")
        assert abs(change.onset - truth) <= ((change.index - change.onset) / 2 if coarse else 2)
        assert change.onset <= change.index
        assert change.statistic > change.threshold


def test_describes_the_change_in_the_users_units(make):
    rows = 100 + two_changes()
    change = make().update_many(rows)[0]
    before, after, columns = (
        (np.mean(change.curve.before), np.mean(change.curve.after), slice(None))
        if change.curve
        else (change.fields[0].before.mean, change.fields[0].after.mean, change.fields[0].column)
    )
    assert before == pytest.approx(100, abs=0.5)
    # The published RFF-MMD's onset is coarse, so it describes only the later of the rows from there.
    first = change.onset if make().settings.method == "adaptive" else max(FIRST, change.onset)
    assert after == pytest.approx(rows[first : change.index + 1, columns].mean(), abs=0.3)
    assert 3 < change.magnitude < 7


@given(cuts=st.lists(st.tuples(st.integers(0, 1100), st.booleans()), max_size=8), seed=st.integers(0, 3))
def test_neither_batching_nor_restoring_changes_the_output(make, cuts, seed):
    rows = two_changes(seed, missing=0.05 * seed)
    whole, detector, found, start = make(), make(), [], 0
    for stop, restore in [*sorted(cuts), (len(rows), False)]:
        found += detector.update_many(rows[start:stop])
        start = stop
        if restore:
            detector = type(detector).from_bytes(detector.to_bytes())
    assert repr(found) == repr(whole.update_many(rows))
    assert detector.to_bytes() == whole.to_bytes()


def test_restoring_after_every_single_row_changes_nothing(make):
    rows, detector, found = two_changes()[:500], make(), []
    for row in rows:
        found.append(detector.update(row))
        detector = type(detector).from_bytes(detector.to_bytes())
    assert list(filter(None, found)) == make().update_many(rows) != []


def test_keys_in_a_bank_do_not_affect_each_other(make):
    streams, bank = [two_changes(seed) for seed in range(3)], make().bank(WIDTH)
    reused = bank.open()
    bank.update(np.full(400, reused), streams[0][:400] * 9, np.zeros(400))
    bank.close(reused)
    keys = [bank.open() for _ in streams]
    rows = np.stack(streams, axis=1).reshape(-1, WIDTH)
    found = bank.update(np.tile(keys, 1100), rows, np.arange(len(rows), dtype=float))
    for number, stream in enumerate(streams):
        changes = [change for at, change in found if at % 3 == number]
        assert places(changes) == places(make().update_many(stream))
        assert [change.onset_stamp for change in changes] == [3 * change.onset + number for change in changes]


def test_an_offset_of_a_trillion_changes_nothing(make):
    rows = np.round(two_changes() * 64) / 64
    found, expected = make().update_many(rows + 2.0**40), make().update_many(rows)
    np.testing.assert_allclose(places(found), places(expected), atol=1)


@pytest.mark.parametrize("value", [0.0, 0.1, np.nan])
def test_a_constant_or_empty_stream_is_quiet(make, value):
    assert make().update_many(np.full((400, WIDTH), value)) == []


def test_the_largest_numbers_do_not_poison_the_state(make):
    rows = np.vstack([noise(200, WIDTH), [1.7e308, -1.7e308] * 3, two_changes(1)])
    assert any(201 + SECOND <= change.index < 350 + SECOND for change in make().update_many(rows))


@pytest.mark.parametrize(
    ("bad", "message"),
    [([[0.0] * 6, [0, 0, np.inf, 0, 0, 0]], "row 1 has an infinite value in column 2"), ([[1.0]], "6 values, not 1")],
)
def test_bad_rows_are_refused_and_leave_no_trace(make, bad, message):
    detector = make()
    detector.update_many(noise(120, WIDTH))
    before = detector.to_bytes()
    with pytest.raises(ValueError, match=message):
        detector.update_many(bad)
    assert detector.to_bytes() == before


def test_takes_lists_integers_and_any_memory_layout(make):
    rows = np.round(two_changes() * 100)[:450]
    frozen = rows.copy()
    frozen.flags.writeable = False
    for same in (rows.tolist(), rows.astype(int), np.asfortranarray(rows), frozen):
        assert make().update_many(same) == make().update_many(rows)


def test_too_wide_a_row_is_refused(make):
    with pytest.raises(ValueError, match=f"1 to {make().widest} values"):
        make().update(np.zeros(make().widest + 1))


def test_unusable_state_is_refused(make):
    detector = make()
    detector.update_many(noise(120, WIDTH))
    state, own = detector.to_bytes(), type(detector)
    other = FunctionalCUSUM if own is RFFMMD else RFFMMD
    for reader, data, message in (
        (own, b"", "not a shiftwatch"),
        (own, state[:-1], "damaged"),
        (own, state[:3] + b"\x63" + state[4:], "format 99"),
        (other, state, "belongs to"),
    ):
        with pytest.raises(StateError, match=message):
            reader.from_bytes(data)
    with pytest.raises(OtherSettingsError):
        make(seed=5).bank(WIDTH).load(state)
