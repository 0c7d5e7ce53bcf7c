"""Reads any supported file as typed readings."""

import csv
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from streams.config.reading import Format
from streams.errors import InputError
from streams.files.names import without_absent
from streams.files.options import ReadOptions, Tell, about_file, default_key, is_sound, plain_name
from streams.files.ordering import in_time_order
from streams.records.members import MISSING
from streams.records.readings import Readings

# Gives, for a file, the function that is told how many of its bytes have been read.
Progress = Callable[[Path], AbstractContextManager[Callable[[int], None]]]

_LINE_FORMATS: dict[str, Format] = {".jsonl": "json", ".ndjson": "json", ".json": "json", ".lp": "influx"}
_PARQUET_SUFFIXES = {".parquet", ".pq"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_UNREAD_SUFFIXES = {".numbers", ".zip"}
# Standard input has no name, so its first bytes stand in for one.
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"PK\3\4": ".xlsx",
    b"RIFF": ".wav",
    b"fLaC": ".flac",
    b"{": ".jsonl",
    b"[": ".json",
}


@contextmanager
def checked_files(paths: Sequence[Path], options: ReadOptions) -> Iterator[list[Path]]:
    """Refuses, before anything is read, what is plainly wrong. For `-` it gives a copy of standard input."""
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding)
    except LookupError as error:
        raise InputError(f"--encoding: {options.encoding!r} is no text encoding") from error
    if options.key and options.device:
        raise InputError("give only one of --key and --device")
    with tempfile.TemporaryDirectory() as folder:
        paths = [_standard_input(Path(folder), options) if str(path) == "-" else path for path in paths]
        keys = [default_key(path) for path in paths]
        for path, key in zip(paths, keys, strict=True):
            if not path.exists() or path.is_dir():
                raise InputError(f"{path}: {'it is a folder; name its files' if path.is_dir() else 'no such file'}")
            if path.suffix.lower() in _UNREAD_SUFFIXES:
                raise InputError(f"{path}: a {path.suffix} file cannot be read; save its table as CSV")
            has_columns = options.key or options.fields or options.time or options.device
            if is_sound(path) and (options.kind_of(path) != "audio" or has_columns):
                raise InputError(f"{path}: a sound file is of kind audio, is its own device, and has no columns")
            if not (options.key or options.device) and keys.count(key) > 1:
                raise InputError(
                    f"{path}: another file has the same stem; if both are one device's, give --device NAME"
                )
        yield paths


def _standard_input(folder: Path, options: ReadOptions) -> Path:
    with (copy := folder / "stdin").open("w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        start = file.read(1024)
    start = start.decode(options.encoding, "ignore").lstrip().encode()
    suffix = next((suffix for signature, suffix in _SIGNATURES.items() if start.startswith(signature)), ".csv")
    return copy.replace(copy.with_suffix(".lp" if options.stream.format == "influx" else suffix))


def read_files(
    paths: Sequence[Path], options: ReadOptions, tell: Tell, progress: Progress = lambda _: nullcontext(lambda _: None)
) -> Iterator[Readings]:
    """Each key's readings in time order. An entry's `partition` is its file's place, and offsets count from 0."""
    spans: list[tuple[float, float]] = []

    def batches() -> Iterator[Readings]:
        for number, path in enumerate(paths):
            ends = []
            with progress(path) as report:
                for batch in read_file(path, options, tell, report):
                    batch.entries["partition"], seconds = number, batch.entries["seconds"]
                    ends += [np.fmin.reduce(seconds), np.fmax.reduce(seconds)]
                    yield batch
            if not ends:
                raise InputError(f"{path}: there are no rows")
            spans.append((np.fmin.reduce(ends), np.fmax.reduce(ends)))
        follow_on = len(spans) > 1 and all(earlier[1] <= later[0] for earlier, later in pairwise(sorted(spans)))
        if follow_on and not (options.key or options.device or options.stream.key):
            tell("each file is taken for a device of its own; if they are one device's exports, give --device NAME")

    done = 0
    for batch in in_time_order(batches(), tell):
        batch.entries["offset"], done = np.arange(done, done + len(batch)), done + len(batch)
        yield batch


def read_file(
    path: Path, options: ReadOptions, tell: Tell, progress: Callable[[int], None] = lambda position: None
) -> Iterator[Readings]:
    """In the file's own order. `tell` is given lines that say how it is being read."""
    try:
        with path.open("rb") as file:
            for batch in _batches(path, file, options, about_file(path, tell)):
                yield batch
                if not file.closed and file.seekable():
                    progress(file.tell())
    except UnicodeError as error:
        name = options.encoding.removesuffix("-sig").upper()
        raise InputError(f"{path}: this is not {name} text; give --encoding, such as cp1252 or utf-16") from error
    except (InputError, OSError, EOFError, csv.Error, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _batches(path: Path, file: BinaryIO, options: ReadOptions, tell: Tell) -> Iterator[Readings]:
    """Each reader is imported when it is needed, because their libraries are slow to load."""
    key = options.device.encode(errors="surrogateescape") if options.device else default_key(path)
    name, kind = plain_name(path), options.kind_of(path)
    plain = file if name == path else cast(BinaryIO, gzip.GzipFile(fileobj=file))
    if is_sound(path):
        from streams.files.sound_readings import sound_readings

        yield from sound_readings(plain, key, options.features, tell)
        return
    with io.TextIOWrapper(plain, options.encoding, newline="") as text:
        if form := _LINE_FORMATS.get(suffix := name.suffix.lower()):
            from streams.files.line_readings import line_readings

            yield from line_readings(text, key, form, options, kind, tell)
            return
        from streams.files.csv_table import csv_table
        from streams.files.table_readings import TableReader

        missing = MISSING | options.reading.missing_words
        if suffix in _PARQUET_SUFFIXES:
            from streams.files.parquet_table import parquet_table

            table = parquet_table(plain, missing)
        elif suffix in _WORKBOOK_SUFFIXES:
            from streams.files.sheet_table import sheet_table

            table = sheet_table(plain, missing, options, tell)
        else:
            table = csv_table(text, missing, options.header, tell)
        yield from TableReader(table, key, without_absent(options, table.names, tell), kind, tell).readings()
