"""A CSV file as a table."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streams.errors import InputError
from streams.files.header import HEAD_ROWS, commonest_width, read_head
from streams.files.lines import whole_lines
from streams.files.numbers import is_number
from streams.files.options import Tell
from streams.files.table import BLOCK_BYTES, MOST_COLUMNS, Block, Table

# In order of preference: where a semicolon and a comma both fit, the comma is a decimal mark.
_DELIMITERS = "\t;|,"
_SPACED_NUMBERS = re.compile(r'\s*(?:(?:[-+.\deE]++|"[^"]*+"|NA) ++)+(?:[-+.\deE]++|"[^"]*+"|NA)\s*')


def csv_table(file: TextIO, missing: Collection[str], has_header: bool | None, tell: Tell) -> Table:
    head = list(map(_within_limit, islice(whole_lines(file), HEAD_ROWS)))
    delimiter = _delimiter(head)
    reader = _reader(head, delimiter)
    rows, ends = [], [0]
    for cells in reader:
        rows.append([cell.strip() for cell in cells])
        ends.append(reader.line_num)
    names, start, width = read_head(rows, [end + 1 for end in ends], missing, has_header, tell)
    blocks = _blocks("".join(head[ends[start] :]), file, ends[start] + 1, delimiter, width)
    return Table(names, blocks, missing, delimiter)


def _within_limit(line: str) -> str:
    if max(map(line.count, _DELIMITERS + " ")) >= MOST_COLUMNS:
        raise InputError(f"the line that begins {line[:40]!r} has more than {MOST_COLUMNS:,} columns")
    return line


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter(head: list[str]) -> str:
    lines = [line.strip() for line in head if line.strip()]
    if len(lines) > 1 and "," not in lines[0] and not is_number(lines[0]) and all(map(is_number, lines[1:])):
        return ";"  # one column, whose commas lie within its numbers
    fits = {mark: commonest_width(_reader(head, mark)) for mark in _DELIMITERS}
    fitting = {mark: rows for mark, (width, rows) in fits.items() if width > 1}
    if not fitting:
        return " " if lines and _SPACED_NUMBERS.fullmatch(lines[-1]) else ","
    # A few ragged rows must not hand the file to the comma.
    return next(mark for mark, rows in fitting.items() if 2 * rows > max(fitting.values()))


def _blocks(text: str, file: TextIO, number: int, delimiter: str, width: int) -> Iterator[Block]:
    """`number` is that of the first line of `text`, which the rest of the file follows."""
    while text := text + file.read(BLOCK_BYTES) + next(whole_lines(file), ""):
        if columns := _regular(text, delimiter, width):
            yield Block(np.arange(number, number + len(columns[0])), columns)
            number += len(columns[0])
        else:
            block, number = _ragged(io.StringIO(text, newline="").readlines(), file, number, delimiter, width)
            yield block
        text = ""


def _regular(text: str, delimiter: str, width: int) -> list[pa.StringArray] | None:
    """Arrow is several times faster than `csv`, but takes only lines that are each one whole row."""
    ending, names = "\n" if "\n" in text else "\r", list(map(str, range(width)))
    last_line = text[text.rfind(ending, 0, -1) + 1 :]
    if delimiter == " " or f'{delimiter} "' in text or last_line.count('"') % 2:
        return None
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    lines = text.count(ending) + (not text.endswith(ending))
    return [column.combine_chunks() for column in table.columns] if len(table) == lines else None


def _ragged(lines: list[str], file: TextIO, first: int, delimiter: str, width: int) -> tuple[Block, int]:
    """Also returns the number of the next line, since a quoted cell may run on into the file."""
    # An open quote would take in the rest of the file unnoticed. The line added at the end gives it away.
    reader, numbers, rows = _reader(chain(lines, whole_lines(file), ["\n"], ["\0"]), delimiter), [], []
    while reader.line_num < len(lines):
        numbers.append(first + reader.line_num)
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InputError(f"line {numbers[-1]} may have a quote that is never closed: {error}") from error
        if cells and cells[-1].endswith("\n\0"):
            raise InputError(f"line {numbers[-1]} has a quote that is never closed")
        if len(cells) != width:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(f"line {numbers[-1]} has {len(cells)} cells, and the table has {width} columns")
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return Block(np.array(numbers), columns), first + reader.line_num
