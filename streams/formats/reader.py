"""Decodes a batch of records of any supported format into typed readings."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from streams.config import Kind, ReadingConfig
from streams.formats.connect import changed_row, unwrap
from streams.formats.document import Document, Documents, Parser
from streams.formats.hints import Hints
from streams.formats.keys import device_namer, key_decoder
from streams.formats.metrics import parse_influx, parse_telegraf
from streams.formats.mongo import parse_extended
from streams.formats.otlp import OtlpScanner, is_otlp, otlp_documents, parse_otlp
from streams.formats.paths import find
from streams.formats.scan import Scanner
from streams.formats.senml import parse_senml
from streams.formats.templates import Templates
from streams.formats.text_scan import TextScanner
from streams.formats.values import ValueReader
from streams.records import limits
from streams.records.readings import Reading, Readings, collected, joined
from streams.records.record import BadRecordError, Record, check_size
from streams.records.times import parse_time

_PRESETS: dict[str, Parser] = {
    "telegraf": parse_telegraf,
    "influx": parse_influx,
    "senml": parse_senml,
    "otlp": parse_otlp,
}
_TEXT_FORMATS = ("json", "telegraf", "influx", "senml")
_SCHEMA_HEADERS = frozenset({"__key_schema_id", "__value_schema_id"})
KEY_ADVICE = 'set key = "field:{}"'


class Schemas(Scanner, Protocol):
    """Raises RegistryUnavailableError where a record can be neither read nor refused yet."""

    def value(self, record: Record) -> Any: ...

    def key(self, record: Record) -> Any: ...


class Decoded(NamedTuple):
    """`problems` says, by a record's place in `readings.records`, why it or a part of it could not be used."""

    readings: Readings
    problems: dict[int, str]


class Reader:
    """What it gives for a record does not depend on earlier ones, so any of them may be given again."""

    def __init__(
        self,
        settings: ReadingConfig,
        kind: Kind,
        schemas: Schemas | None = None,
        read_time: Callable[[Any], float] = parse_time,
        hints: Hints | None = None,
    ) -> None:
        self.hints = hints or Hints(settings, b"", KEY_ADVICE)
        self._parse, self._name = parser_of(settings, schemas), device_namer(settings.key)
        self._decode_key = key_decoder(settings, schemas.key if schemas else None)
        self._lost: list[str] = []
        self._values = ValueReader(settings, kind, read_time, self._lost.append)
        self._match = [(path, _text(wanted)) for path, wanted in settings.match.items()]
        self._missing = np.array(settings.missing_numbers)
        places = {part.partition(":")[0] for part in settings.key}
        takes_key = settings.format == "json" and not (places or self._decode_key)
        ignores_key = places == {"field"} or (not places and settings.format in ("telegraf", "influx"))
        needs_key = bool(self._decode_key) or settings.format == "senml" or not (takes_key or ignores_key)
        scanner = _scanner_of(settings, schemas)
        self._templates = (
            Templates(scanner, self._only_reading, takes_key, needs_key) if scanner and "header" not in places else None
        )
        self._reads_headers = settings.needs_registry

    def read(self, records: Sequence[Record]) -> Decoded:
        values = [record.value for record in records]
        if None in values:
            return self.read([record for record in records if record.value is not None])
        batches, rest = [], np.ones(len(records), bool)
        if self._templates and records and not self._is_looking_for_hints(records):
            batches.append(self._templates.read(records, self._scannable(records, values)))  # type: ignore[arg-type]
            rest[batches[0].entries["record"]] = False
        found: list[Reading] = []
        places: list[int] = []
        problems = {}
        for at in np.flatnonzero(rest).tolist():
            readings, problem = self.read_one(records[at])
            found += readings
            places += [at] * len(readings)
            if problem:
                problems[at] = problem
        if found or not batches:
            batches.append(
                collected(found, record=places, number=np.arange(len(places)) - np.searchsorted(places, places))
            )
        batch = joined([one for one in batches if len(one)] or batches)
        if found and len(found) < len(batch):
            batch = batch.take(np.argsort(batch.entries["record"], kind="stable"))
        return Decoded(self._placed(batch, records), problems)

    def _scannable(self, records: Sequence[Record], values: list[bytes]) -> list[bytes]:
        """The values, with nothing for a record that is too large, or whose headers bear on it."""
        if max(map(len, values)) > limits.LARGEST_RECORD:
            values = [value if len(value) <= limits.LARGEST_RECORD else b"" for value in values]
        if self._reads_headers and any(map(attrgetter("headers"), records)):
            values = [
                value if _SCHEMA_HEADERS.isdisjoint(dict(it.headers)) else b""
                for it, value in zip(records, values, strict=True)
            ]
        return values

    def _is_looking_for_hints(self, records: Sequence[Record]) -> bool:
        """Hints see only what the parser reads. One record shows whether a topic's records have tags."""
        if (hints := self.hints).tagged_left:
            self.read_one(records[0])
        return bool(hints.tagged_left) or (
            bool(hints.keyless_left)
            and (records[0].key or b"") == hints.no_key
            and self._parse not in _PRESETS.values()
        )

    def _placed(self, batch: Readings, records: Sequence[Record]) -> Readings:
        batch.records, places = records, batch.entries["record"]
        batch.entries["offset"] = np.array([record.offset for record in records], np.int64)[places]
        batch.entries["timestamp"] = np.array([record.timestamp for record in records], np.int64)[places]
        batch.values += 0.0  # parsers differ on the sign of zero
        if len(self._missing):
            batch.values[np.isin(batch.values, self._missing)] = np.nan
        return batch

    def _only_reading(self, record: Record) -> Reading | None:
        readings, problem = self.read_one(record, is_real=False)
        return readings[0] if len(readings) == 1 and not problem else None

    def read_one(self, record: Record, is_real: bool = True) -> tuple[list[Reading], str | None]:
        """The whole rule, for which templates are a short cut."""
        try:
            check_size(value := record.value or b"")
            documents = self._parse(value, record)
            key = self._key(record) if self._decode_key else record.key
            if len(documents) > limits.MOST_READINGS:
                raise BadRecordError(limits.TOO_MANY_READINGS)
        except BadRecordError as error:
            return [], str(error)
        readings, problem, lost, hints = [], None, self._lost, self.hints
        devices: dict[bytes, bytes] = {}  # so that a long key is held once
        for document in documents:
            try:
                if type(document) is not Document:
                    raise document  # type: ignore[misc]
                if self._match and not all(_text(find(document.body, path)) == text for path, text in self._match):
                    continue
                if len(device := self._name(document, record, key)) > limits.LONGEST_KEY:
                    raise BadRecordError(f"the key is longer than {limits.LONGEST_KEY} bytes")
                reading = self._values.read(document, devices.setdefault(device, device), key)
                if is_real and (hints.enveloped_left or hints.tagged_left or device == hints.no_key):
                    hints.look(document, device)
                if lost and not reading.values:
                    raise BadRecordError(lost[0])
                readings.append(reading)
            except BadRecordError as error:
                problem = problem or (lost[0] if lost else str(error))
            if lost:
                problem = problem or lost[0]
                lost.clear()
        return readings, f"{problem}; the rest of the record was used" if problem and readings else problem

    def _key(self, record: Record) -> Any:
        try:
            return self._decode_key(record) if self._decode_key else None
        except BadRecordError as error:
            raise BadRecordError(f"the key cannot be read (see key_format): {error}") from error


