"""JSON Lines with one tag's value on each line, as the long table that they are."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streams.files.options import Skipped, Tell
from streams.files.table import Block, Table
from streams.records.record import BadRecordError, check_size, convert, parse

Lines = Sequence[tuple[int, bytes]]


def json_table(names: list[str], chunks: Iterable[Lines], missing: Collection[str], tell: Tell) -> Table:
    return Table(names, _blocks(names, chunks, tell), missing)


def _blocks(names: list[str], chunks: Iterable[Lines], tell: Tell) -> Iterator[Block]:
    skipped = Skipped("could not use {} of its lines")
    for chunk in chunks:
        rows: dict[int, dict[str, Any]] = {}
        for line, value in chunk:
            try:
                check_size(value)
                rows[line] = convert(parse(value), dict)
            except BadRecordError as error:
                skipped.add([line], str(error))
        columns = [pa.array([_text(row.get(name)) for row in rows.values()], pa.string()) for name in names]
        yield Block(np.array(list(rows), np.int64), columns)
    skipped.tell(tell)


def _text(member: Any) -> bytes:
    return b"" if member is None else str(member).encode(errors="replace")
