"""The typed batch that every format and file is decoded into, and all that the pipeline takes."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple, TypeVar

import msgspec
import numba
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints
from streams.records.record import Original, Record, Shape

_T = TypeVar("_T", bound=Hashable)

ENTRY = np.dtype(
    [
        ("key", "<i4"),  # its place in `keys`
        ("layout", "<i4"),  # its place in `layouts`
        ("start", "<i8"),  # where its rows begin in `values`
        ("rows", "<i4"),  # one, but for frames of audio
        ("number", "<i4"),  # its place among the readings of its record; for a file, its line
        ("seconds", "<f8"),  # its own time, or NaN
        ("hop", "<f8"),  # seconds from one of its rows to the next
        ("record", "<i8"),  # its place in `records`
        ("offset", "<i8"),  # in the topic that is being read
        ("timestamp", "<i8"),  # its record's, in milliseconds; negative if there is none
        # Where it lay in the stream's own topic, if it has since been repartitioned. Otherwise `origin` is -1,
        # and for a file `partition` is its place among the files.
        ("era", "<i8"),
        ("partition", "<i8"),
        ("origin", "<i8"),
    ]
)
Entries = NDArray[np.void]
_LONGEST_LABEL = 200
_CELL = np.dtype([("source", np.int64), ("constant", np.float64)])


class Layout(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """What a reading holds. `shape` describes its numbers, and the rest are members that bear on its fields."""

    shape: Shape
    quoted: tuple[str, ...] = ()  # fields whose numbers came as text
    codes: tuple[str, ...] = ()  # fields spelt like 007, which are numbers only to a key that already watches them
    texts: tuple[tuple[str, str | None], ...] = ()  # members that hold no number, each with its `word_in`
    nulls: tuple[str, ...] = ()
    label: str | None = None  # of a curve
    labels: tuple[tuple[str, str], ...] = ()  # those of the stream's `labels` that it has, with their values


def with_labels(layout: Layout, names: Sequence[str], values: Sequence[str]) -> Layout:
    """An empty value is no label."""
    texts = (value.strip()[:_LONGEST_LABEL].encode(errors="replace").decode() for value in values)
    return replace(layout, labels=tuple(label for label in zip(names, texts, strict=True) if label[1]))


class Reading(NamedTuple):
    key: bytes
    layout: Layout
    values: Sequence[float]  # its rows end to end, with NaN for a missing value
    seconds: float
    hop: float = 0.0


class Readings(msgspec.Struct):
    """Each key's readings are in the order in which they count. No value is infinite."""

    keys: list[bytes]
    layouts: list[Layout]
    entries: Entries
    values: Floats
    records: Sequence[Record] = ()

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Reading]:
        for key, at, start, rows, seconds, hop in self.entries[_READING].tolist():
            layout = self.layouts[at]
            yield Reading(self.keys[key], layout, self.values[start : start + rows * layout.shape.width], seconds, hop)  # type: ignore[arg-type]

    def take(self, which: NDArray[Any]) -> "Readings":
        """Those that a mask or an array of positions picks. They share all but their entries with this batch."""
        entries = self.entries.compress(which) if which.dtype == bool else self.entries.take(which)
        return replace(self, entries=entries)

    def sizes(self) -> Ints:
        """How many values each reading has."""
        widths = np.array([layout.shape.width for layout in self.layouts], np.int64)
        sizes: Ints = widths[self.entries["layout"]] * self.entries["rows"]
        return sizes

    def compacted(self) -> "Readings":
        """A copy with only the keys, layouts, values and records that its readings use."""
        entries, sizes = copied(self.entries), self.sizes()
        entries["start"] = np.cumsum(sizes) - sizes
        values = _gathered(self.values, self.entries["start"].copy(), sizes)

        def used(name: str, items: Sequence[Any]) -> list[Any]:
            examples, entries[name] = distinct(self.entries[name])
            places = self.entries[name][examples]
            return list(map(items.__getitem__, places.tolist()))

        records = used("record", self.records) if self.records else ()
        return Readings(used("key", self.keys), used("layout", self.layouts), entries, values, records)


_READING = ["key", "layout", "start", "rows", "seconds", "hop"]


def numbered(items: Iterable[_T], size: int = -1) -> tuple[list[_T], Ints]:
    """The distinct items in order of appearance, and each item's place among them."""
    places: dict[_T, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, items), np.int64, size)
    return list(places), numbers


def distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """The position of one of each number, and each number's place among those.

    >>> distinct(np.array([7, 3, 7]))
    (array([1, 2]), array([1, 0, 1]))
    """
    if not len(numbers):
        return numbers, numbers
    if (least := numbers.min()) == (most := numbers.max()):
        return np.array([len(numbers) - 1]), np.zeros(len(numbers), np.int64)
    if least >= 0 and most < 4 * len(numbers) + 4096:  # counting is far quicker than sorting
        places = (np.cumsum(np.bincount(numbers) > 0) - 1)[numbers]
    else:
        places = np.unique(numbers, return_inverse=True)[1]
    examples = np.empty(places.max() + 1, np.int64)
    examples[places] = np.arange(len(numbers))
    return examples, places


def copied(entries: Entries) -> Entries:
    """Several times quicker than NumPy's copy, which goes member by member."""
    return np.frombuffer(bytearray(entries.data), ENTRY)


