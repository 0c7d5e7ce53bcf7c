"""Makes the scanner for a Protobuf schema."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from streams.formats import binary_scan
from streams.formats.binary_scan import BinaryScanner

_KINDS = {
    FieldDescriptorProto.TYPE_DOUBLE: binary_scan.DOUBLE,
    FieldDescriptorProto.TYPE_FLOAT: binary_scan.FLOAT,
    FieldDescriptorProto.TYPE_SFIXED64: binary_scan.SFIXED64,
    FieldDescriptorProto.TYPE_FIXED64: binary_scan.FIXED64,
    FieldDescriptorProto.TYPE_FIXED32: binary_scan.FIXED32,
    FieldDescriptorProto.TYPE_SINT64: binary_scan.ZIGZAG,
    FieldDescriptorProto.TYPE_SINT32: binary_scan.ZIGZAG32,
    FieldDescriptorProto.TYPE_INT64: binary_scan.VARINT,
    FieldDescriptorProto.TYPE_INT32: binary_scan.VARINT32,
    FieldDescriptorProto.TYPE_UINT64: binary_scan.UNSIGNED,
    FieldDescriptorProto.TYPE_UINT32: binary_scan.UNSIGNED32,
    FieldDescriptorProto.TYPE_MESSAGE: binary_scan.MESSAGE,
}


def protobuf_scanner(roots: dict[bytes, Any]) -> BinaryScanner:
    """`roots` has the descriptors of the messages that a record may be, by the bytes that follow its frame."""
    messages = list(roots.values())  # to which those that they hold are added
    numbers = {message.full_name: number for number, message in enumerate(messages)}
    table = [(-1 - int.from_bytes(path, "little"), binary_scan.MESSAGE, number) for number, path in enumerate(roots)]
    for number, message in enumerate(messages):
        for field in message.fields:
            kind, inner = _KINDS.get(field.type), field.message_type
            if inner and inner.full_name == "google.protobuf.Timestamp":
                kind = binary_scan.TIMESTAMP
            elif inner and numbers.setdefault(inner.full_name, len(messages)) == len(messages):
                messages.append(inner)
            is_map_key = message.GetOptions().map_entry and field.name == "key"
            if kind is not None and not is_map_key:
                place = number * binary_scan.FIELD_NUMBERS + field.number
                table.append((place, kind, numbers.get(inner.full_name, 0) if inner else 0))
    return BinaryScanner(binary_scan.walk_protobuf, sorted(table))
