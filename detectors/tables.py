"""Rows with names: mappings, and pandas, Polars and Arrow tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from detectors.compiled import Floats

Names = tuple[str, ...]
# A column of one of these names holds the rows' times, and is no field.
_TIME_NAMES = ("time", "timestamp")
_PLAIN = (np.ndarray, np.generic, float, int, tuple)


class Table(NamedTuple):
    values: Floats
    names: Names | None = None
    times: Any = None


def one_row(row: Any) -> tuple[Floats, Names | None, Any]:
    """A copy of its values, their names, and its own time."""
    if isinstance(row, _PLAIN) or not hasattr(row, "items"):
        return _numbers("row", row, ndmin=1, copy=True), None, None
    members = dict(row.items())  # a row of a pandas table has items too
    if not _are_names(members):
        return _numbers("row", row, ndmin=1, copy=True), None, None
    time = _take_times(members, ())
    try:
        return np.fromiter(members.values(), float, len(members)), tuple(members), time
    except (TypeError, ValueError):
        other = _take_times(members, [name for name, member in members.items() if hasattr(member, "utcoffset")])
        values = np.array([_number(name, member) for name, member in members.items()])
        return values, tuple(members), other if time is None else time


def many_rows(rows: Any) -> Table:
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    if isinstance(rows, Mapping):
        return _from_columns(dict(rows))
    if isinstance(rows, (*_PLAIN, list)):
        return Table(_numbers("rows", rows))
    return _from_frame(rows)


def in_order(values: Floats, given: Names, names: Names) -> Floats:
    """Rows whose columns have the `given` names, under `names`. They have NaN under those that they lack."""
    places = {name: at for at, name in enumerate(names)}
    if strangers := [name for name in given if name not in places]:
        known = ", ".join(map(repr, names[:10])) + ", …" * (len(names) > 10)
        raise ValueError(f"this detector has no field {strangers[0]!r}; its first row gave it {known}")
    ordered = np.full((len(values), len(names)), np.nan)
    ordered[:, [places[name] for name in given]] = values
    return ordered


def _from_frame(rows: Any) -> Table:
    import narwhals.stable.v2 as nw  # here, because it is slow to load

    frame = nw.from_native(rows, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("rows is a lazy table; collect it first")
    if isinstance(frame, nw.Series):
        columns: list[Any] = [frame]
    elif isinstance(frame, nw.DataFrame):
        columns = list(frame.iter_columns())
    else:
        return Table(_numbers("rows", rows))

    table = _from_columns({column.name: _plain_column(column) for column in columns})
    index = nw.maybe_get_index(frame)
    if table.times is None and index is not None and (index.dtype.kind == "M" or index.name in _TIME_NAMES):
        return table._replace(times=np.asarray(index.tz_convert(None) if getattr(index, "tz", None) else index))
    return table


def _plain_column(column: Any) -> Any:
    import narwhals.stable.v2 as nw

    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy()
    if column.dtype == nw.Datetime and column.dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype in (nw.Datetime, nw.Date):
        return column.cast(nw.Datetime).to_numpy()
    return column.to_list()


def _take_times(columns: dict[Any, Any], dated: Iterable[Any]) -> Any:
    """Removes those that are named as times or `dated`, and returns the first."""
    taken = [columns.pop(name) for name in (*_TIME_NAMES, *dated) if name in columns]
    return taken[0] if taken else None


def _from_columns(columns: dict[Any, Any]) -> Table:
    times = _take_times(columns, [name for name, column in columns.items() if _holds_times(column)])
    fields = {name: _numbers(f"column {name!r}", it) for name, it in columns.items()}
    if not fields:
        raise ValueError("rows has no column of numbers")
    first = next(iter(fields))
    for name, column in fields.items():
        if column.ndim != 1 or len(column) != len(fields[first]):
            raise ValueError(f"column {name!r} has shape {column.shape}, and each must have one number for each row")
    return Table(np.column_stack(list(fields.values())), tuple(fields) if _are_names(fields) else None, times)


def _are_names(labels: Iterable[Any]) -> bool:
    """A table that was made from an array has its columns' positions for labels, or nothing."""
    return all(isinstance(label, str) and label for label in labels)


def _holds_times(column: Sequence[Any]) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "M"
    return isinstance(column, list | tuple) and hasattr(next(filter(None, column[:1]), None), "utcoffset")


def _number(name: str, member: Any) -> float:
    if (value := _numbers(f"field {name!r}", member)).ndim:
        raise ValueError(f"field {name!r} must be one number, not shape {value.shape}; for a table, use update_many")
    return float(value)


def _numbers(what: str, values: Any, ndmin: int = 0, copy: bool | None = None) -> Floats:
    try:
        return np.array(values, float, copy=copy, ndmin=ndmin)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers, with None or NaN for a missing one: {error}") from None
