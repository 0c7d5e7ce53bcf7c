"""Decides which columns are the key, the time and the fields."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from streams.config import Kind
from streams.errors import InputError
from streams.files.axis import is_point
from streams.files.dates import CLOCK, TimeReader, date_reader, given_reader, iso_with_clock, number_reader
from streams.files.names import find, key_names
from streams.files.numbers import is_number, read_number
from streams.files.options import ReadOptions
from streams.files.table import Table
from streams.formats.paths import Selection
from streams.names import listing
from streams.records.members import (
    EVIDENT_TIMES,
    MOST_WORDS,
    TIME_NAMES,
    folded,
    holds_time,
    is_field,
    may_name_device,
    names_device,
    names_tag,
    names_value,
    word_in,
)
from streams.records.record import BadRecordError
from streams.records.times import parse_time

# What pandas calls the index that it saves.
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_CODE = re.compile(r"0\d+")
_UNIT = re.compile(r"\s*[(\[].*")
_LEAST_COUNTED = 20


class Times(NamedTuple):
    """`columns` is one column, or one of days and one of times of day."""

    columns: list[int]
    read: TimeReader


class Columns(NamedTuple):
    keys: list[int]
    times: Times | None
    fields: list[int]
    modes: list[int]  # columns of a few words
    tag: int | None  # in a long table, it names the field whose value is on the row
    labelled: bool  # the first column names each curve
    labels: dict[str, int]  # those of the stream's `labels` that the table has
    match: dict[int, str]  # what the stream's `match` wants in these columns, in lower case


def choose_columns(table: Table, options: ReadOptions, kind: Kind) -> Columns:
    names, options = table.names, _with_stream(options, table.names)
    keys = [find(names, name, "--key") for name in key_names(options.key, names)]
    chosen = sorted({find(names, name, "--fields") for name in options.fields})
    labels = {name: at for name in options.stream.labels for at, its in enumerate(names) if folded(its) == folded(name)}
    match = {names.index(name): str(it).lower() for name, it in options.stream.match.items() if name in names}
    taken = {*keys, *labels.values(), *match, *(find(names, name, "--ignore") for name in options.ignore)}
    times = _times(table, options, kind, {*taken, *chosen})
    taken.update(times.columns if times else ())
    # The first column of curves is a label if it is nothing else, and no point on an axis.
    labelled = kind == "curve" and table.has_header and 0 not in {*taken, *chosen} and not is_point(names[0])
    taken.update([0] * labelled)
    free = [at for at in range(len(names)) if at not in taken]
    values = [at for at in chosen or free if names_value(names[at])]
    tags = [at for at in free if names_tag(names[at]) and at not in chosen and _holds_names(table, at)]
    if kind == "sensor" and tags and len(values) == 1 and len(chosen) < 2:
        tag = min(tags, key=lambda at: names_device(names[at]))
        devices = [at for at in free if at != tag and _names_its_device(names[at]) and _holds_names(table, at)]
        return Columns(keys or ([] if options.device else devices), times, values, [], tag, False, labels, match)
    modes = [at for at in chosen or free if kind == "sensor" and _holds_words(table, at)]
    for at in chosen:
        if at not in modes and (cells := table.column(at)) and not any(map(is_number, cells)):
            raise InputError(f"--fields: column {names[at]!r} holds text, such as {cells[0]!r}")
    now = _first_time(table, times)
    fields = [at for at in chosen or free if at not in modes and (chosen or _is_measured(table, at, now))]
    changing = [at for at in modes if times and 1 < len(set(table.column(at))) < len(table.column(at)) // 2]
    if not (fields or changing or set(modes) & set(chosen)):
        raise InputError(f"no column of numbers is left to watch among {listing(names)}")
    seen = set(TIME_NAMES)
    for at in fields:
        if names[at] in seen:
            problem = "a time cannot be watched, and a" if names[at] in TIME_NAMES else "more than one"
            raise InputError(f"{problem} column is named {names[at]!r}")
        seen.add(names[at])
    return Columns(
        keys, times, fields, [at for at in modes if names.count(names[at]) == 1], None, labelled, labels, match
    )


def _first_time(table: Table, times: Times | None) -> float:
    with suppress(ValueError, BadRecordError):
        if times:
            return parse_time(times.read(" ".join(table.column(at)[0] for at in times.columns)))
    return math.nan


def _names_its_device(name: str) -> bool:
    """Beside a tag, a unit is that of its value, and a bare id is the row's own."""
    return may_name_device(name) and folded(name) not in ("unit", "id")


