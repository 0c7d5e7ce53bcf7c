"""SenML packs in JSON (RFC 8428). The base name is the device, and each name under it is a field."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from streams.formats.document import Document, Documents
from streams.records.limits import LONGEST_KEY, MOST_READINGS, TOO_MANY_READINGS
from streams.records.record import BadRecordError, Record, convert, parse

_FIRST_ABSOLUTE_TIME = 2**28
_VERSION = 10
_SEPARATORS = ":/.-_"


class _Entry(msgspec.Struct, gc=False):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bver: int = _VERSION
    n: str = ""
    u: str | None = None
    t: float = 0
    v: float | str | None = None
    vb: bool | None = None


_Pack = list[_Entry]


def _entries(value: bytes) -> _Pack:
    pack: _Pack = convert(parsed := parse(value), _Pack)
    # A label that ends in an underscore must be understood, and none is defined.
    if value.find(b'_"') >= 0 and (unknown := [label for entry in parsed for label in entry if label.endswith("_")]):
        raise BadRecordError(f"the SenML label {unknown[0][:40]!r} must be understood, and is not")
    return pack


def parse_senml(value: bytes, record: Record) -> Documents:
    """The Kafka key leads the device's name, because a base name such as /3303/0/ is shared by a whole fleet."""
    sender = (record.key or b"")[: LONGEST_KEY + 1].decode(errors="backslashreplace")
    rows = list(islice(_rows(_entries(value), by_name=not sender), MOST_READINGS + 1))
    if len(rows) > MOST_READINGS:
        raise BadRecordError(TOO_MANY_READINGS)
    documents: Documents = []
    devices: dict[str, tuple[str, str]] = {}
    for base, time, fields in sorted(rows, key=lambda row: row[1]):
        seconds: float | None = time
        if time < _FIRST_ABSOLUTE_TIME:
            seconds = record.timestamp / 1000 + time if time and record.timestamp >= 0 else None
        if base not in devices:
            name = base.strip(_SEPARATORS)
            devices[base] = name, f"{sender}/{name}" if sender and name and sender != name else sender or name
        name, device = devices[base]
        documents.append(Document({"name": name, "fields": fields, "timestamp": seconds}, fields, seconds, device))
    return documents


def _rows(pack: _Pack, by_name: bool) -> Iterator[tuple[str, float, dict[str, Any]]]:
    """The fields of each base name and time. With `by_name`, a name with no base is a device of its own."""
    base_name, base_time, base_unit, base_value = "", 0.0, "value", 0.0
    rows: dict[tuple[str, float], dict[str, Any]] = {}
    for entry in pack:
        if entry.bn is not None:
            if len(entry.bn) > LONGEST_KEY:
                raise BadRecordError(f"the base name is longer than {LONGEST_KEY} characters")
            base_name = entry.bn
        if entry.bt is not None:
            base_time = entry.bt
        if entry.bu is not None:
            base_unit = entry.bu
        if entry.bv is not None:
            base_value = entry.bv
        if entry.bver > _VERSION:
            raise BadRecordError(f"SenML version {entry.bver} is newer than {_VERSION}")
        number = entry.vb if entry.v is None else entry.v if isinstance(entry.v, str) else base_value + entry.v
        if number is None:
            continue
        device, name = (entry.n, "") if by_name and not base_name else (base_name, entry.n)
        name = name or entry.u or base_unit
        fields = rows.setdefault(place := (device, base_time + entry.t), {})
        if name in fields:
            yield *place, fields
            fields = rows[place] = {}
        fields[name] = number
    for place, fields in rows.items():
        yield *place, fields
