"""Reads a column of times, however they are spelt."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache, partial

from streams.errors import InputError
from streams.files.numbers import read_number
from streams.records.times import to_seconds

# Gives what a record's `time` may hold, and raises ValueError for a cell that does not fit.
TimeReader = Callable[[str], str | float]

_DAYS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d.%m.{year}" for year in ("%Y", "%y")),
    *(mark.join([*order, year]) for mark in "/-" for order in (("%d", "%m"), ("%m", "%d")) for year in ("%Y", "%y")),
    *(f"%d{mark}{month}{mark}{year}" for mark in "- /" for month in ("%b", "%B") for year in ("%Y", "%y")),
    *(f"{month} %d{comma} %Y" for month in ("%b", "%B") for comma in (",", "")),
    *("%Y-%m", "%b %Y", "%B %Y"),
)
CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s?(?:([AP])M)?\s?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?", re.IGNORECASE
)
_DAY_AND_CLOCK = re.compile(rf"([^:]+?)(?:[\sT,_]+{CLOCK.pattern})?", re.IGNORECASE)
_YEAR = re.compile(r"[12]\d{3}")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
# Spreadsheets count days from the end of 1899. These are the years 1982 to 2064.
_SERIAL_DAYS, _SERIAL_OF_1970 = range(30_000, 60_000), 25_569


def _spelt(spelling: str, cell: str) -> float:
    return to_seconds(datetime.strptime(cell, spelling))


_midnight = lru_cache(maxsize=4096)(_spelt)


def _day_and_clock(day_spelling: str, cell: str) -> float:
    if not (match := _DAY_AND_CLOCK.fullmatch(cell)):
        raise ValueError(cell)
    day, hour, minute, second, half, sign, zone_hours, zone_minutes = match.groups("")
    seconds = _midnight(day_spelling, day)
    if hour:
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        if hours > 24 or minute >= "60":
            raise ValueError(cell)
        seconds += 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
    if sign:
        seconds -= int(f"{sign}1") * (3600 * int(zone_hours) + 60 * int(zone_minutes or 0))
    return seconds


iso_with_clock = partial(_day_and_clock, "%Y-%m-%d")


def _readings(reader: Callable[[str], object], cells: list[str]) -> tuple[object, ...] | None:
    """None unless the reader fits most cells. The others are refused row by row."""
    readings: list[object] = []
    failures = 0
    for cell in cells:
        try:
            readings.append(reader(cell))
        except ValueError:
            readings.append(None)
            failures += 1
            if failures > max(len(cells) // 10, len(cells) > 2):
                return None
    return tuple(readings)


def _best(spellings: Iterable[str], cells: list[str]) -> dict[str, tuple[object, ...]]:
    fitting = {day: readings for day in spellings if (readings := _readings(partial(_midnight, day), cells))}
    fewest = min((readings.count(None) for readings in fitting.values()), default=0)
    return {day: readings for day, readings in fitting.items() if readings.count(None) == fewest}


def _days(cells: list[str]) -> list[str]:
    return [match[1] if (match := _DAY_AND_CLOCK.fullmatch(cell)) else cell for cell in cells]


def given_reader(spelling: str, cells: list[str]) -> TimeReader:
    """For --time-format. A spelling of the day alone leaves the time of day to be read as usual."""
    named: dict[str, list[TimeReader]] = {"epoch": [read_epoch], "spreadsheet": [_serial]}
    for reader in named.get(spelling) or [partial(_day_and_clock, spelling), partial(_spelt, spelling)]:
        try:
            if _readings(reader, cells):
                return reader
        except re.error as error:
            raise InputError(f"--time-format: {spelling!r} has the same directive twice") from error
    raise InputError(f"--time-format: {spelling!r} does not fit {cells[0]!r}")


def date_reader(name: str, cells: list[str], further: Callable[[], Iterable[list[str]]]) -> TimeReader | None:
    """None if the cells are not dates. `further` gives more of the column, in case day and month are in doubt."""
    if not re.search(r"\d", cells[len(cells) // 2]):
        return None
    if (iso := _readings(datetime.fromisoformat, cells)) and None not in iso[:-1]:
        return str
    best = _best(_DAYS, _days(cells))
    doubt = len(set(best.values())) > 1
    if len(best) > 1 and any(day.startswith("%m") for day in best):
        for more in further():
            days = list(dict.fromkeys(_days(more)))
            read = {day: [_readings(partial(_midnight, day), [cell]) for cell in days] for day in best}
            doubt = doubt or any(len(set(each)) > 1 for each in zip(*read.values(), strict=True))
            if len({readings.count(None) for readings in read.values()}) > 1:
                return partial(_day_and_clock, min(read, key=lambda day: read[day].count(None)))
    if doubt:
        options = " or ".join(f"--time-format '{day}'" for day in best)
        raise InputError(f"in column {name!r}, {cells[0]!r} could be day first or month first; give {options}")
    return partial(_day_and_clock, next(iter(best))) if best else str if iso else None


def number_reader(name: str, cells: list[str], years: bool) -> TimeReader:
    """For a column of plain numbers: years if allowed, days such as 20240131, or a count of days or seconds."""
    if years and all(map(_YEAR.fullmatch, cells)):
        return partial(_midnight, "%Y")
    if all(map(_COMPACT.fullmatch, cells)):
        return _compact
    if not all(int(number) in _SERIAL_DAYS for cell in cells if (number := read_number(cell, ".")) is not None):
        return read_epoch
    if "date" in name.casefold():
        return _serial
    raise InputError(
        f"in column {name!r}, {cells[0]!r} could count seconds or a spreadsheet's days; "
        "give --time-format epoch or --time-format spreadsheet"
    )


def _compact(cell: str) -> float:
    return to_seconds(datetime.fromisoformat(f"{cell[:8]}T{cell[8:] or '00'}"))


def read_epoch(cell: str) -> float:
    if cell.isdecimal():
        return float(cell)
    if (number := read_number(cell, "." if "." in cell else ",")) is None:
        raise ValueError(cell)
    return number


def _serial(cell: str) -> float:
    return round((read_epoch(cell) - _SERIAL_OF_1970) * 86_400, 3)
