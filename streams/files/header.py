"""Finds the header and the first row of data among titles, notes and units."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from streams.errors import InputError
from streams.files.numbers import is_number, read_number
from streams.files.options import Caveat, Tell
from streams.names import listing
from streams.records.members import EVIDENT_TIMES

_DATE_OR_CLOCK = re.compile(r"\d{1,4}([-./])\d\d?\1\d{2,4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|\d\d?:\d\d")
_JUDGED_COLUMNS = 40
HEAD_ROWS = 200


class Layout(NamedTuple):
    """Positions among the rows."""

    header: int | None
    start: int


def commonest_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The width, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def read_head(
    rows: list[list[str]], lines: Sequence[int], missing: Collection[str], has_header: bool | None, tell: Tell
) -> tuple[list[str] | None, int, int]:
    """The columns' names, the first row of data and the table's width. `lines` gives where each row begins."""
    if not any(map(any, rows)):
        raise InputError("the file is empty")
    width = commonest_width(rows)[0]
    firsts = [row[0] for row in rows[1:] if any(row)]
    if (
        has_header is not False
        and len(rows[0]) == width - 1 > 0
        and _are_row_names(firsts)
        and any(row[-1] for row in rows[1:] if row)
    ):
        rows = [["", *rows[0]], *rows[1:]]  # as R writes it, with no cell over the rows' names
    header, start = _find_layout(rows, width, missing, has_header)
    names = None if header is None else rows[header]
    if names is not None:
        width = max(len(names), width if all(not any(row[len(names) :]) for row in rows[start:]) else 0)
        names = names + [""] * (width - len(names))
    if passed := [lines[at] for at in range(start) if at != header and any(rows[at])]:
        tell(
            Caveat(
                f"passing over the notes or units on line{'s' * (len(passed) > 1)} {listing(list(map(str, passed)))}"
            )
        )
    return names, start, width


def _are_row_names(cells: list[str]) -> bool:
    """Row numbers, perhaps of some rows only, or distinct text. Epochs are too long for the first."""
    is_number_or_text = all(cell.isdecimal() and len(cell) < 8 for cell in cells) or not any(map(_is_value, cells))
    return is_number_or_text and len(set(cells)) == len(cells) > 1


def _find_layout(rows: list[list[str]], width: int, missing: Collection[str], has_header: bool | None) -> Layout:
    """`rows` are the file's first, with their cells stripped."""
    # For each cell: True for a number or a date, False for text, None for nothing.
    kinds = [
        {at: _is_value(cell) for at, cell in enumerate(row[:_JUDGED_COLUMNS]) if cell.lower() not in missing}
        for row in rows
    ]
    lower = [kind for kind in kinds if kind]
    lower = lower[len(lower) // 2 :]
    valued = {at for at in range(width) if 2 * sum(k.get(at, True) for k in lower) >= len(lower)}

    def values(position: int) -> list[bool]:
        return [kind for at, kind in kinds[position].items() if at in valued]

    def filled(position: int) -> int:
        return len(set(rows[position]) - {""})

    def is_data(position: int) -> bool:
        return all(values(position) or [False]) and sum(map(bool, rows[position])) >= min(2, len(valued))

    used = [position for position, row in enumerate(rows) if any(row)]
    start = next(filter(is_data, used), used[-1] + 1)
    above = [position for position in used if position < start]
    # Going upwards from the data, as far as an empty row.
    run = takewhile(lambda position: any(rows[position]), range(above[-1], -1, -1)) if above else ()
    candidates = [position for position in run if not all(values(position)) or not any(kinds[position].values())]
    candidates = [position for position in candidates if filled(position) >= min(2, width - 1)]
    if candidates and has_header is not False:
        # Names are distinct, where units and groups repeat or are left out.
        header = max(candidates, key=lambda at: (_names_a_time(rows[at]), filled(at), -at))
        return Layout(header, next((at for at in used if at > header and any(values(at))), header + 1))
    if start <= used[-1] and (has_header or (has_header is None and _names_points(rows[start], rows[start + 1 :]))):
        return Layout(start, start + 1)
    return Layout(None, start if start <= used[-1] else used[0])


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(_DATE_OR_CLOCK.match(cell))


def _names_a_time(row: list[str]) -> bool:
    return not any(map(_is_value, row)) and any(cell.casefold() in EVIDENT_TIMES for cell in row)


def _names_points(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row of numbers is a header all the same, such as one of wavelengths or hours."""
    if not row[0] or (not _is_value(row[0]) and all(other[:1] != row[:1] for other in below)):
        return len(row) > 2 and (_steps(row[1:]) is not None or all(map(_DATE_OR_CLOCK.match, row[1:])))
    if all(":" in cell for cell in row):
        return len(row) > 2
    steps = _steps(row)
    if len(row) < 5 or not steps or max(steps) > 1.05 * min(steps):
        return False
    return not any(_steps(other) for other in below[:3])


def _steps(cells: list[str]) -> list[float] | None:
    """None unless the cells are numbers that rise or that fall."""
    numbers = [number for cell in cells if (number := read_number(cell, ".")) is not None]
    steps = [after - before for before, after in pairwise(numbers)]
    ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return list(map(abs, steps)) if ordered and len(numbers) == len(cells) else None
