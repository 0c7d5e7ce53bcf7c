"""Kafka Connect's JSON, with or without its schema, and Debezium's change events."""

import base64
from functools import lru_cache
from typing import Any

import msgspec

from streams.formats.document import Document, Documents
from streams.formats.mongo import parse_extended
from streams.records.members import Moment
from streams.records.record import BadRecordError, check_json, convert, parse

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
TIME_TYPES = ("org.apache.kafka.connect.data.Time", "org.apache.kafka.connect.data.Date", "io.debezium.time.")
_MOST_DIGITS = 300
_SCHEMAS_REMEMBERED, _LARGEST_REMEMBERED = 64, 256 * 1024
_ROW_OPERATIONS = ("c", "u", "r")  # create, update, and read in a snapshot
_OTHER_OPERATIONS = ("d", "t", "m")  # delete, truncate and message


class _Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, str] | None = None
    fields: "list[_Schema] | None" = None
    items: "_Schema | None" = None  # of an array
    values: "_Schema | None" = None  # of a map


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    schema: msgspec.Raw
    payload: msgspec.Raw


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def unwrap(value: bytes) -> Any:
    """The payload. Where there is a schema, decimals become numbers and times are marked as such."""
    check_json(value)
    try:
        envelope = _decode_envelope(value)
    except ValueError:
        return parse_extended(value)
    schema = bytes(envelope.schema)
    special = (_known_special_members if len(schema) < _LARGEST_REMEMBERED else _special_members)(schema)
    return _restored(parse_extended(bytes(envelope.payload)), special)


def _special_members(schema: bytes) -> _Schema | None:
    return _pruned(convert(parse(schema) or {}, _Schema))


_known_special_members = lru_cache(_SCHEMAS_REMEMBERED)(_special_members)


def _pruned(schema: _Schema | None) -> _Schema | None:
    if schema is None or schema.name in (_DECIMAL, VARIABLE_DECIMAL) or (schema.name or "").startswith(TIME_TYPES):
        return schema
    special = [member for member in map(_pruned, schema.fields or ()) if member]
    items = _pruned(schema.items or schema.values)
    return _Schema(schema.field, fields=special, items=items) if special or items else None


def _restored(value: Any, schema: _Schema | None) -> Any:
    if schema is None or value is None:
        return value
    if schema.name == _DECIMAL and isinstance(value, str):
        return _decimal(value, (schema.parameters or {}).get("scale", 0))
    if schema.name == VARIABLE_DECIMAL and isinstance(value, dict):
        return _decimal(value.get("value"), value.get("scale"))
    if schema.name and schema.name.startswith(TIME_TYPES):
        return Moment(value * 86_400 if schema.name.endswith(".Date") and isinstance(value, int) else value)
    if schema.items and isinstance(value, list):
        return [_restored(item, schema.items) for item in value]
    if schema.items and isinstance(value, dict):
        return {name: _restored(item, schema.items) for name, item in value.items()}
    for member in schema.fields or ():
        if isinstance(value, dict) and member.field in value:
            value[member.field] = _restored(value[member.field], member)
    return value


def _decimal(digits: Any, scale: Any) -> float | str:
    """One that cannot be read becomes text, which costs only that value."""
    try:
        return scaled(base64.b64decode(digits, validate=True), int(scale))
    except (ValueError, TypeError, OverflowError):
        return "???"


def scaled(digits: bytes, scale: int) -> float:
    """The digits are a big-endian two's complement integer."""
    if abs(scale) > _MOST_DIGITS or len(digits) > _MOST_DIGITS // 3:
        raise ValueError(f"it has {len(digits)} bytes and a scale of {scale}")
    return float(int.from_bytes(digits, signed=True) / 10**scale)


def changed_row(event: Any) -> Documents:
    """The row that a Debezium event leaves behind, at the time when the database changed it."""
    operation = event.get("op") if isinstance(event, dict) else None
    if operation in _OTHER_OPERATIONS:
        return []
    if operation not in _ROW_OPERATIONS:
        raise BadRecordError("not a Debezium event: it has no op of c, u, r, d, t or m")
    row, source = event.get("after"), event.get("source")
    if isinstance(row, str):  # MongoDB's connector sends the document as text
        row = parse_extended(row.encode(errors="replace"))
    if not isinstance(row, dict):
        raise BadRecordError("not a Debezium event: it has no row in after")
    return [Document(row, row, source.get("ts_ms") if isinstance(source, dict) else None)]
