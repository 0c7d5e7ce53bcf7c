"""A column that says where changes really were."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from streams.errors import InputError
from streams.files.options import ReadOptions, default_key, is_sound
from streams.files.reading import read_file
from streams.records.members import MISSING
from streams.records.readings import Readings

_UNMARKED = MISSING | {"", "0.0", "-0.0", "false", "no", "normal", "ok"}


class Labels:
    """A change is labelled where a key's label differs from that of its row before.

    So the column can name a state (0 0 1 1 1 0 has two changes), or mark single rows (0 0 1 0 0 0 has one).
    """

    def __init__(self, column: str) -> None:
        self._column = column
        # For each key: its label, and whether that began on its last row.
        self._latest: dict[bytes, tuple[str, bool]] = {}
        self.changes: dict[bytes, dict[int, float]] = defaultdict(dict)

    def follow(self, paths: Sequence[Path], options: ReadOptions, batches: Iterator[Readings]) -> Iterator[Readings]:
        """Passes the files' readings on. `changes` gets the time of each that begins one, by its offset."""
        marked = [self._marked_lines(path, options) for path in paths]
        for batch in batches:
            for at, file, line, offset, seconds in batch.entries[
                ["key", "partition", "number", "offset", "seconds"]
            ].tolist():
                key, label = batch.keys[at], marked[file].get(line, "")
                previous, fresh = self._latest.get(key, (None, False))
                if label != previous or fresh:
                    self._latest[key] = label, label != previous
                    if label != previous and previous is not None and (label or not fresh):
                        self.changes[key][offset] = seconds
            yield batch

    def _marked_lines(self, path: Path, options: ReadOptions) -> dict[int, str]:
        if is_sound(path) or not path.is_file():
            raise InputError(f"--labels: {path} is not a saved table, so its columns cannot be read")
        # Read as if it named the device, the column comes back as text, from any kind of file.
        ignore = tuple(name for name in options.ignore if name != self._column)
        batches = read_file(path, replace(options, key=(self._column,), device=None, ignore=ignore), lambda _: None)
        rows = ((batch.keys[at], line) for batch in batches for at, line in batch.entries[["key", "number"]].tolist())
        unlabelled = default_key(path) if ".json" in path.name.lower() or ".ndjson" in path.name.lower() else None
        try:
            return {line: label for cell, line in rows if cell != unlabelled and (label := _label(cell))}
        except InputError as error:
            raise InputError(str(error).replace("--key", "--labels")) from error


@lru_cache(1024)
def _label(cell: bytes) -> str:
    """
    >>> [_label(cell) for cell in (b"0", b"0,0", b"FALSE", b"1", b"1.00", b"Leak")]
    ['', '', '', '1.0', '1.0', 'leak']
    """
    text = cell.decode(errors="replace").casefold()
    with suppress(ValueError):
        text = str(float(text.replace(",", ".")))
    return "" if text in _UNMARKED else text
