"""Names the device that a reading is from."""

from collections.abc import Callable
from typing import Any

import msgspec

from streams.config import ReadingConfig
from streams.formats.connect import unwrap
from streams.formats.document import Document
from streams.formats.paths import find
from streams.records.members import Moment
from streams.records.record import BadRecordError, Record

DecodeKey = Callable[[Record], Any]


def key_decoder(settings: ReadingConfig, registered: DecodeKey | None) -> DecodeKey | None:
    """None where the Kafka key is taken as it is. A key that is not in the stream's format is plain text."""
    structured = settings.envelope or settings.needs_registry or any(part.startswith("key:") for part in settings.key)
    implied = "schema-registry" if settings.format == "schema-registry" else "json"
    chosen = settings.key_format or (implied if structured else "text")
    return {"text": None, "json": _json_key, "schema-registry": registered}[chosen]


def _json_key(record: Record) -> Any:
    return unwrap(record.key) if record.key and record.key[0] in b'{"' else record.key


def device_namer(parts: tuple[str, ...]) -> Callable[[Document, Record, Any], bytes]:
    """The namer's last argument is the record's key, decoded. Several parts are joined with slashes."""
    places = [(place, name) for place, _, name in (part.partition(":") for part in parts)]

    def by_default(document: Document, record: Record, key: Any) -> bytes:
        return _spelt(key if document.device is None else document.device)

    def by_parts(document: Document, record: Record, key: Any) -> bytes:
        names = []
        for place, name in places:
            if place == "header":
                found = dict(record.headers).get(name)
            else:
                found = key if place == "kafka" else find(document.body if place == "field" else key, name)
            if not (spelt := _spelt(found)):
                raise BadRecordError(f"no key: nothing in {f'{place} {name!r}' if name else 'the Kafka key'}")
            names.append(spelt)
        return b"/".join(names)

    return by_parts if parts else by_default


def _spelt(key: Any) -> bytes:
    if key is None or isinstance(key, bytes):
        return key or b""
    if isinstance(key, str):
        return key.encode("utf-8", "backslashreplace")
    if isinstance(key, dict | list):
        return b"/".join(map(_spelt, key.values() if isinstance(key, dict) else key))
    return _spelt(key.time) if isinstance(key, Moment) else msgspec.json.encode(key).strip(b'"')
