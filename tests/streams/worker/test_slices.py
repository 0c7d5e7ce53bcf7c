import asyncio

import pytest
from faust.types import TP

from streams.records.record import Original
from streams.worker.faust_internals import Fetched
from streams.worker.slices import read_slices, slice_length

LARGE, SMALL, FETCH = TP("t", 0), TP("t", 1), 5000
KEYS = {LARGE: 5000, SMALL: 100}


def read_from(end, trouble_at=None, trouble=None):
    """Both partitions hold `end` records. The large one's fetch at `trouble_at` gives `trouble`, or nothing."""

    async def read(positions):
        found = {}
        for tp, start in positions.items():
            stop = min(end, start + FETCH)
            found[tp] = Fetched([Original(b"", b"1", offset=at) for at in range(start, stop)], stop, stop < end)
            assert stop > start, "it waited for records that the broker does not have"
        if positions.get(LARGE) == trouble_at:
            found[LARGE] = trouble
        return {tp: it for tp, it in found.items() if it}

    found = asyncio.run(read_slices(read, dict.fromkeys(KEYS, 0), KEYS))
    for records, reached, _ in found.values():
        assert [record.offset for record in records] == list(range(reached or 0))
    return {tp: it.end for tp, it in found.items()}


def test_a_backlog_is_read_eight_records_for_each_key_at_a_time():
    assert read_from(100_000) == {LARGE: 40_000, SMALL: FETCH}


def test_a_partition_that_has_caught_up_waits_for_no_more():
    assert read_from(12_000) == {LARGE: 12_000, SMALL: FETCH}


@pytest.mark.parametrize("trouble", [None, Fetched([], None)], ids=["no answer", "out of range"])
def test_what_was_read_before_a_fetch_failed_is_kept(trouble):
    assert read_from(100_000, 2 * FETCH, trouble)[LARGE] == 2 * FETCH


def test_a_first_offset_that_is_out_of_range_is_reported():
    assert read_from(100_000, 0, Fetched([], None))[LARGE] is None


@pytest.mark.parametrize("size", [0, 200, 10_000, 10**8])
def test_a_slice_is_bounded_whatever_the_fleet_and_its_records(size):
    length = slice_length(10**7, [Original(b"", bytes(size))])
    assert 1 <= length <= 300_000
    assert length == 1 or length * size < 60e6
