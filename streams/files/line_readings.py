"""A file with a record's value on each line, such as JSON Lines. A file that is one JSON array will also do."""

import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

import msgspec
import numpy as np

from streams.config import Kind, ReadingConfig
from streams.config.reading import Format
from streams.errors import InputError
from streams.files.dates import TimeReader, date_reader, given_reader
from streams.files.lines import cut_lines
from streams.files.names import find, key_names, without_absent
from streams.files.options import Caveat, ReadOptions, Skipped, Tell
from streams.formats.hints import Hints
from streams.formats.paths import Selection
from streams.formats.reader import Reader
from streams.names import listing
from streams.records.limits import LARGEST_RECORD
from streams.records.members import (
    EVIDENT_TIMES,
    MISSING,
    MOST_WORDS,
    TIME_NAMES,
    folded,
    holds_time,
    names_device,
    names_identifier,
    tag_among,
)
from streams.records.readings import Readings, distinct, numbered
from streams.records.record import BadRecordError, Original, parse
from streams.records.times import is_quoted_number, parse_time

_HEAD_LINES, _LINES_A_CHUNK, _BYTES_A_CHUNK = 1000, 16_384, 2 * 1024 * 1024
_LARGEST_ARRAY = 256 * 1024 * 1024
_ARRAY = re.compile(r"\s*\[\s*(\{|$)")
_Line = tuple[int, bytes]


def line_readings(
    file: TextIO, default_key: bytes, form: Format, options: ReadOptions, kind: Kind, tell: Tell
) -> Iterator[Readings]:
    stream = options.stream
    form = stream.format if stream.format in ("telegraf", "senml", "otlp") and form == "json" else form
    lines = _lines(file, may_be_array=form in ("json", "telegraf"))
    head = _chunk(lines, _HEAD_LINES)
    chunks = chain([head], iter(lambda: _chunk(lines, _LINES_A_CHUNK), []))
    if form == "json" and kind == "sensor" and (names := _long_table_names(head, options)):
        from streams.files.json_table import json_table
        from streams.files.table_readings import TableReader

        table = json_table(names, chunks, MISSING | options.reading.missing_words, tell)
        yield from TableReader(table, default_key, without_absent(options, names, tell), kind, tell).readings()
        return
    settings, key = _settings(form, options, head, tell), None if form == "senml" else default_key
    hints = Hints(
        settings, b"" if options.device else default_key, 'give --key {0}, or set key = "field:{0}" in the config'
    )
    read_time = _time_reader(settings, kind, [Original(key, value) for _, value in head], options.time_format)
    reader, skipped, told = (
        Reader(settings, kind, None, read_time, hints),
        Skipped("could not use all of {} of its lines"),
        False,
    )
    for chunk in chunks:
        readings, problems = reader.read([Original(key, value, (), 0, number) for number, value in chunk])
        for at, problem in problems.items():
            skipped.add([chunk[at][0]], problem)
        if not len(readings):
            continue
        if not told:
            told = True
            tell(_describe(readings, settings, kind))
        readings.keys, key_of = numbered(_composed(key) or default_key for key in readings.keys)
        readings.entries["key"], readings.entries["number"] = (
            key_of[readings.entries["key"]],
            readings.entries["offset"],
        )
        readings.records = readings.records if options.keeps_lines and form == "json" else ()
        yield readings
    if skipped.count and not told:
        raise InputError(f"no row can be used; {skipped.reasons[0]}")
    skipped.tell(tell)
    for hint in hints.found.values():
        tell(Caveat(hint))


def _long_table_names(head: list[_Line], options: ReadOptions) -> list[str]:
    """Its members, if each line holds one tag's value. A stream's settings are followed as a worker would."""
    members = _members((value for _, value in head), Selection([], []))
    tag = tag_among(members)
    if tag is None or options.stream.reading or not all(map(str.isprintable, members)):
        return []
    keys = {folded(name) for name in key_names(options.key, list(members))}
    is_flat = members.keys() == _members((value for _, value in head), Selection(["*"], [])).keys()
    return (
        list(members) if is_flat and folded(tag) not in keys and not names_device(tag) and folded(tag) != "name" else []
    )


def _chunk(lines: Iterator[_Line], most: int) -> list[_Line]:
    chunk, size = [], 0
    for line in islice(lines, most):
        chunk.append(line)
        if (size := size + len(line[1])) > _BYTES_A_CHUNK:
            break
    return chunk


def _composed(key: bytes) -> bytes:
    return key if key.isascii() else unicodedata.normalize("NFC", key.decode(errors="replace")).encode()


def _lines(file: TextIO, may_be_array: bool) -> Iterator[_Line]:
    blank = 0
    while (start := file.readline(LARGEST_RECORD + 1)).isspace():
        blank += 1
    if may_be_array and _ARRAY.match(start):
        if len(text := start + file.read(_LARGEST_ARRAY)) > _LARGEST_ARRAY:
            raise InputError(f"a JSON array may have {_LARGEST_ARRAY:,} characters; save it as JSON Lines")
        try:
            return enumerate(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])), 1)
        except (ValueError, RecursionError):
            return _odd_array(list(_numbered(io.StringIO(text, newline=""), blank + 1)))
    return _numbered(cut_lines(file, start), blank + 1)


