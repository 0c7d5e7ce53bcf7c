"""Decodes at once the records that differ from an earlier one only in their numbers and times.

A device sends the same text again and again with new numbers in it. So a recurring skeleton is decoded once more by
its format's own parser, with a different marker in place of each number. Where each marker comes out is the template.
There is one only if nothing else changed, which shows that no number bears on the key, the names or `match`. So a
template gives exactly what the parser would, and no format's rules are written twice.

Numbers that do bear on those, such as a device's id or a curve's grid, are pinned: they become part of the skeleton.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from detectors.compiled import Ints
from streams.formats.scan import NO_SKELETON, Scan, Scanner
from streams.records.limits import LONGEST_KEY
from streams.records.readings import Layout, Reading, Readings, distinct, make_rows, new_entries, numbered, row_recipe
from streams.records.record import Original, Record
from streams.records.times import epoch_seconds, is_recent

# Markers pass for times, fit a float32 and an int32 exactly, and the sum of two is no marker.
_FIRST_MARKERS, _MARKER_STEP = (1_600_000_000, 1_700_000_000), 128
# Learning costs as much as parsing ten records, and some skeletons never come again.
_SIGHTINGS_TO_LEARN = 3
_MOST_BYTES_LEARNT, _MOST_SIGHTED = 64 * 1024 * 1024, 500_000
_LARGEST_LEARNT = 256 * 1024
_MOST_NUMBERS_TRIED = 256  # one by one, to find those to pin
_ODD = 0x2545F4914F6CDD1D


class _Template(NamedTuple):
    key: bytes
    layout: Layout
    recipe: bytes  # makes the reading's values from the record's numbers
    time: int  # which of those numbers is the time, or -1


class Templates:
    """`parse` gives a record's reading, or None if it has none, several, or any fault.

    With `takes_kafka_key`, a reading's key is its record's. With `needs_kafka_key`, the parser may read that key.
    """

    def __init__(
        self, scanner: Scanner, parse: Callable[[Record], Reading | None], takes_kafka_key: bool, needs_kafka_key: bool
    ) -> None:
        self._parse, self._takes_key, self._needs_key = parse, takes_kafka_key, needs_kafka_key
        self._scanner = scanner
        self._known: dict[Any, _Template | None] = {}
        self._pins: dict[int, list[int]] = {}
        self._sightings: dict[Any, int] = {}
        self._bytes_learnt = 0

    def read(self, records: Sequence[Record], values: list[bytes]) -> Readings:
        """The readings of those records that a template fits."""
        found, kafka_keys, kafka_key_of = self._scanner.scan(values), [b""], np.zeros(len(records), np.int64)
        if self._takes_key or self._needs_key:
            kafka_keys, kafka_key_of = numbered([record.key or b"" for record in records], len(records))
        skeletons = self._with_pins(found) if self._pins else found.skeletons
        examples, example_of = distinct(skeletons + kafka_key_of * (_ODD * self._needs_key))
        names: list[Any] = skeletons[examples].tolist()
        if self._needs_key:
            names = list(zip(names, map(kafka_keys.__getitem__, kafka_key_of[examples].tolist()), strict=True))
        known = list(map(self._known.get, names))
        if None in known:
            counts = np.bincount(example_of).tolist()
            for at, example in enumerate(examples.tolist()):
                if not known[at] and found.skeletons[example] != NO_SKELETON:
                    known[at] = self._sighted(names[at], counts[at], records[example], values[example])
        if not (templates := list(filter(None, known))):
            return Readings([], [], new_entries(0), np.empty(0))
        fits = np.fromiter(map(bool, known), bool, len(known))
        places = np.flatnonzero(fits[example_of])
        template_of = (np.cumsum(fits) - 1)[example_of[places]]
        keys, layouts, recipes, times = zip(*templates, strict=True)
        starts, time = found.starts[places], np.array(times)[template_of]
        seconds = np.full(len(places), np.nan)
        seconds[time >= 0] = epoch_seconds(found.numbers[(starts + time)[time >= 0]])
        flat, begins = make_rows(found.numbers, starts, recipes, template_of)
        distinct_keys, key_of = (kafka_keys, kafka_key_of[places]) if self._takes_key else numbered(keys)
        distinct_layouts, layout_of = numbered(layouts)
        key_of, layout_of = key_of if self._takes_key else key_of[template_of], layout_of[template_of]
        entries = new_entries(len(places), key=key_of, layout=layout_of, start=begins, seconds=seconds, record=places)
        readings = Readings(distinct_keys, distinct_layouts, entries, flat)
        # To some formats, a small number is a time of another kind than the marker was.
        usual = (time < 0) | is_recent(seconds)
        if max(map(len, kafka_keys)) > LONGEST_KEY:
            usual &= np.array([len(key) <= LONGEST_KEY for key in kafka_keys])[kafka_key_of[places]]
        return readings if usual.all() else readings.take(usual)

    def _with_pins(self, found: Scan) -> Ints:
        skeletons, (examples, example_of) = found.skeletons.copy(), distinct(found.skeletons)
        for number, skeleton in enumerate(found.skeletons[examples].tolist()):
            if pins := self._pins.get(skeleton):
                its = np.flatnonzero(example_of == number)
                skeletons[its] += found.spellings[found.starts[its, None] + pins] @ (_ODD * (2 * np.array(pins) + 1))
        return skeletons

    def _sighted(self, name: Any, times: int, record: Record, value: bytes) -> _Template | None:
        if name in self._known or not 0 < len(value) <= _LARGEST_LEARNT:
            return None
        if len(self._sightings) > _MOST_SIGHTED:
            self._sightings.clear()
        if (times := times + self._sightings.pop(name, 0)) < _SIGHTINGS_TO_LEARN:
            self._sightings[name] = times
            return None
        self._bytes_learnt += 200 + len(value) + len(record.key or b"")
        if self._bytes_learnt > _MOST_BYTES_LEARNT:
            self._known, self._pins, self._bytes_learnt = {}, {}, 0
        found = self._scanner.scan([value])
        skeleton, count = int(found.skeletons[0]), len(found.numbers)
        pins = self._pins.get(skeleton)
        if pins and skeleton == (name[0] if self._needs_key else name):
            return None  # they were found only after this batch was scanned
        template = self._known[name] = self._learn(record, value, count, pins or ())
        if template is None and pins is None and count <= _MOST_NUMBERS_TRIED and (real := self._parse(record)):
            self._pins[skeleton] = self._numbers_to_pin(record, value, count, real)
        return template

    def _numbers_to_pin(self, record: Record, value: bytes, count: int, real: Reading) -> list[int]:
        markers = ([_FIRST_MARKERS[0] if place == at else None for place in range(count)] for at in range(count))
        readings = (self._parse(_with_value(record, self._scanner.marked(value, each))) for each in markers)
        return [at for at, reading in enumerate(readings) if not reading or reading[:2] != real[:2]]

    def _learn(self, record: Record, value: bytes, count: int, pins: Collection[int]) -> _Template | None:
        """Two sets of markers are tried, so that no other number can be taken for one."""
        sets = ([None if at in pins else first + _MARKER_STEP * at for at in range(count)] for first in _FIRST_MARKERS)
        found = self._scanner.scan([*(marked := [self._scanner.marked(value, markers) for markers in sets]), value])
        if len(set(found.skeletons.tolist())) > 1:
            return None
        one, other = (self._parse(_with_value(record, it)) for it in marked)
        real = self._parse(record)
        if not (one and other and real and one[:2] == other[:2] == real[:2]):
            return None
        if one.hop or len(one.values) != one.layout.shape.width:
            return None
        places = {number: at for at, number in enumerate(found.numbers[: found.starts[1]].tolist())}
        cells = []
        for here, there in zip((one.seconds, *one.values), (other.seconds, *other.values), strict=True):
            if there - here == _FIRST_MARKERS[1] - _FIRST_MARKERS[0] and here in places:
                cells.append((places[here], 0.0))
            elif here == there or (math.isnan(here) and math.isnan(there)):
                cells.append((-1, here))
            else:
                return None
        (time, fixed_time), *cells = cells
        if time < 0 and not math.isnan(fixed_time):
            return None
        return _Template(real.key, real.layout, row_recipe(cells), time)


def _with_value(record: Record, value: bytes) -> Record:
    return Original(record.key, value, record.headers, timestamp=record.timestamp)
