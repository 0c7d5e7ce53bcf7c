"""Reads cells as numbers, with either decimal mark and with or without marks between thousands."""

import math
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from detectors.compiled import Floats
from streams.errors import InputError
from streams.files.table import Table

_TRUTHS = {"true": 1.0, "false": 0.0}
_SPACERS = " \u00a0\u202f'’"
_SPELLINGS = {
    mark: (
        re.compile(
            rf"[+\-−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
            r"(?:[eE][+-]?\d+)?"
        ),
        str.maketrans({mark: ".", "−": "-", **dict.fromkeys(other + _SPACERS)}),
    )
    for mark, other in (".,", ",.")
}


_WIDE = str.maketrans("．－", ".-")
_BOOKED_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")


def _plain(cell: str) -> str:
    """
    >>> _plain("(1.5)"), _plain("1,5-")
    ('-1.5', '-1,5')
    """
    if cell.endswith((")", "-")) and (match := _BOOKED_NEGATIVE.fullmatch(cell)):
        return "-" + (match[1] or match[2])
    return cell if cell.isascii() else cell.translate(_WIDE)


def _readings(cell: str) -> dict[str, float]:
    """What the cell is worth under each decimal mark that fits it."""
    cell = _plain(cell)
    return {mark: float(cell.translate(plain)) for mark, (form, plain) in _SPELLINGS.items() if form.fullmatch(cell)}


def is_number(cell: str) -> bool:
    return any(form.fullmatch(_plain(cell)) for form, _ in _SPELLINGS.values()) or cell.lower() in _TRUTHS


def read_number(cell: str, mark: str | None) -> float | None:
    """None for text. The column's decimal mark matters only to a cell such as 1,234.

    >>> [read_number(cell, ",") for cell in ("1,234", "1.234", "1.5", "−1 234,5", "1,2,3")]
    [1.234, 1234.0, 1.5, -1234.5, None]
    """
    readings = _readings(cell)
    if not readings:
        return _TRUTHS.get(cell.lower())
    if len(readings) > 1 and mark is None and "," in cell:
        return None
    number = readings.get(mark or ".", next(iter(readings.values())))
    return number if math.isfinite(number) else None


def read_numbers(cells: pa.Array, mark: str | None, missing: Collection[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """NaN for a cell that holds no finite number, and whether each is such a cell without being a missing one."""
    numbers = _at_once(cells, mark)
    if numbers is None:
        cells = pc.utf8_trim_whitespace(cells)
        spellings = {spelling for word in missing for spelling in (word, word.upper(), word.title())}
        numbers = _at_once(pc.if_else(pc.is_in(cells, pa.array(spellings)), None, cells), mark)
    if numbers is None:
        distinct = cells.dictionary_encode()
        values = [
            math.nan if cell.lower() in missing else math.inf if (number := read_number(cell, mark)) is None else number
            for cell in distinct.dictionary.to_pylist()
        ]
        numbers = np.array(values, float)[np.asarray(distinct.indices, np.intp)]
    is_text = np.isinf(numbers)
    return np.where(is_text, np.nan, numbers) if is_text.any() else numbers, is_text


def _at_once(cells: pa.Array, mark: str | None) -> Floats | None:
    if mark == "," and cells.type == pa.string():  # a point is made unreadable, so that its cell goes the long way
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        numbers: Floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers


def decimal_marks(table: Table, columns: list[int]) -> dict[int, str | None]:
    """Each column's decimal mark, from its own cells or else from the other columns'."""
    shown = {at: _mark_shown(table.column(at)) for at in columns}
    if table.delimiter is None:  # only numbers that were stored as text can have a comma
        return {at: mark or "." for at, mark in shown.items()}
    common = set(shown.values()) - {None}
    return {at: mark or (min(common, key=str) if len(common) == 1 else _usual(table, at)) for at, mark in shown.items()}


def _mark_shown(cells: list[str]) -> str | None:
    readings = [_readings(cell) for cell in cells[:: 1 + len(cells) // 200] if not cell.isdecimal()]
    marks = [next(iter(reading)) for reading in readings if len(reading) == 1]
    return max(".,", key=marks.count) if marks else None


def _usual(table: Table, at: int) -> str | None:
    """For a column in which every mark is followed by three digits."""
    cells = table.column(at)
    doubtful = next((cell for cell in cells if len(set(_readings(cell).values())) > 1), None)
    if doubtful is None:
        return None
    mark = "," if "," in doubtful else "."
    # Beside whole numbers such as 987, a cell such as 1.012 may well be in the thousands.
    beside_whole = any(cell.isdecimal() and len(cell) == 3 for cell in cells)
    if (mark == "." and table.delimiter == ",") or (not beside_whole and (mark == "." or table.delimiter == ";")):
        return mark
    raise InputError(
        f"in column {table.names[at]!r}, the {mark!r} of {doubtful!r} could mark decimals or thousands; "
        "give --decimal point or --decimal comma"
    )
