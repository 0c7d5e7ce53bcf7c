"""A table, read a block of rows at a time. Its cells are text, unless the file has typed them as numbers."""

from collections.abc import Collection, Iterator
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streams.errors import InputError

BLOCK_BYTES = 1024 * 1024
MOST_COLUMNS = 100_000
_SAMPLED_ROWS, _SAMPLED_CELLS, _LEAST_SAMPLED_ROWS = 1000, 50_000, 30
_MOST_BLOCKS_AHEAD = 256


def as_text(column: pa.Array) -> pa.StringArray:
    return column.cast(pa.string()).fill_null("")


class Block(NamedTuple):
    lines: NDArray[np.int64]
    columns: list[pa.Array]

    def take(self, rows: NDArray[np.intp]) -> "Block":
        return Block(self.lines[rows], [column.take(rows) for column in self.columns])

    def cells(self, at: int) -> list[str]:
        cells: list[str] = pc.utf8_trim_whitespace(as_text(self.columns[at])).to_numpy(zero_copy_only=False).tolist()
        return cells


class Table:
    """`delimiter` is None, and `texts` holds the columns typed as text, where the file has types of its own."""

    def __init__(
        self,
        names: list[str] | None,
        blocks: Iterator[Block],
        missing: Collection[str],
        delimiter: str | None = None,
        texts: Collection[int] = (),
    ) -> None:
        if names and any(names):
            blocks = (_without_header(block, names) for block in blocks)
        self.blocks: Iterator[Block] = (block for block in map(_without_empty_rows, blocks) if len(block.lines))
        self.missing, self.delimiter, self.texts = missing, delimiter, texts
        if (first := next(self.ahead(), None)) is None:
            raise InputError("there are no rows")
        width, rows = len(first.columns), len(first.lines)
        self.has_header = names is not None
        self.names = names or [str(at + 1) for at in range(width)]
        wanted = max(_LEAST_SAMPLED_ROWS, min(_SAMPLED_ROWS, _SAMPLED_CELLS // width))
        self.sample = first.take(np.arange(min(rows, wanted)))
        self._cells = [[c for c in self.sample.cells(at) if c.lower() not in missing] for at in range(width)]

    def column(self, at: int) -> list[str]:
        """The sampled cells that are not missing."""
        return self._cells[at]

    def ahead(self) -> Iterator[Block]:
        """The coming blocks, which stay in memory until they are read."""
        self.blocks, coming = tee(self.blocks)
        return islice(coming, _MOST_BLOCKS_AHEAD)


def _without_header(block: Block, names: list[str]) -> Block:
    """The header comes again where exports were joined."""
    if (
        not len(block.lines)
        or (last := block.columns[max(at for at, name in enumerate(names) if name)]).type != pa.string()
    ):
        return block
    named, repeats = list(filter(None, names)), []
    for row in np.flatnonzero(pc.is_in(pc.utf8_trim_whitespace(last), pa.array(named))).tolist():
        cells = [cell for column in block.columns if (cell := str(column[row]).strip(' \ufeff"'))]
        if cells == named:
            repeats.append(row)
        elif (
            len(cells) > 1
            and not any(cell[0].isdigit() for cell in cells)
            and 2 * len(set(cells) & set(named)) > len(cells)
        ):
            raise InputError(
                f"line {block.lines[row]} is a header with other columns; give each export as its own file"
            )
    return block.take(np.delete(np.arange(len(block.lines)), repeats)) if repeats else block


def _without_empty_rows(block: Block) -> Block:
    empty = np.ones(len(block.lines), bool)
    for column in block.columns:
        is_text = column.type == pa.string()
        empty &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null())
        if not empty.any():
            return block
    return block.take(np.flatnonzero(~empty))
