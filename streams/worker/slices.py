"""How many of a partition's records are applied together.

Reaching a key's state in memory costs more than judging one of its rows. So a large fleet that has fallen behind is
read in slices with several records for each key, each slice made of many fetches.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from faust.types import TP

from streams.worker.faust_internals import Fetched

_RECORDS_PER_KEY = 8
# A stop waits for a slice, and several slices wait in memory.
_LEAST_RECORDS, _MOST_RECORDS = 8192, 262_144
_BYTES_PER_RECORD = 192  # a slice of larger records has fewer of them

Read = Callable[[Mapping[TP, int]], Awaitable[dict[TP, Fetched]]]


def slice_length(keys: int, records: Sequence[Any]) -> int:
    """For a partition with so many keys in memory, whose records are like these."""
    count = min(max(_LEAST_RECORDS, _RECORDS_PER_KEY * keys), _MOST_RECORDS)
    size = len(records[0].value or b"") if records else 0
    return max(1, count * _BYTES_PER_RECORD // max(_BYTES_PER_RECORD, size))


async def read_slices(read: Read, positions: Mapping[TP, int], keys: Mapping[TP, int]) -> dict[TP, Fetched]:
    """Reads on in each partition while the broker has more, and another fetch like the last would fit its slice."""
    found = latest = await read(positions)
    while wanted := {
        tp: it.end
        for tp, it in latest.items()
        if it.end is not None
        and it.has_more
        and 0 < len(it.records) <= slice_length(keys[tp], it.records) - len(found[tp].records)
    }:
        # An offset that is out of range is met again by the next call, after what came before it.
        latest = {tp: it for tp, it in (await read(wanted)).items() if it.end is not None}
        for tp, it in latest.items():
            found[tp].records.extend(it.records)
            found[tp] = it._replace(records=found[tp].records)
    return found
