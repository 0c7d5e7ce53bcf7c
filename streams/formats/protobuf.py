"""Protobuf messages as plain values.

The JSON mapping would not do: it leaves out a reading of zero, and is many times slower.
"""

import base64
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (loads the files that a registry does not serve)
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streams.formats import binary_scan
from streams.formats.binary_scan import BinaryScanner
from streams.formats.connect import scaled
from streams.formats.protobuf_scan import protobuf_scanner
from streams.records.limits import MOST_VALUES, TOO_MANY_VALUES
from streams.records.members import Moment
from streams.records.record import BadRecordError

_Convert = Callable[[Any], Any]
_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Timestamp": lambda it: Moment(it.seconds + it.nanos / 1e9),
    "google.protobuf.Duration": lambda it: it.seconds + it.nanos / 1e9,
    "confluent.type.Decimal": lambda it: scaled(it.value, it.scale),
}
_TYPES_REMEMBERED = 4096


def protobuf_reader(texts: dict[str, str]) -> tuple[Callable[[bytes], Any], BinaryScanner]:
    """`texts` holds compiled files in Base64, by name. It ends with the schema, after those that it imports."""
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str, compiled: bytes) -> Any:
        described = FileDescriptorProto.FromString(compiled)
        described.name = name
        for needed in described.dependency:
            if needed not in added:
                add(needed, descriptor_pool.Default().FindFileByName(needed).serialized_pb)
        added.add(name)
        return pool.AddSerializedFile(described.SerializeToString())

    files = [add(name or "schema", base64.b64decode(text)) for name, text in texts.items() if name not in added]
    described = FileDescriptorProto.FromString(files[-1].serialized_pb)
    types: dict[bytes, tuple[_Convert, _Convert]] = {}

    def learn(path: bytes) -> tuple[_Convert, _Convert]:
        names, inner = [described.package], described.message_type
        for index in _indexes(path):
            names, inner = [*names, inner[index].name], inner[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        if len(types) >= _TYPES_REMEMBERED:
            types.clear()
        types[path] = GetMessageClass(descriptor).FromString, _converter(descriptor)
        return types[path]

    def read(data: bytes) -> Any:
        try:
            end = _end_of_path(data) if data[0] else 1
            decode, convert = types.get(data[:end]) or learn(data[:end])
            message = decode(data[end:])
            if len(data) > MOST_VALUES // 10 and _count_values(message, 0) > MOST_VALUES:
                raise BadRecordError(TOO_MANY_VALUES)
            return convert(message)
        except IndexError:
            raise BadRecordError("not Protobuf of its schema: it names no message there") from None
        except (DecodeError, ValueError) as error:
            raise BadRecordError(f"not Protobuf of its schema: {error}") from error

    return read, protobuf_scanner(dict(_paths(described.message_type, files[-1].message_types_by_name, ())))


def _paths(described: Any, by_name: Any, above: tuple[int, ...]) -> Iterator[tuple[bytes, Any]]:
    """The file's messages, each with the bytes by which a record names it, if they are few."""
    for index, message in enumerate(described[:64] if len(above) < binary_scan.LONGEST_PATH else ()):
        path, descriptor = (*above, index), by_name[message.name]
        yield bytes([0] if path == (0,) else [2 * number for number in (len(path), *path)]), descriptor
        yield from _paths(message.nested_type, descriptor.nested_types_by_name, path)


def _count_values(message: Any, count: int) -> int:
    """Adds to `count` the values that converting it would make, and stops once they are too many."""
    count += 1 + len(message.DESCRIPTOR.fields)
    for field, value in message.ListFields():
        items = (value.values() if hasattr(value, "values") else value) if field.is_repeated else [value]
        count += len(items)
        for item in items if field.message_type else ():
            if count > MOST_VALUES or not hasattr(item, "ListFields"):
                break
            count = _count_values(item, count)
    return count


def _end_of_path(data: bytes) -> int:
    """A message is named by a count and then that many indexes into the file, all zigzag varints."""
    if data[0] & 0x81:
        raise IndexError
    end = 1
    for _ in range(data[0] >> 1):
        end += 2 if data[end] & 0x80 else 1
    return end


def _indexes(path: bytes) -> list[int]:
    """
    >>> _indexes(bytes([0])), _indexes(bytes([4, 2, 0x80, 1]))
    ([0], [1, 64])
    """
    indexes, rest = [], list(path[1:])
    while rest:
        low = rest.pop(0)
        if low & 1:
            raise IndexError
        indexes.append((low & 0x7F | (rest.pop(0) << 7 if low & 0x80 else 0)) >> 1)
    return indexes or [0]


@lru_cache(_TYPES_REMEMBERED)
def _converter(descriptor: Any) -> _Convert:
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return lambda wrapper: wrapper.value
    if descriptor.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[descriptor.full_name]
    fields = [(field.name, field.has_presence, _field_converter(field)) for field in descriptor.fields]
    if len(fields) > 1 and not any(optional or inner for _, optional, inner in fields):
        names = [name for name, _, _ in fields]
        members = attrgetter(*names)
        return lambda message: dict(zip(names, members(message), strict=True))

    def convert(message: Any) -> dict[str, Any]:
        values = {}
        for name, optional, inner in fields:
            if not optional or message.HasField(name):
                values[name] = inner(getattr(message, name)) if inner else getattr(message, name)
        return values

    return convert


def _field_converter(field: Any) -> _Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        each = _value_converter(field.message_type.fields_by_name["value"])
        return lambda entries: {str(key): each(entries[key]) if each else entries[key] for key in sorted(entries)}
    one = _value_converter(field)
    if not field.is_repeated:
        return one
    return (lambda items: list(map(one, items))) if one else list


def _value_converter(field: Any) -> _Convert | None:
    if inner := field.message_type:
        return lambda message: _converter(inner)(message)  # looked up late, since a message may hold itself
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, f"unknown {number}")
    return None