def _text(value: Any) -> str | None:
    return str(value) if isinstance(value, str | int) else None


def _scanner_of(settings: ReadingConfig, schemas: Schemas | None) -> Scanner | None:
    if settings.format == "otlp":
        return OtlpScanner()
    return (
        TextScanner() if settings.format in _TEXT_FORMATS else schemas if settings.format == "schema-registry" else None
    )


def parser_of(settings: ReadingConfig, schemas: Schemas | None) -> Parser:
    if settings.format in _PRESETS:
        return _PRESETS[settings.format]
    if settings.format == "float32":
        return partial(_parse_floats, settings.frame_width)
    split: Callable[[Any], Documents] = changed_row if settings.envelope == "debezium" else _whole
    if settings.format == "json":
        decode = unwrap if settings.envelope else parse_extended
        return lambda value, record: split(decode(value))
    if schemas is None:
        raise ValueError("this format needs a schema registry")
    return lambda value, record: split(schemas.value(record))


def _whole(body: Any) -> Documents:
    """An array of objects is a batch of readings."""
    if type(body) is list and body and type(body[0]) is dict:
        return [Document(each, each) for each in body[: limits.MOST_READINGS + 1]]
    return otlp_documents(body, names_devices=False) if is_otlp(body) else [Document(body, body)]


def _parse_floats(frame_width: int | None, value: bytes, _: Record) -> Documents:
    if not value or len(value) % (4 * (frame_width or 1)):
        whole = f"frames of {frame_width} float32 values" if frame_width else "float32 values"
        raise BadRecordError(f"wrong shape: {len(value)} bytes are not whole {whole}")
    if len(numbers := np.frombuffer(value, "<f4")) > limits.MOST_VALUES:
        raise BadRecordError(limits.TOO_MANY_VALUES)
    return [Document(None, (numbers.reshape(-1, frame_width) if frame_width else numbers).tolist())]