def _numbered(lines: Iterable[str], first: int) -> Iterator[_Line]:
    return ((number, text.encode()) for number, line in enumerate(lines, first) if (text := line.strip()))


def _odd_array(lines: list[_Line]) -> Iterator[_Line]:
    """An array on each line, or one that holds Python's NaN, or one that is damaged."""
    with suppress(BadRecordError):
        parse(lines[0][1])
        return iter(lines)
    try:
        items = json.loads(b"\n".join(text for _, text in lines))
    except json.JSONDecodeError as error:
        raise InputError(f"line {lines[error.lineno - 1][0]} is not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from error
    return enumerate((json.dumps(item).encode() for item in items), 1)


def _time_reader(
    settings: ReadingConfig, kind: Kind, head: list[Original], spelling: str | None
) -> Callable[[Any], float]:
    """A file's times may be spelt as those of a table."""
    cells: list[str] = []

    def note(time: Any) -> float:
        cells.extend([str(time)] * (time is not None and time != ""))
        return np.nan

    reader = Reader(settings, kind, None, note)
    for record in head:
        reader.read_one(record)
    read: TimeReader | None = None
    if cells and spelling:
        read = given_reader(spelling, cells)
    elif cells and not is_quoted_number(cells[0]):
        read = date_reader("time", cells, list)

    def respelt(time: Any) -> float:
        with suppress(ValueError):
            time = read(str(time)) if read and time is not None else time
        return parse_time(time)

    return parse_time if read in (None, str) else respelt


def _members(values: Iterator[bytes], selection: Selection) -> dict[str, Any]:
    """A value other than null, if there is one, for each path in any of these objects."""
    found: dict[str, Any] = {}
    for value in values:
        with suppress(BadRecordError):
            if isinstance(parsed := parse(value), dict):
                found |= {path: it for path, it in selection(parsed).items() if found.get(path) is None}
    return found


def _settings(form: Format, options: ReadOptions, head: list[_Line], tell: Tell) -> ReadingConfig:
    """A file has no Kafka keys or headers, so only a key that lies in the value carries over from a stream."""
    stream = options.reading
    settings = {name: value for name, value in stream.reading.items() if name not in ("key_format", "frame_width")}
    settings |= {"format": form, "key": [part for part in stream.key if part.startswith("field:")]}
    plain = form == "json" and not stream.envelope
    paths = list(_members((value for _, value in head), Selection(["*"], []))) if plain else []
    options = without_absent(options, paths, tell) if paths else options

    def spelt(name: str, option: str) -> str:
        within = any(folded(path).startswith(folded(name) + ".") for path in paths)
        return paths[find(paths, name, option)] if paths and not within and "*" not in name else name

    if options.key:
        settings["key"] = [f"field:{spelt(name, '--key')}" for name in key_names(options.key, paths)]
    if options.time:
        settings["time"] = spelt(options.time, "--time")
    elif not stream.time and not set(paths) & set(TIME_NAMES):
        settings["time"] = next((path for name in EVIDENT_TIMES for path in paths if folded(path) == name), None)
    if options.fields:
        settings["fields"] = [spelt(name, "--fields") for name in options.fields]
    settings["ignore"] = [*stream.ignore, *(spelt(name, "--ignore") for name in options.ignore)]
    if form == "influx":
        settings.pop("envelope", None)
    return ReadingConfig.model_validate(settings)


def _describe(readings: Readings, settings: ReadingConfig, kind: Kind) -> str:
    numbers: dict[str, None] = {}
    words: dict[str, set[str | None]] = {}
    for _, layout, values, seconds, _ in readings.take(distinct(readings.entries["layout"].astype(np.int64))[0]):
        for name, value in zip(layout.shape.names or (), values, strict=False):
            if name in layout.codes or holds_time(name, float(value), seconds):
                words[name] = {""}
            else:
                numbers[name] = None
        for name, word in (*layout.texts, *((name, None) for name in layout.nulls)):
            words.setdefault(name, set()).add(word)
    for name in {name for layout in readings.layouts for name in layout.quoted}:
        if "" in words.get(name, ()) or names_identifier(name):
            numbers.pop(name, None)
            words[name] = {""}
    modes = [name for name, its in words.items() if "" not in its and 1 < len(its - {None}) <= MOST_WORDS]
    watched = list(dict.fromkeys([*numbers, *modes]))
    phrases = [f"watching {listing(watched)}" if watched and kind == "sensor" else f"reading records of kind {kind}"]
    phrases += [f"key from {part.removeprefix('field:')}" for part in settings.key]
    if not np.isnan(readings.entries["seconds"]).all():
        phrases.append(f"time from {settings.time or 'the records'}")
    if kind == "sensor" and (unused := [name for name in words if name not in watched]):
        phrases.append(f"not using {listing(unused)}")
    return "; ".join(phrases)
