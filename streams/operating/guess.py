"""Works out a stream's settings from a sample of its records."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streams.config import ReadingConfig, StreamConfig
from streams.errors import InputError
from streams.formats.document import Document
from streams.formats.otlp import is_otlp
from streams.formats.reader import Schemas, parser_of
from streams.operating.sample import survey
from streams.records import members
from streams.records.record import BadRecordError, Original, parse

Settings = dict[str, Any]
# For each path, the value in each reading that has one.
_Columns = dict[str, list[Any]]

_LEAST_POINTS = 8
_LEAST_TO_SEE_REPEATS = 100
_DEEPEST = 8


def guess_stream(topic: str, sample: list[Original], schemas: Schemas | None) -> Settings:
    settings: Settings = {"topic": topic} | _format(topic, sample, schemas)
    if settings.get("format", "json") in ("json", "schema-registry"):
        read = parser_of(
            ReadingConfig(format=settings.get("format", "json"), envelope=settings.get("envelope")), schemas
        )
        columns: _Columns = defaultdict(list)
        for record in sample:
            with suppress(BadRecordError):
                for document in read(record.value or b"", record):
                    for path, value in _leaves(document.body, "") if isinstance(document, Document) else ():
                        columns[path].append(value)
        settings |= _key(sample, columns) | _time(columns)
        settings |= _values(columns, settings)
    elif settings["format"] == "float32":
        settings |= _key(sample, {})
    found = survey(StreamConfig(**settings), sample, schemas)
    counters = found.counters
    unwatched = [name for name in found.series if name in counters or _is_no_measure(name)]
    if 0 < len(unwatched) < len(found.series):
        settings["ignore"] = unwatched
    if found.split_keys and b"" not in found.shapes and not StreamConfig(**settings).is_repartitioned:
        settings["repartition"] = True
    return settings


def _format(topic: str, sample: list[Original], schemas: Schemas | None) -> Settings:
    votes = Counter(_format_of(record, schemas) for record in sample)
    form, envelope = votes.most_common(1)[0][0]
    if form == "schema-registry" and not schemas:
        raise InputError(f"the records of {topic} name their schemas in a registry; give --registry URL")
    if form == "unknown":
        raise InputError(f"the records of {topic} are in no format that is known, such as {sample[-1].value!r:.60}")
    settings = {"format": form != "json" and form, "envelope": envelope, "kind": form == "float32" and "curve"}
    return {name: value for name, value in settings.items() if value}


def _format_of(record: Original, schemas: Schemas | None) -> tuple[str, str | None]:
    value = record.value or b""
    with suppress(BadRecordError):
        return _json_format(parse(value))
    # Floats can begin with a zero byte too, but only zero itself has a second and leaves the id at nothing.
    if (value[:2] == b"\0\0" and any(value[2:5]) and value[2] < 16) or "__value_schema_id" in dict(record.headers):
        with suppress(BadRecordError):
            return "schema-registry", "debezium" if schemas and _is_event(schemas.value(record)) else None
    with suppress(BadRecordError):
        if any(isinstance(it, Document) for it in parser_of(ReadingConfig(format="influx"), None)(value, record)):
            return "influx", None
    with suppress(BadRecordError):
        if value.startswith(b"\n") and parser_of(ReadingConfig(format="otlp"), None)(value, record):
            return "otlp", None
    is_text = value.decode(errors="replace").encode() == value and b"\0" not in value
    return "unknown" if is_text or len(value) % 4 else "float32", None


def _json_format(body: Any) -> tuple[str, str | None]:
    if is_otlp(body):
        return "otlp", None
    items = body.get("metrics", [body]) if isinstance(body, dict) else body
    first = items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}
    if "name" in first and isinstance(first.get("fields"), dict):
        return "telegraf", None
    if isinstance(body, list) and first.keys() & {"bn", "n"} and first.keys() & {"bn", "v", "vb", "vs", "s"}:
        return "senml", None
    wrapped = first.keys() == {"schema", "payload"}
    return "json", "debezium" if _is_event(first["payload"] if wrapped else body) else "connect" if wrapped else None


def _is_event(body: Any) -> bool:
    return isinstance(body, dict) and {"op", "after"} <= body.keys()


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """An array is a leaf, unless it holds objects."""
    has_objects = isinstance(value, list) and any(isinstance(item, dict) for item in value[:1])
    if (isinstance(value, dict) or has_objects) and path.count(".") < _DEEPEST:
        for name, member in enumerate(value) if has_objects else value.items():
            yield from _leaves(member, f"{path}.{name}" if path else str(name))
    elif path and value is not None:
        yield path, value


def _key(sample: list[Original], columns: _Columns) -> Settings:
    """The Kafka key, unless there is none, it never repeats where a field does, or a gateway's hides its devices."""
    keys = [record.key for record in sample if record.key]
    places = {f"field:{path}": values for path, values in columns.items() if isinstance(values[0], str | int)}
    for record in sample:
        for name, value in record.headers:
            places.setdefault(f"header:{name}", []).append(value)
    counts = {
        place: len(set(map(str, values)))
        for place, values in places.items()
        if 2 * len(values) > len(sample) and not members.is_time(values[0])
    }
    repeating = [place for place, count in counts.items() if 2 * count <= len(places[place])]
    devices = [place for place in counts if members.names_device(place)]
    if 2 * len(keys) > len(sample):
        never_repeats = len(set(keys)) == len(keys) >= _LEAST_TO_SEE_REPEATS
        choices = [it for it in devices if counts[it] > len(set(keys)) or (never_repeats and it in repeating)]
    else:
        topics = [place for place in counts if re.fullmatch(r"header\b.*topic", members.words_in(place))]
        labels = [it for it in repeating if isinstance(places[it][0], str) and not members.is_numeric(places[it][0])]
        ids = [place for place in repeating if members.words_in(place).endswith(" id")]
        choices = devices or topics or ids or [place for place in labels if counts[place] > 1]
    return {"key": max(choices, key=counts.__getitem__)} if choices else {}


def _time(columns: _Columns) -> Settings:
    if columns.keys() & set(members.TIME_NAMES):
        return {}
    times = [
        path
        for path, values in columns.items()
        if members.is_time(values[0]) and (members.names_time(path) or not members.is_numeric(values[0]))
    ]
    # A time of manufacture or of calibration changes less often than that of the reading.
    return {"time": max(times, key=lambda path: len(set(map(str, columns[path]))))} if times else {}


def _values(columns: _Columns, settings: Settings) -> Settings:
    arrays = {path: values[0] for path, values in columns.items() if isinstance(values[0], list) and values[0]}
    arrays = {
        path: array for path, array in arrays.items() if members.is_numeric(array[0]) or isinstance(array[0], list)
    }
    if "features" in arrays:
        return {"kind": "audio"}
    if "values" in arrays:
        return {"kind": "curve"}
    if arrays and len(arrays[longest := max(arrays, key=lambda path: len(arrays[path]))]) >= _LEAST_POINTS:
        return {"kind": "audio" if isinstance(arrays[longest][0], list) else "curve", "values": longest}
    spent = settings.get("time"), settings.get("key", "").removeprefix("field:")
    nested = any(
        "." in path and path not in spent and members.is_numeric(values[0]) for path, values in columns.items()
    )
    return {"fields": ["*"]} if nested or arrays else {}


def _is_no_measure(name: str) -> bool:
    return members.names_identifier(name) or members.names_counter(name)
