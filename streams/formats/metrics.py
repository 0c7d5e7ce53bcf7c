"""Telegraf's JSON and InfluxDB's line protocol, which spell the same thing: a name, tags, fields and a time."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from streams.formats.document import Document, Documents, gathered
from streams.records import limits
from streams.records.record import BadRecordError, Record, convert, parse
from streams.records.times import is_quoted_number


class _Metric(msgspec.Struct, gc=False):
    name: str
    fields: dict[str, Any]
    tags: dict[str, str] | None = None
    timestamp: float | str | None = None


def _series(name: str, tags: dict[str, str]) -> str:
    return ",".join([name, *map("=".join, sorted(tags.items()))])


def _watchable(documents: Documents) -> Documents:
    """A metric that holds only text, such as a formatted uptime, is no fault and no reading."""
    return [
        document
        for document in (documents if len(documents) == 1 else gathered(documents))
        if not isinstance(document, Document) or _has_number(document.values)
    ]


def _has_number(fields: dict[str, Any]) -> bool:
    for value in fields.values():  # noqa: SIM110 (a generator costs more than the whole check)
        if not isinstance(value, str) or is_quoted_number(value):
            return True
    return False


def parse_telegraf(value: bytes, _: Record) -> Documents:
    parsed = parse(value)
    batch = parsed.get("metrics") if isinstance(parsed, dict) else parsed
    if isinstance(batch, list) and len(batch) > limits.MOST_READINGS:
        raise BadRecordError(limits.TOO_MANY_READINGS)
    return _watchable(list(map(_telegraf_metric, batch if isinstance(batch, list) else [parsed])))


def _telegraf_metric(body: Any) -> Document | BadRecordError:
    try:
        metric = convert(body, _Metric)
    except BadRecordError as error:
        return error
    return Document(body, body["fields"], metric.timestamp, _series(metric.name, metric.tags or {}))


_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_TAG = re.compile(rf",({_NAME})=((?:[^\\ ,\n]++|\\.)++)")
_SERIES = re.compile(rf"((?:[^\\ ,\n]++|\\.)++)((?:{_TAG.pattern})*+)")
_FIELD = re.compile(rf'({_NAME})=("(?:[^\\"]++|\\.)*+"|[^ ,"\n]++)', re.DOTALL)
_ANY_FIELD = _FIELD.pattern.replace(f"({_NAME})=(", f"{_NAME}=(?:")
# A line is a point, a comment, empty, or else taken whole as unreadable. Only a quoted field may hold a line break.
_LINE = re.compile(
    rf"[ \t]*+(?:#[^\n]*+|((?:[^\\ \n]++|\\.)++) ++((?:{_ANY_FIELD})(?:,{_ANY_FIELD})*+)"
    r"(?: ++(-?[0-9][-+.0-9eE]{0,39}+))? *+|([^\n]*+))(?:\n|\Z)"
)
_NUMBER = re.compile(r"-?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[iu]?")
_TRUTHS = {word: truth for truth in (True, False) for word in (str(truth), str(truth)[0])}
_TRUTHS |= {spelling: truth for word, truth in _TRUTHS.items() for spelling in (word.lower(), word.upper())}
_ESCAPED, _ESCAPED_IN_QUOTES = re.compile(r"\\([ ,=\\])"), re.compile(r'\\(["\\])')
_SERIES_REMEMBERED, _LONGEST_REMEMBERED = 2**17, 500


def parse_influx(value: bytes, _: Record) -> Documents:
    if value.count(b"\n") > limits.MOST_READINGS:
        raise BadRecordError(limits.TOO_MANY_READINGS)
    if value.count(b"=") > limits.MOST_VALUES:
        raise BadRecordError(limits.TOO_MANY_VALUES)
    try:
        text = value.decode()
    except UnicodeError as error:
        raise BadRecordError(f"not line protocol: {error}") from error
    return _watchable(list(_points(text.replace("\r\n", "\n"))))


def _points(text: str) -> Iterator[Document | BadRecordError]:
    for series, fields, timestamp, unreadable in _LINE.findall(text):
        try:
            if unreadable:
                raise BadRecordError(f"not line protocol: {unreadable[:60]!r}")
            if series:
                name, tags, device = (_known_series if len(series) < _LONGEST_REMEMBERED else _read_series)(series)
                values, time = _read_fields(fields), _read_value(timestamp) if timestamp else None
                yield Document({"name": name, "tags": tags, "fields": values, "timestamp": time}, values, time, device)
        except BadRecordError as error:
            yield error


def _unescaped(name: str) -> str:
    return _ESCAPED.sub(r"\1", name) if "\\" in name else name


def _read_series(text: str) -> tuple[str, dict[str, str], str]:
    if not (match := _SERIES.fullmatch(text)):
        raise BadRecordError(f"not line protocol: the tags of {text[:60]!r}")
    name, tags = _unescaped(match[1]), {_unescaped(tag): _unescaped(it) for tag, it in _TAG.findall(match[2])}
    return name, tags, _series(name, tags)


_known_series = lru_cache(_SERIES_REMEMBERED)(_read_series)
_parse_floats = msgspec.json.Decoder(list[float]).decode


def _read_fields(text: str) -> dict[str, Any]:
    if len(text) > limits.MOST_MEMBERS and text.count("=") > limits.MOST_MEMBERS:
        raise BadRecordError(limits.TOO_MANY_MEMBERS)
    if "\\" not in text and '"' not in text:
        parts = text.replace("=", ",").split(",")
        try:  # most points hold only numbers as JSON writes them, which one call reads
            return dict(zip(parts[::2], _parse_floats(f"[{','.join(parts[1::2])}]"), strict=True))
        except ValueError:
            pass
    return {_unescaped(name): _read_value(value) for name, value in _FIELD.findall(text)}


def _read_value(text: str) -> float | bool | str:
    if text[0] == '"':
        return _ESCAPED_IN_QUOTES.sub(r"\1", text[1:-1])
    if _NUMBER.fullmatch(text):
        return float(text.rstrip("iu"))
    return _TRUTHS.get(text, text)
