"""A sheet of a workbook as a table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, time
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from streams.errors import InputError
from streams.files.header import HEAD_ROWS, read_head
from streams.files.names import find
from streams.files.options import ReadOptions, Tell
from streams.files.table import Block, Table
from streams.names import listing

_CELLS_A_BLOCK = 200_000


def sheet_table(file: BinaryIO, missing: Collection[str], options: ReadOptions, tell: Tell) -> Table:
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            chosen = [names[find(names, options.sheet, "--sheet", "sheet")]] if options.sheet else names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen}
            name = max(sheets, key=lambda name: sheets[name].height)
    except CalamineError as error:
        raise InputError(f"not a workbook that can be read: {error}") from error
    if others := [other for other, sheet in sheets.items() if other != name and sheet.height]:
        tell(f"reading the longest sheet, {name}; give --sheet for {listing(others)}")
    rows = sheets[name].iter_rows()
    head = [list(map(_text, row)) for row in islice(rows, HEAD_ROWS)]
    header, start, _ = read_head(head, range(1, HEAD_ROWS + 1), missing, options.header, tell)
    return Table(header, _blocks(chain(head[start:], rows), start + 1, sheets[name].width), missing)


def _blocks(rows: Iterable[Sequence[object]], first_line: int, width: int) -> Iterator[Block]:
    """One stray cell can lie a million empty rows below the table."""
    used = ((line, row) for line, row in enumerate(rows, first_line) if row.count("") < len(row))
    while block := list(islice(used, max(HEAD_ROWS, _CELLS_A_BLOCK // width))):
        lines, cells = zip(*block, strict=True)
        columns = [pa.array(map(_text, column), pa.string()) for column in zip(*cells, strict=True)]
        yield Block(np.array(lines), columns)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()
