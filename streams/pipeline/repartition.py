"""Typed readings on their way through a repartition topic, many to a message.

A message also carries the records that its readings came from, so that a dead letter is always the producer's own.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numba
import numpy as np

from detectors.compiled import Ints
from streams.alarms.dead_letter import DeadLetter
from streams.config import Kind, ReadingConfig
from streams.formats.reader import Reader
from streams.pipeline.device import Origins, Place
from streams.records.readings import Readings, copied, distinct, joined, pack, unpack
from streams.records.record import Headers, Original, Record

HEADERS: Headers = [("shiftwatch.readings", b"1")]
# The first release wrote one reading to a message, in plain JSON, with its place in this header.
_ORIGIN_HEADER, _ORIGIN = "shiftwatch.origin", struct.Struct("<iqqiq")
_NOWHERE = -(2**62), 0, 0
_STRANGER = "written to the repartition topic by something other than a worker"


def by_target(readings: Readings, partition: int, era: int, targets: int) -> dict[int, Readings]:
    """The readings of a source partition, by the partition of the repartition topic that their keys go to."""
    records = [Original(it.key, it.value, it.headers, partition, it.offset, it.timestamp) for it in readings.records]
    entries = copied(readings.entries)
    entries["era"], entries["partition"], entries["origin"] = era, partition, entries["offset"]
    readings = msgspec.structs.replace(readings, entries=entries, records=records)
    target_of = (np.fromiter(map(zlib.crc32, readings.keys), np.int64) % targets)[entries["key"]]
    return {target: readings.take(target_of == target) for target in np.flatnonzero(np.bincount(target_of)).tolist()}


def messages(readings: Readings, largest: int) -> Iterator[tuple[bytes, Readings]]:
    """Each with the readings in it. Only a message of one reading can be over `largest`.

    A record that would take up most of a message goes without its value, and a dead letter then only points to it.
    """
    readings = readings.compacted()
    if len(value := pack(readings)) > largest:
        light = [_lightened(it) if len(it.value or b"") > largest // 2 else it for it in readings.records]
        value = value if light == readings.records else pack(msgspec.structs.replace(readings, records=light))
    if len(value) <= largest or len(readings) == 1:
        yield value, readings
        return
    for part in np.array_split(np.arange(len(readings)), min(len(readings), 1 + len(value) // largest)):
        yield from messages(readings.take(part), largest)


def _lightened(record: Record) -> Record:
    return msgspec.structs.replace(record, value=b"")  # type: ignore[type-var]


def repartitioned(records: Sequence[Record], kind: Kind) -> tuple[Readings, list[DeadLetter]]:
    """From a repartition topic's records. Each reading's `offset` is that of its message."""
    batches, letters, reader = [], list[DeadLetter](), None
    for record in records:
        headers = dict(record.headers)
        try:
            if HEADERS[0][0] in headers:
                batch = unpack(record.value or b"")
            else:
                reader = reader or Reader(ReadingConfig(), kind)
                batch = _from_first_release(record, headers.get(_ORIGIN_HEADER) or b"", reader, letters)
        except (ValueError, struct.error):
            letters.append(DeadLetter(record, _STRANGER))
            continue
        batch.entries["offset"] = record.offset
        batches.append(batch)
    return joined(batches), letters


def _from_first_release(record: Record, origin: bytes, reader: Reader, letters: list[DeadLetter]) -> Readings:
    partition, era, offset, number, timestamp = _ORIGIN.unpack(origin)
    batch, problems = reader.read([original := Original(record.key, record.value, (), partition, offset, timestamp)])
    batch.entries[["era", "partition", "origin", "number"]] = era, partition, offset, number
    letters += [DeadLetter(original, problem) for problem in problems.values()]
    return batch


def from_new_origins(
    readings: Readings, reached: Sequence[Origins | None]
) -> tuple[Readings, Iterable[tuple[int, int, Place]]]:
    """The readings beyond what each key has `reached`, and then the place of each key in each source partition.

    A repartition topic repeats readings after a crash, but each first comes in its source's order.
    """
    entries = readings.entries
    examples, pair_of = distinct(entries["partition"] * len(reached) + entries["key"])
    keys, partitions = entries["key"][examples].tolist(), entries["partition"][examples].tolist()
    known = [(reached[key] or {}).get(partition, _NOWHERE) for key, partition in zip(keys, partitions, strict=True)]
    places = np.array(known, np.int64).reshape(-1, 3)
    is_new = _advance(places, pair_of, np.column_stack([entries[name] for name in ("era", "origin", "number")]))
    return readings if is_new.all() else readings.take(is_new), zip(
        keys, partitions, zip(*places.T.tolist(), strict=True), strict=True
    )


@numba.njit(cache=True)
def _advance(places: Ints, pair_of: Ints, origins: Ints) -> Any:
    is_new = np.zeros(len(origins), np.bool_)
    for at, pair in enumerate(pair_of):
        if (origins[at, 0], origins[at, 1], origins[at, 2]) > (places[pair, 0], places[pair, 1], places[pair, 2]):
            is_new[at], places[pair] = True, origins[at]
    return is_new
