"""Detectors saved in format 1 go on from where they were. The samples were written by the release that used it."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from detectors import RFFMMD, FunctionalCUSUM
from tests.support import noise

ROWS = 3000
SAVED = msgspec.msgpack.decode(Path(__file__).with_name("format_1.msgpack").read_bytes())
# Each had taken the first 3,000 rows of its stream.
CASES = {
    "white": (RFFMMD, 8, 0.0),
    "correlated": (RFFMMD, 3, 0.5),
    "single": (RFFMMD, 1, 0.0),
    "curves": (FunctionalCUSUM, 24, 0.0),
    "paper": (RFFMMD, 3, 0.0),
    "paper curves": (FunctionalCUSUM, 12, 0.0),
}
pytestmark = pytest.mark.parametrize("name", CASES)


def resumed(name, seed, step=0):
    detector, width, phi = CASES[name]
    rows = noise(400, width, seed, phi)
    rows[5:] += step * ((np.arange(width) == 0) | (name != "white"))
    return detector.from_bytes(SAVED[name]).update_many(50 + 2 * rows)


def test_an_unchanged_key_stays_quiet(name):
    assert [resumed(name, seed) for seed in range(1, 11)] == [[]] * 10


def test_a_step_five_rows_after_the_upgrade_is_found(name):
    for seed in range(1, 11):
        change = resumed(name, seed, step=4)[0]
        assert ROWS + 5 <= change.index < ROWS + (200 if "paper" in name else 50)
        assert np.mean(change.curve.before if change.curve else change.fields[0].before.mean) == pytest.approx(
            50, abs=1
        )


def test_it_is_saved_again_in_the_present_format(name):
    detector = CASES[name][0]
    saved = detector.from_bytes(SAVED[name]).to_bytes()
    assert (SAVED[name][3], saved[3]) == (1, 2)
    assert detector.from_bytes(saved).to_bytes() == saved
