"""Avro records as plain values."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from streams.formats import binary_scan
from streams.formats.binary_scan import BinaryScanner
from streams.formats.connect import TIME_TYPES, VARIABLE_DECIMAL, scaled
from streams.records.limits import MOST_VALUES, TOO_MANY_VALUES
from streams.records.members import Moment
from streams.records.record import BadRecordError

# fastavro calls these for a schema that `_marked` has given one of their logical types.
_MOMENT, _DAYS, _DECIMAL = "shiftwatch-moment", "shiftwatch-days", "shiftwatch-decimal"
_CONVERSIONS: dict[str, Any] = {
    f"long-{_MOMENT}": lambda number, *_: Moment(number),
    f"int-{_MOMENT}": lambda number, *_: Moment(number),
    f"int-{_DAYS}": lambda days, *_: Moment(days * 86_400),
    f"record-{_DECIMAL}": lambda record, *_: scaled(record["value"], record["scale"]),
}
LOGICAL_READERS.update(_CONVERSIONS)
_STEPS = {
    "double": (binary_scan.DOUBLE, 0),
    "float": (binary_scan.FLOAT, 0),
    "long": (binary_scan.ZIGZAG, 0),
    "int": (binary_scan.ZIGZAG32, 0),
    "string": (binary_scan.TEXT, 0),
    "bytes": (binary_scan.TEXT, 0),
    "enum": (binary_scan.SYMBOL, 0),
    "boolean": (binary_scan.SKIP, 1),
    "null": (binary_scan.SKIP, 0),
}
_MOST_STEPS = 100_000


class _Rationed(BytesIO):
    """Each value takes at least one read, so this stops a record of too many before they fill the memory."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > MOST_VALUES:
            raise BadRecordError(TOO_MANY_VALUES)
        return super().read(size)


def avro_reader(texts: dict[str, str]) -> tuple[Callable[[bytes], Any], BinaryScanner | None]:
    """`texts` ends with the schema, after those that it refers to."""
    named: dict[str, Any] = {}
    schemas = [fastavro.parse_schema(json.loads(text, object_hook=_marked), named) for text in texts.values()]
    schema = schemas[-1]
    for each in schemas:
        _refuse_empty_items(each, named)

    def read(data: bytes) -> Any:
        file = BytesIO(data) if len(data) <= MOST_VALUES else _Rationed(data)
        try:
            value = fastavro.schemaless_reader(file, schema, None)
        except BadRecordError:
            raise
        except Exception as error:  # bytes that do not fit fail wherever they first make no sense
            cause = "it ends too soon" if isinstance(error, EOFError) else repr(error)
            raise BadRecordError(f"not Avro of its schema: {cause}") from error
        if file.tell() < len(data):
            raise BadRecordError(f"not Avro of its schema: {len(data) - file.tell():,} bytes are left over")
        return value

    steps: list[tuple[int, int]] = []
    try:
        _add_steps(steps, schema, named, 1)
    except RecursionError:
        return read, None
    return read, BinaryScanner(binary_scan.walk_avro, [(*step, 0) for step in (*steps, (binary_scan.END, 0))])


def _add_steps(steps: list[tuple[int, int]], schema: Any, named: dict[str, Any], depth: int) -> None:
    """Raises RecursionError for a schema that holds itself, or is too deep or too large to be scanned."""
    if depth >= binary_scan.DEEPEST or len(steps) > _MOST_STEPS:
        raise RecursionError
    kind, first = schema["type"] if isinstance(schema, dict) else schema, len(steps)
    if isinstance(schema, list):
        steps += [(binary_scan.UNION, len(schema))] * (1 + len(schema))
        ends = []
        for place, branch in enumerate(schema, first + 1):
            steps[place] = binary_scan.JUMP, len(steps)
            _add_steps(steps, branch, named, depth + 1)
            ends.append(len(steps))
            steps.append(_STEPS["null"])
        for place in ends:
            steps[place] = binary_scan.JUMP, len(steps)
    elif kind in ("record", "error"):
        for field in schema["fields"]:
            _add_steps(steps, field["type"], named, depth + 1)
    elif kind in ("array", "map"):
        steps += [_STEPS["null"], *[_STEPS["string"]] * (kind == "map")]
        _add_steps(steps, schema["items" if kind == "array" else "values"], named, depth + 1)
        steps.append((binary_scan.JUMP, first))
        steps[first] = binary_scan.ITEMS, len(steps)
    elif kind == "fixed":
        steps.append((binary_scan.SKIP, max(0, schema["size"])))
    elif isinstance(kind, str) and kind in _STEPS:
        steps.append(_STEPS[kind])
    else:
        _add_steps(steps, named[kind] if isinstance(kind, str) else kind, named, depth + 1)


def _marked(schema: dict[str, Any]) -> dict[str, Any]:
    logical, connect = str(schema.get("logicalType")), str(schema.get("connect.name"))
    if schema.get("type") in ("int", "long") and (
        "time" in logical or logical == "date" or connect.startswith(TIME_TYPES)
    ):
        schema["logicalType"] = _DAYS if logical == "date" or connect.endswith(".Date") else _MOMENT
    elif connect == VARIABLE_DECIMAL:
        schema["logicalType"] = _DECIMAL
    return schema


def _refuse_empty_items(schema: Any, named: dict[str, Any]) -> None:
    """Any number of items that take no bytes would fit in a short record."""
    if isinstance(schema, dict):
        if "items" in schema and _is_empty(schema["items"], named):
            raise ValueError("it has an array of items that hold nothing")
        schema = [schema.get("items"), schema.get("values"), *(field["type"] for field in schema.get("fields", ()))]
    for inner in schema if isinstance(schema, list) else ():
        _refuse_empty_items(inner, named)


def _is_empty(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str):
        return _is_empty(named[schema], named) if schema in named else schema == "null"
    if isinstance(schema, dict) and "fields" in schema:
        return all(_is_empty(field["type"], named) for field in schema["fields"])
    return isinstance(schema, dict) and (schema["type"] == "null" or schema.get("size") == 0)
