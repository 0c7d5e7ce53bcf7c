"""Turns a document into one reading: its time, its numbers, and what else it holds."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec

from detectors.settings import MAX_POINTS
from streams.config import Kind, ReadingConfig
from streams.formats.document import Document
from streams.formats.paths import Selection, find
from streams.records.limits import LONGEST_NAME, MOST_MEMBERS, TOO_LONG_A_NAME, TOO_MANY_MEMBERS
from streams.records.members import TIME_NAMES, Moment, is_time, likely_times, number_in, word_in
from streams.records.readings import Layout, Reading, with_labels
from streams.records.record import BadRecordError, Shape, convert
from streams.records.times import is_quoted_number

_NUMBER_TYPES = frozenset({float, int, bool})
_Grid = tuple[Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)], ...] | None
_Axis = Annotated[str, msgspec.Meta(max_length=80)] | None
_Hop = Annotated[float, msgspec.Meta(ge=0, le=86_400)] | None
_MOST_TEXTS_COUNTED, _LONGEST_LABEL = 8, 200
_MOST_CHARACTERS_REMEMBERED = 2_000_000
_LABEL_TYPES = str, int, float, Decimal


class _Members(NamedTuple):
    """What follows from the names of an object's members."""

    times: list[str]  # those that may date it
    layout: Layout  # if all of them hold numbers


