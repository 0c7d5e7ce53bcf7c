"""Reads a text file's lines, and never holds one that is past the limit."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from streams.errors import InputError
from streams.records.limits import LARGEST_RECORD


def cut_lines(file: TextIO, start: str = "") -> Iterator[str]:
    """A line past the limit is cut to one character more, and the rest of it is passed over.

    `start` is a first line that has been read already.
    """
    read = partial(file.readline, LARGEST_RECORD + 1)
    for line in chain(filter(None, [start]), iter(read, "")):
        yield line
        while len(line) > LARGEST_RECORD and not line.endswith(("\r", "\n")):
            line = read()


def whole_lines(file: TextIO) -> Iterator[str]:
    """Raises InputError at a line past the limit."""
    for line in cut_lines(file):
        if len(line) > LARGEST_RECORD:
            raise InputError(f"the line that begins {line[:40]!r} is longer than {LARGEST_RECORD:,} characters")
        yield line
