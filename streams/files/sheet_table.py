"""A sheet of a workbook as a table."""

from collections.abc import Collection
from datetime import date, time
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


def sheet_table(file: BinaryIO, missing: Collection[str], options: ReadOptions, tell: Tell) -> Table:
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            chosen = [names[find(names, options.sheet, "--sheet", "sheet")]] if options.sheet else names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen}
            name = max(sheets, key=lambda name: sheets[name].height)
            rows = [list(map(_text, row)) for row in sheets[name].to_python(skip_empty_area=False)]
            first_column = (sheets[name].start or (0, 0))[1]
    except CalamineError as error:
        raise InputError(f"not a workbook that can be read: {error}") from error
    if others := [other for other, sheet in sheets.items() if other != name and sheet.height]:
        tell(f"reading the longest sheet, {name}; give --sheet for {listing(others)}")
    rows = [row[first_column:] for row in rows]
    header, start, _ = read_head(rows[:HEAD_ROWS], range(1, HEAD_ROWS + 1), missing, options.header, tell)
    columns = [pa.array(column, pa.string()) for column in zip(*rows[start:], strict=True)]
    return Table(header, iter([Block(np.arange(start, len(rows)) + 1, columns)]), missing)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()