@numba.njit(cache=True)
def _gathered(values: Floats, starts: Ints, sizes: Ints) -> Floats:
    gathered, at = np.empty(sizes.sum()), 0
    for row, start in enumerate(starts):
        for place in range(start, start + sizes[row]):
            gathered[at], at = values[place], at + 1
    return gathered


def new_entries(size: int, **columns: Any) -> Entries:
    entries = np.zeros(size, ENTRY)
    for name, column in ({"rows": 1, "timestamp": -1, "origin": -1} | columns).items():
        entries[name] = column
    return entries


def collected(readings: Sequence[Reading], **columns: Any) -> Readings:
    keys, layouts, values, seconds, hops = zip(*readings, strict=True) if readings else [()] * 5
    (distinct_keys, key), (distinct_layouts, layout) = numbered(keys), numbered(layouts)
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    widths = np.array([one.shape.width for one in distinct_layouts], np.int64)[layout]
    rows = np.maximum(1, sizes // np.maximum(1, widths))
    entries = new_entries(
        len(key),
        key=key,
        layout=layout,
        start=np.cumsum(sizes) - sizes,
        rows=rows,
        seconds=seconds,
        hop=hops,
        **columns,
    )
    flat = np.fromiter(chain.from_iterable(values), float, int(sizes.sum()))
    return Readings(distinct_keys, distinct_layouts, entries, flat)


def joined(batches: Sequence[Readings]) -> Readings:
    """One after another."""
    if len(batches) == 1:
        return batches[0]
    keys, key_places = numbered(chain.from_iterable(batch.keys for batch in batches))
    layouts, layout_places = numbered(chain.from_iterable(batch.layouts for batch in batches))
    entries = np.frombuffer(bytearray().join([batch.entries.data for batch in batches]), ENTRY)
    lengths = list(map(len, batches))

    def moved(name: str, part: str) -> Ints:
        sizes = np.array([len(getattr(batch, part)) for batch in batches], np.int64)
        places: Ints = entries[name] + np.repeat(np.cumsum(sizes) - sizes, lengths)
        return places

    entries["key"], entries["layout"] = key_places[moved("key", "keys")], layout_places[moved("layout", "layouts")]
    entries["start"], entries["record"] = moved("start", "values"), moved("record", "records")
    values = np.concatenate([np.empty(0), *(batch.values for batch in batches)])
    return Readings(keys, layouts, entries, values, list(chain.from_iterable(batch.records for batch in batches)))


class _Packed(msgspec.Struct, array_like=True):
    keys: list[bytes]
    layouts: list[Layout]
    entries: bytearray
    values: bytearray
    records: list[Original]


_UNPACK = msgspec.msgpack.Decoder(_Packed).decode


def pack(readings: Readings) -> bytes:
    """Its records, if it has any, must be `Original`s."""
    values = readings.values.astype("<f8", copy=False)
    parts = readings.keys, readings.layouts, readings.entries.data, values.data, readings.records
    return zlib.crc32(body := msgspec.msgpack.encode(parts)).to_bytes(4) + body


def unpack(data: bytes) -> Readings:
    """Raises ValueError for bytes of another form."""
    if zlib.crc32(body := memoryview(data)[4:]).to_bytes(4) != data[:4]:
        raise ValueError("the checksum is wrong")
    it = _UNPACK(body)
    return Readings(it.keys, it.layouts, np.frombuffer(it.entries, ENTRY), np.frombuffer(it.values, "<f8"), it.records)


def row_recipe(cells: Iterable[tuple[int, float]]) -> bytes:
    """How a row is made from other values. Each cell is the position of its value, or else -1 and a constant."""
    return np.array(list(cells), _CELL).tobytes()


def make_rows(values: Floats, starts: Ints, recipes: Sequence[bytes], recipe_of: Ints) -> tuple[Floats, Ints]:
    """Row i follows `recipes[recipe_of[i]]`, with positions counted from `starts[i]`.

    Returns the rows end to end, and where each begins.

    >>> make_rows(np.arange(9.0), np.array([0, 6]), [row_recipe([(2, 0), (-1, 0.5)])], np.array([0, 0]))
    (array([2. , 0.5, 8. , 0.5]), array([0, 2]))
    """
    bounds = np.cumsum([0, *map(len, recipes)]) // _CELL.itemsize
    cells = np.frombuffer(b"".join(recipes), _CELL)
    starts, recipe_of = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(recipe_of, np.int64)
    return _make_rows(values, starts, cells, bounds, recipe_of)


@numba.njit(cache=True)
def _make_rows(values: Floats, starts: Ints, cells: Any, bounds: Ints, recipe_of: Ints) -> tuple[Floats, Ints]:
    begins, size = np.empty(len(starts), np.int64), 0
    for row in range(len(starts)):
        begins[row] = size
        size += bounds[recipe_of[row] + 1] - bounds[recipe_of[row]]
    rows, at = np.empty(size), 0
    for row in range(len(starts)):
        for cell in range(bounds[recipe_of[row]], bounds[recipe_of[row] + 1]):
            source = cells[cell].source
            rows[at] = cells[cell].constant if source < 0 else values[starts[row] + source]
            at += 1
    return rows, begins