class ValueReader:
    """`complain` is told of a value that is lost from a reading which can still be used."""

    def __init__(
        self, settings: ReadingConfig, kind: Kind, read_time: Callable[[Any], float], complain: Callable[[str], None]
    ) -> None:
        self._settings, self._kind, self._read_time, self._complain = settings, kind, read_time, complain
        self._time, self._values, self._missing = settings.time, settings.values, settings.missing_words
        within = f"{settings.values}." if settings.values else ""
        paths = [part.removeprefix("field:") for part in settings.key if part.startswith("field:")]
        paths += [*settings.match, *settings.labels, *filter(None, [settings.time])]
        # What names, picks or dates a reading is not part of it.
        self._spent = (*TIME_NAMES, *(path.removeprefix(within) for path in paths if path.startswith(within)))
        self._selection = Selection(settings.fields, settings.ignore) if settings.fields or settings.ignore else None
        self._known: dict[tuple[Any, ...], _Members] = {}
        self._remembered = 0

    def read(self, document: Document, device: bytes, key: Any) -> Reading:
        """`key` is the decoded Kafka key. A table's key columns come again in its rows, and are not watched."""
        reading = self._unlabelled(document, device, key)
        if not (names := self._settings.labels):
            return reading
        return reading._replace(layout=with_labels(reading.layout, names, [_label(document.body, it) for it in names]))

    def _unlabelled(self, document: Document, device: bytes, key: Any) -> Reading:
        body, values, time, spent = document.body, document.values, document.time, self._spent
        if self._values and (values := find(body, self._values)) is None:
            raise BadRecordError(f"wrong shape: nothing at {self._values!r}")
        if self._time:
            time = find(body, self._time)
        elif type(body) is dict:
            if (own := body.get("time")) is not None or (own := body.get("timestamp")) is not None:
                time = own
            elif time is None and (name := self._likely_time(body)):
                time, spent = body[name], (*spent, name)
        if self._kind != "sensor":
            return self._series(device, body, values, self._seconds(time))
        layout, numbers = self._sensor(values, document, (*spent, *key) if type(key) is dict else spent)
        return Reading(device, layout, numbers, self._seconds(time))

    def _likely_time(self, body: dict[str, Any]) -> str | None:
        for name in self._members(body).times:
            if is_time(body[name]):
                return name
        return None

    def _seconds(self, time: Any) -> float:
        try:
            return self._read_time(time.time if type(time) is Moment else time)
        except BadRecordError as error:
            self._complain(str(error))
            return math.nan

    def _sensor(self, values: Any, document: Document, spent: Sequence[str]) -> tuple[Layout, Sequence[float]]:
        if self._selection and isinstance(values, dict | list):
            row = self._selection(values, document.paths)
        elif type(values) is dict:
            row = values.copy()
        elif not (self._values or self._time):
            return self._unnamed(values if type(values) is list else [values], is_bare=type(values) is not list)
        elif type(values) is list:
            row = {f"value[{at}]": it for at, it in enumerate(values[: MOST_MEMBERS + 1])}
        else:
            row = {"value": values}
        for name in spent:
            if name in row:
                del row[name]
        layout, numbers = self._members(row).layout, row.values()
        return (layout, numbers) if _are_finite(numbers) else self._mixed(row)  # type: ignore[return-value]

    def _members(self, row: dict[str, Any]) -> _Members:
        if members := self._known.get(names := tuple(row)):
            return members
        if len(names) > MOST_MEMBERS:
            raise BadRecordError(TOO_MANY_MEMBERS)
        if max(map(len, names), default=0) > LONGEST_NAME:
            raise BadRecordError(TOO_LONG_A_NAME)
        try:
            self._remembered += len("".join(names).encode()) + 50 * len(names)
        except UnicodeError:
            raise BadRecordError("a field's name is not valid Unicode") from None
        if self._remembered > _MOST_CHARACTERS_REMEMBERED:
            self._known, self._remembered = {}, 0
        members = self._known[names] = _Members(likely_times(names), Layout(Shape(len(names), names)))
        return members

    def _mixed(self, row: dict[str, Any]) -> tuple[Layout, Sequence[float]]:
        numbers, quoted, codes, texts, nulls = {}, list[str](), list[str](), [], []
        for name, member in row.items():
            if (number := self._number(member, name)) is None:
                texts.append((name, word_in(name, member) if type(member) is str else _other_text(member)))
            elif number != number:
                nulls.append(name)
            else:
                numbers[name] = number
                if type(member) is str:
                    (quoted if is_quoted_number(member) else codes).append(name)
        shape = self._members(numbers).layout.shape
        return Layout(shape, tuple(quoted), tuple(codes), tuple(texts), tuple(nulls)), list(numbers.values())

    def _number(self, member: Any, name: str) -> float | None:
        """NaN for a missing value, and None for one that is no number."""
        if type(member) is str:
            number = math.nan if member.strip().lower() in self._missing else number_in(member)
        elif isinstance(member, float | int | Decimal):
            number = float(member) if member != member or -1.7e308 < member < 1.7e308 else math.inf
        else:
            return math.nan if member is None else None
        if number is not None and math.isinf(number):
            self._complain(f"infinite value in {name[:80]!r}")
            return None
        return number

    def _unnamed(self, values: list[Any], width: int = 0, is_bare: bool = False) -> tuple[Layout, Sequence[float]]:
        if not values:
            raise BadRecordError("wrong shape: no values")
        layout = _unnamed_layout(width := width or len(values))
        if _are_finite(values):
            return layout, values
        numbers = [self._number(member, "values") for member in values]
        texts = sorted({at % width for at, number in enumerate(numbers) if number is None})
        is_nested = any(isinstance(member, list | dict) for member in values)
        if is_nested or numbers.count(None) == len(numbers) or (is_bare and values[0] is None):
            raise BadRecordError("wrong shape: expected numbers")
        counted = tuple((f"value[{at}]", "") for at in texts[:_MOST_TEXTS_COUNTED])
        return Layout(layout.shape, texts=counted), [math.nan if number is None else number for number in numbers]

    def _series(self, device: bytes, body: Any, values: Any, seconds: float) -> Reading:
        name = "features" if self._kind == "audio" else "values"
        if not self._values and type(values) is dict:
            values = values.get(name)
        if type(values) is not list:
            raise BadRecordError(f"wrong shape: no array in {self._values or name!r}")
        if self._kind == "curve":
            return Reading(device, *self._curve(body, values), seconds)
        hop, width = self._settings.hop_seconds, 0
        if values and type(values[0]) is list:
            width = len(values[0])
            if any(type(frame) is not list or len(frame) != width for frame in values):
                raise BadRecordError("wrong shape: the frames differ in length")
            values = list(chain.from_iterable(values))
        hop = convert(find(body, "hop_seconds"), _Hop) if hop is None else hop
        return Reading(device, *self._unnamed(values, width), seconds, hop or 0.0)

    def _curve(self, body: Any, values: list[Any]) -> tuple[Layout, Sequence[float]]:
        if len(values) > MAX_POINTS:
            raise BadRecordError(f"{len(values):,} points, and a curve may have {MAX_POINTS:,}")
        layout, numbers = self._unnamed(values)
        if all(map(math.isnan, numbers)):
            raise BadRecordError("wrong shape: the curve has no values")
        grid, label = find(body, self._settings.grid or "grid"), find(body, "label")
        if grid is None and label is None:
            return layout, numbers
        if type(grid) is list and not _are_finite(grid):
            grid = [self._number(point, "grid") for point in grid]
        grid, axis = convert(grid, _Grid), convert(find(body, "axis"), _Axis)
        if grid is not None and len(grid) != len(values):
            raise BadRecordError(f"wrong shape: {len(values)} values on a grid of {len(grid)} points")
        if grid is not None and len(set(grid)) < len(grid):
            raise BadRecordError("wrong shape: the grid has the same point twice")
        shape = Shape(len(values), grid=grid, axis=_encodable(axis) if grid else None)
        return Layout(shape, texts=layout.texts, label=_encodable(label)), numbers


def _label(body: Any, path: str) -> str:
    """A metric's tag also goes by its own name."""
    if (found := find(body, path)) is None:
        found = find(body, f"tags.{path}")
    return str(found).lower() if type(found) is bool else str(found) if isinstance(found, _LABEL_TYPES) else ""


def _other_text(member: Any) -> str | None:
    """An infinite number is no value, and anything else is like text that is no word."""
    return None if isinstance(member, float | int | Decimal) else ""


def _are_finite(values: Any) -> bool:
    try:
        return _NUMBER_TYPES.issuperset(map(type, values)) and math.isfinite(sum(values, 0.0))
    except OverflowError:
        return False


def _encodable(text: Any) -> str | None:
    return text[:_LONGEST_LABEL].encode(errors="replace").decode() if type(text) is str else None


@lru_cache(1024)
def _unnamed_layout(width: int) -> Layout:
    return Layout(Shape(width))
