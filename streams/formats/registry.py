"""Avro, Protobuf and JSON Schema records, framed as Confluent's serializers frame them."""

import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from streams.config import ReadingConfig, RegistryConfig
from streams.config.secrets import reveal
from streams.errors import InputError, RegistryUnavailableError
from streams.formats.scan import Scan, Scanner, scan_each
from streams.formats.text_scan import TextScanner
from streams.records.readings import numbered
from streams.records.record import BadRecordError, Record, parse

Reader = Callable[[bytes], Any]

# A zero and a four-byte id, or a one and a GUID.
_ID_FRAME_BYTES = 5
_FRAME_BYTES = {b"\0": _ID_FRAME_BYTES, b"\1": 17}
_LARGEST_ID = 2**31 - 1
_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_SECONDS = 3
_ABSENCE_BELIEVED_SECONDS = 10
_MOST_REMEMBERED = 1000


def open_registry(config: RegistryConfig | None, stream: ReadingConfig) -> "Registry | None":
    return Registry(config) if config and stream.needs_registry else None


class Registry:
    """Each schema is fetched once. Records are then decoded here, several times faster than by the deserializers.

    Only the registry's own word that a schema does not exist makes a record bad. Any other failure, a refused
    login included, raises RegistryUnavailableError.
    """

    def __init__(self, config: RegistryConfig) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            from streams.formats import avro, protobuf
        except ImportError as error:
            raise InputError(
                "a schema registry needs the registry extra: pip install '.[registry]' in shiftwatch's folder"
            ) from error
        self._url, self._avro, self._protobuf = config.url, avro.avro_reader, protobuf.protobuf_reader
        # A client caches a schema whatever form it was asked for in, and Protobuf is needed in its compiled form.
        self._client, self._compiled = (SchemaRegistryClient(_client_settings(config)) for _ in range(2))
        self._readers: dict[bytes, Reader] = {}
        self._scanners: dict[bytes, Scanner | None] = {}
        self._refusals: dict[bytes, tuple[float, str]] = {}

    def value(self, record: Record) -> Any:
        frame, body = _unframed(record.value or b"", record, "__value_schema_id")
        if not frame:
            raise BadRecordError("not in a schema registry's format: it does not begin with a schema id")
        return (self._readers.get(frame) or self._learn(frame))(body)

    def key(self, record: Record) -> Any:
        """A key with no schema id is plain text."""
        frame, body = _unframed(record.key or b"", record, "__key_schema_id")
        return (self._readers.get(frame) or self._learn(frame))(body) if frame else record.key

    def scan(self, values: list[bytes]) -> Scan:
        """Of the records that begin with the id of a schema that has been fetched."""
        frames, frame_of = numbered([value[:_ID_FRAME_BYTES] for value in values], len(values))
        return scan_each(values, list(map(self._scanners.get, frames)), frame_of)

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        scanner = self._scanners.get(value[:_ID_FRAME_BYTES])
        return scanner.marked(value, markers) if scanner else b""

    def ping(self) -> None:
        try:
            self._client.get_subjects(limit=1)
        except Exception as error:
            raise self._unavailable(error) from None

    def _learn(self, frame: bytes) -> Reader:
        until, reason = self._refusals.get(frame, (0, ""))
        if time.monotonic() < until:
            raise BadRecordError(reason)
        for remembered in (self._readers, self._scanners, self._refusals):
            if len(remembered) >= _MOST_REMEMBERED:
                remembered.clear()
        try:
            self._readers[frame], self._scanners[frame] = self._reader(frame)
        except BadRecordError as error:
            self._refusals[frame] = time.monotonic() + _ABSENCE_BELIEVED_SECONDS, str(error)
            raise
        return self._readers[frame]

    def _reader(self, frame: bytes) -> tuple[Reader, Scanner | None]:
        name = str(uuid.UUID(bytes=frame[1:])) if frame[0] else int.from_bytes(frame[1:])
        kind, texts = self._fetch(self._client, name, None)
        if kind == "JSON":
            return parse, TextScanner()
        if kind == "PROTOBUF":
            texts = self._fetch(self._compiled, name, "serialized")[1]
            if ";" in texts[""]:
                raise RegistryUnavailableError(f"the registry at {self._url} does not serve format=serialized")
        try:
            return self._protobuf(texts) if kind == "PROTOBUF" else self._avro(texts)
        except Exception as error:  # each library has errors of its own
            raise BadRecordError(f"schema {name} cannot be used: {error!r}") from error

    def _fetch(self, client: Any, name: int | str, form: str | None) -> tuple[str, dict[str, str]]:
        """The schema's type, and its text and those it refers to. Each follows what it needs; its own name is ''."""
        texts: dict[str, str] = {}

        def add(name: str, schema: Any) -> None:
            for it in schema.references or ():
                if it.name not in texts:
                    add(it.name, client.get_version(it.subject, it.version, True, form).schema)
            texts[name] = schema.schema_str

        if isinstance(name, int) and name > _LARGEST_ID:
            raise BadRecordError(f"not in a schema registry's format: {name} is no schema id")
        try:
            schema = (client.get_schema if isinstance(name, int) else client.get_schema_by_guid)(name, fmt=form)
            if schema.schema_type != "JSON" and (form or schema.schema_type != "PROTOBUF"):
                add("", schema)
        except Exception as error:  # whatever a proxy in between answers, the client fails in some way
            if getattr(error, "error_code", None) == _SCHEMA_NOT_FOUND:
                raise BadRecordError(f"the registry has no schema {name}") from None
            raise self._unavailable(error) from None
        return schema.schema_type, texts

    def _unavailable(self, error: Exception) -> RegistryUnavailableError:
        status = getattr(error, "http_status_code", None)
        cause = f"HTTP {status}" if status else str(error)[:200] or type(error).__name__
        return RegistryUnavailableError(f"no answer from the schema registry at {self._url}: {cause}")


def _unframed(data: bytes, record: Record, header: str) -> tuple[bytes, bytes]:
    """The frame that names the schema, if there is one, and the rest. Newer serializers can put it in a header."""
    for name, found in record.headers:
        if name == header and found:
            data = found + data
            break
    size = _FRAME_BYTES.get(data[:1], 0)
    return (data[:size], data[size:]) if len(data) >= size else (b"", data)


def _client_settings(config: RegistryConfig) -> dict[str, Any]:
    try:
        config.ssl_context()
    except ValueError as error:
        raise InputError(f"registry: {error}") from error
    settings = {
        "url": config.url,
        "ssl.ca.location": config.ca_file,
        "ssl.certificate.location": config.cert_file,
        "ssl.key.location": config.key_file,
        "ssl.key.password": reveal(config.key_password),
        "basic.auth.user.info": config.username and f"{config.username}:{reveal(config.password)}",
    }
    return {name: str(it) for name, it in settings.items() if it} | {"timeout": _TIMEOUT_SECONDS, "max.retries": 0}
