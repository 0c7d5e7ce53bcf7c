"""A table as typed readings: one of sensors, a frame or a curve on each row."""

from collections import Counter
from collections.abc import Iterator
from operator import getitem

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from detectors.compiled import Floats, Ints
from streams.config import Kind
from streams.files.axis import axis_of
from streams.files.cells import EMPTY, NUMBER, ValueCells, Values, by_distinct, read_keys, read_times
from streams.files.columns import Columns, choose_columns, text_cells
from streams.files.long_table import pivoted, scrambled
from streams.files.numbers import decimal_marks
from streams.files.options import Caveat, ReadOptions, Skipped, Tell
from streams.files.table import Block, Table, as_text
from streams.formats.hints import is_merging
from streams.names import listing
from streams.records.members import may_name_device
from streams.records.readings import Layout, Readings, distinct, joined, new_entries, numbered, with_labels
from streams.records.record import Shape

_MARKS = {"point": ".", "comma": ","}
_MOST_DEVICES_HINTED = 0.5  # as a share of the sampled rows
_MOST_IDS_COUNTED = 100_000


class TableReader:
    def __init__(self, table: Table, default_key: bytes, options: ReadOptions, kind: Kind, tell: Tell) -> None:
        self._table, self._default_key, self._kind, self._tell = table, default_key, kind, tell
        columns = self._columns = choose_columns(table, options, kind)
        self._names = [table.names[at] for at in (*columns.fields, *columns.modes)]
        marks: dict[int, str | None] = (
            dict.fromkeys(columns.fields, _MARKS[options.decimal])
            if options.decimal
            else decimal_marks(table, columns.fields)
        )
        self._cells = ValueCells(marks, {at: table.names[at] for at in columns.modes}, table.missing)
        self._missing = options.reading.missing_numbers
        self._skipped, self._undated = Skipped("skipped {} of its rows"), Skipped("{} of its rows lost their times")
        unkeyed = () if columns.keys or options.device else range(len(table.names))
        self._ids = {at: Counter[str]() for at in unkeyed if at != columns.tag and _holds_ids(table, at)}

    def readings(self) -> Iterator[Readings]:
        for line in _describe(self._table, self._columns, may_hint=not self._ids):
            self._tell(line)
        matching = (block for block in map(self._matching, self._table.blocks) if len(block.lines))
        blocks = (read for block in matching if len((read := self._read(block))[1]))
        if self._columns.tag is None:
            yield from (self._labelled(self._laid_out(*read), self._labels_in(read[0])) for read in blocks)
        else:
            yield from self._pivoted(blocks, self._columns.tag)
        self._skipped.tell(self._tell)
        self._undated.tell(self._tell)

    def _matching(self, block: Block) -> Block:
        for at, wanted in self._columns.match.items():
            cells, places = by_distinct(block.columns[at], str.lower)
            block = block.take(np.flatnonzero(np.array([cell == wanted for cell in cells], bool)[places]))
        return block

    def _read(self, block: Block) -> tuple[Block, Readings, Values]:
        """The usable rows. Their readings have as yet no layouts or values."""
        columns, size = self._columns, len(block.lines)
        keys, key_of = read_keys(block, columns.keys) if columns.keys else ([self._default_key], np.zeros(size, int))
        seconds, is_undated = np.full(size, np.nan), np.zeros(size, bool)
        if columns.times:
            seconds, is_undated = read_times(block, columns.times, self._table.missing)
        values = self._cells.read(block)
        if self._missing:
            is_missing = np.isin(values.numbers, self._missing)
            values.numbers[is_missing], values.states[is_missing] = np.nan, EMPTY
        faults: dict[str, NDArray[np.bool_]] = {}
        if b"" in keys:
            faults["it has no key"] = key_of == keys.index(b"")
        if self._kind == "curve" or is_undated.any():
            faults["it has no values"] = (is_undated | (self._kind == "curve")) & (values.states != NUMBER).all(1)
        if columns.tag is not None:
            tags = pc.utf8_trim_whitespace(as_text(block.columns[columns.tag]))
            faults["it has no tag"] = pc.equal(tags, "").to_numpy(zero_copy_only=False)
        usable = np.ones(size, bool)
        for reason, has_fault in faults.items():
            self._skipped.add(block.lines[usable & has_fault], reason)
            usable &= ~has_fault
        self._undated.add(block.lines[usable & is_undated], "the time cannot be read")
        self._look_for_devices(block)
        readings = Readings(keys, [], new_entries(size, key=key_of, seconds=seconds, number=block.lines), np.empty(0))
        if usable.all():
            return block, readings, values
        rows = np.flatnonzero(usable)
        return block.take(rows), readings.take(rows), Values(values.numbers[rows], values.states[rows])

    def _laid_out(self, block: Block, readings: Readings, values: Values) -> Readings:
        """As in JSON, a sensor's reading has only the fields that hold something."""
        numbers, states = values
        sizes, layout_of = np.full(len(readings), numbers.shape[1]), np.zeros(len(readings), np.int64)
        if self._kind != "sensor":
            axis = axis_of(self._names) if self._kind == "curve" else None
            shape = Shape(len(self._names), None, axis and tuple(axis.grid), axis and axis.name)
            labels, layout_of = by_distinct(block.columns[0], str) if self._columns.labelled else ([None], layout_of)
            layouts, flat = [Layout(shape, label=label) for label in labels], numbers.ravel()
        elif states.any():
            odd = np.flatnonzero(states.any(0))
            examples, layout_of = distinct(scrambled(odd << 32 | states[:, odd]).sum(1))
            layouts = self._cells.layouts([(self._names, row) for row in states[examples].tolist()])
            sizes, flat = (states == NUMBER).sum(1), numbers[states == NUMBER]
        else:
            layouts, flat = self._cells.layouts([(self._names, states[0].tolist())]), numbers.ravel()
        readings.entries["layout"], readings.entries["start"] = layout_of, np.cumsum(sizes) - sizes
        return replace(readings, layouts=layouts, values=flat + 0.0)

    def _labels_in(self, block: Block) -> list[pa.Array]:
        return [as_text(block.columns[at]).fill_null("") for at in self._columns.labels.values()]

    def _labelled(self, readings: Readings, cells: list[pa.Array]) -> Readings:
        """`cells` has a column for each label, with a row for each reading."""
        if not cells:
            return readings
        texts, places = zip(*(by_distinct(column, str) for column in cells), strict=True)
        kinds, kind_of = np.unique(np.column_stack([readings.entries["layout"], *places]), axis=0, return_inverse=True)
        names, readings.entries["layout"] = list(self._columns.labels), kind_of.ravel()
        layouts = [
            with_labels(readings.layouts[layout], names, list(map(getitem, texts, its)))
            for layout, *its in kinds.tolist()
        ]
        return replace(readings, layouts=layouts)

    def _pivoted(self, blocks: Iterator[tuple[Block, Readings, Values]], column: int) -> Iterator[Readings]:
        parts, states, spelt = [], [], list[str]()
        places: list[Ints] = []
        labels: list[list[pa.Array]] = []
        for block, readings, values in blocks:
            tags, tag_of = by_distinct(block.columns[column], str)
            numbers: Floats = values.numbers[:, 0] + 0.0
            parts.append(replace(readings, layouts=[Layout(Shape(1))], values=numbers))
            states.append(values.states[:, 0])
            places.append(tag_of + len(spelt))
            spelt += tags
            labels.append(self._labels_in(block))
        if parts:
            tags, tag_of = numbered(spelt)
            rows = joined(parts)
            readings = pivoted(rows, tags, tag_of[np.concatenate(places)], np.concatenate(states), self._cells)
            firsts = np.searchsorted(rows.entries["number"], readings.entries["number"])
            yield self._labelled(readings, [pa.concat_arrays(its).take(firsts) for its in zip(*labels, strict=True)])

    def _look_for_devices(self, block: Block) -> None:
        for at, seen in list(self._ids.items()):
            counts = as_text(block.columns[at]).value_counts()
            seen.update(dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True)))
            del seen[""]
            if is_merging(name := self._table.names[at], seen):
                self._tell(Caveat(f"all rows are taken for one device's, but {name} shows several; give --key {name}"))
                self._ids = {}
                return
            if len(seen) > _MOST_IDS_COUNTED:
                del self._ids[at]