def _holds_names(table: Table, at: int) -> bool:
    return all(cell.isdecimal() or not is_number(cell) for cell in table.column(at))


def _holds_words(table: Table, at: int) -> bool:
    cells, name = set(table.column(at)), table.names[at]
    is_few = 0 < len(cells) <= MOST_WORDS and not _INDEX.fullmatch(name) and name not in TIME_NAMES
    return is_few and all(word_in(name, cell) and not is_number(cell) for cell in cells)


def _with_stream(options: ReadOptions, names: list[str]) -> ReadOptions:
    """A table exported from a stream's topic has the stream's paths as its columns."""
    stream, selection = options.stream, Selection(options.stream.fields, options.stream.ignore)
    key = tuple(part.removeprefix("field:") for part in stream.key)
    key = key if all(f"field:{name}" in stream.key and name in names for name in key) else ()
    time = stream.time if stream.time in names else None
    ignore = [name for name in names if name and not selection.wants(name) and folded(name) not in EVIDENT_TIMES]
    return replace(options, key=options.key or key, time=options.time or time, ignore=(*options.ignore, *ignore))


def text_cells(table: Table, at: int) -> list[str]:
    return [cell for cell in table.column(at) if not (cell.isdecimal() or is_number(cell))]


def _is_numeric(table: Table, at: int) -> bool:
    """A few stray words do not make a column of times text."""
    texts, cells = len(text_cells(table, at)), len(table.column(at))
    return texts <= max(cells // 10, min(2, cells // 2))


def _is_measured(table: Table, at: int, now: float) -> bool:
    """Not text, times, codes such as 007, or the rows' own numbers. `now` is the time of the first row."""
    name, cells, texts = table.names[at], table.column(at), text_cells(table, at)
    if at in table.texts or _INDEX.fullmatch(name) or name in TIME_NAMES:
        return False
    if not is_field(name, len(cells) - len(texts), texts):
        return False
    if cells and holds_time(name, read_number(cells[0], ".") or 0.0, now):
        return False
    if not all(cell.isdecimal() and len(cell) < 40 for cell in cells):
        return True
    counts = len(cells) >= _LEAST_COUNTED and all(int(b) - int(a) == 1 for a, b in pairwise(cells))
    return not (counts or any(map(_CODE.fullmatch, cells)))


def _times(table: Table, options: ReadOptions, kind: Kind, taken: set[int]) -> Times | None:
    names = [_UNIT.sub("", folded(name)) for name in table.names]
    free = [at for at in range(len(names)) if at not in taken and table.column(at)]
    if options.time:
        candidates = named = [at for at in [find(table.names, options.time, "--time")] if table.column(at)]
    else:
        named = [at for name in EVIDENT_TIMES for at in free if names[at] == name]
        candidates = [*named, *(at for at in free if not is_number(table.column(at)[0]))]
    clocks = [at for at in free if CLOCK.fullmatch(table.column(at)[0])]
    for at in candidates:
        name, cells = table.names[at], table.column(at)
        if at in clocks:
            continue
        if at in named and options.time_format:
            read: TimeReader | None = given_reader(options.time_format, cells)
        elif _is_numeric(table, at):
            read = number_reader(name, cells, kind == "curve" or names[at] == "year") if at in named else None
        elif options.time_format:
            read = given_reader(options.time_format, cells) if any(map(str.isdigit, cells[0][:3])) else None
        else:
            read = date_reader(name, cells, partial(_further, table, at))
        if read:
            joined = len(clocks) == 1 and ":" not in cells[0] and not is_number(cells[0])
            return Times([at, *clocks], iso_with_clock if read is str else read) if joined else Times([at], read)
    if options.time or options.time_format:
        raise InputError("the times cannot be read; give --time COLUMN, and --time-format such as '%d/%m/%Y %H:%M'")
    return None


def _further(table: Table, at: int) -> Iterator[list[str]]:
    return (block.cells(at) for block in table.ahead())
