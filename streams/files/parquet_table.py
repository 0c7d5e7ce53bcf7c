"""A Parquet file as a table. It reads exactly as its export to CSV would."""

from collections.abc import Collection, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streams.errors import InputError
from streams.files.table import BLOCK_BYTES, Block, Table, as_text

_BYTES_A_CELL = 8


def parquet_table(file: BinaryIO, missing: Collection[str]) -> Table:
    try:
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
    except pa.ArrowException as error:
        raise InputError(f"not a Parquet file that can be read: {error}") from error
    schema = _flat(pa.Table.from_batches([], parquet.schema_arrow)).schema
    texts = {at for at, kind in enumerate(schema.types) if _is_text(kind)}
    return Table(schema.names, _blocks(parquet, max(1, len(schema))), missing, texts=texts)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view()) or isinstance(kind, pa.DictionaryType)


def _flat(table: pa.Table) -> pa.Table:
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _blocks(parquet: pyarrow.parquet.ParquetFile, width: int) -> Iterator[Block]:
    done = 0
    try:
        for batch in parquet.iter_batches(1 + BLOCK_BYTES // (_BYTES_A_CELL * width), use_threads=False):
            columns = _flat(pa.Table.from_batches([batch])).columns
            yield Block(np.arange(len(batch)) + done + 1, [_cells(column.combine_chunks()) for column in columns])
            done += len(batch)
    except pa.ArrowException as error:
        raise InputError(f"the file is damaged after row {done}: {error}") from error


def _cells(column: pa.Array) -> pa.Array:
    """A float32 goes by way of text, so that 0.1 stays 0.1."""
    if pa.types.is_float64(column.type) or pa.types.is_integer(column.type):
        return column
    try:
        return as_text(column)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, maps and bytes
        return pa.repeat(str(column.type), len(column))