def _holds_ids(table: Table, at: int) -> bool:
    is_text_or_whole = text_cells(table, at) or all(map(str.isdecimal, table.column(at)))
    return may_name_device(table.names[at]) and bool(is_text_or_whole)


def _describe(table: Table, columns: Columns, may_hint: bool) -> Iterator[str]:
    names, times = table.names, columns.times.columns if columns.times else []
    watched = [*columns.fields, *(at for at in columns.modes if len(set(table.column(at))) > 1)]
    used = {
        *columns.keys,
        columns.tag,
        *times,
        *watched,
        *columns.labels.values(),
        *columns.match,
        *[0] * columns.labelled,
    }
    unused = [at for at, name in enumerate(names) if name and at not in used]
    phrases = [f"watching {listing([names[at] for at in watched])}"]
    if columns.tag is not None:
        phrases[0] += f" for each {names[columns.tag]}"
    if not table.has_header:
        phrases[0] = f"no header, so columns go by number; {phrases[0]}"
    for role, places in (("key", columns.keys), ("time", times)):
        phrases += [f"{role} from {' and '.join(names[at] for at in places)}"] * bool(places)
    if unused:
        phrases.append(f"not using {listing([names[at] for at in unused])}")
    yield "; ".join(phrases)
    for at in [*columns.modes, *(at for at in unused if at not in columns.modes)][:20]:
        cells, texts = table.column(at), text_cells(table, at)
        if texts and 2 * len(texts) < len(cells):
            yield f"{names[at]} mixes numbers with text such as {texts[0]!r}; if that means no value, give --missing"
        elif texts and may_hint and not columns.keys and 1 < len(set(cells)) <= _MOST_DEVICES_HINTED * len(cells):
            yield f"all rows are taken for one device's; if {names[at]} tells devices apart, give it as --key"
