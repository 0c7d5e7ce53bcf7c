"""One partition of a RocksDB table: a copy of its changelog up to some offset, and nothing that cannot be rebuilt."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec
from rocksdict import WriteBatch

from streams.pipeline.device import SUMMARY_BYTES
from streams.worker import parts
from streams.worker.changelog import UNCLAIMED, Stamp

# Entries that are only local: how far the copy goes; the start of each head, so that listing the keys reads no
# detector; and the entries whose latest in the changelog does not count.
_REACH, _START, _SHADOWED = b"#", b"s", b"!"


class LostError(Exception):
    """The partition may have had another owner, so what is in memory must be dropped."""


class ShrunkError(LostError):
    """The changelog has lost entries that it had acknowledged."""


class DamagedTableError(Exception):
    """RocksDB could not open, read or write its files."""


class Store(Protocol):
    def open_partition(self, partition: int) -> Any: ...

    def close_partition(self, partition: int, erase: bool) -> None: ...


class Reach(msgspec.Struct, frozen=True):
    offset: int = 0  # of the next entry
    stamp: Stamp = UNCLAIMED
    topic_id: str | None = None


class TablePartition:
    def __init__(self, store: Store, partition: int, largest_value: int = parts.PART_BYTES) -> None:
        self._store, self._partition, self.closed = store, partition, False
        self._part_bytes = min(largest_value, parts.PART_BYTES)
        self._reach: Reach | None = None

    @property
    def reach(self) -> Reach:
        if self._reach is None:
            saved = self.get(_REACH)
            self._reach = msgspec.msgpack.decode(saved, type=Reach) if saved else Reach()
        return self._reach

    def get(self, entry: bytes) -> bytes | None:
        with self._database() as db:
            value: bytes | None = db.get(entry)
        return value

    def load(self, key: bytes) -> bytes | None:
        return parts.join(key, self.get)

    def entries_for(self, key: bytes, state: bytes | None) -> parts.Entries:
        return parts.split(key, state, self.get(_START + key), self._part_bytes)

    def summaries(self) -> Iterator[tuple[bytes, bytes]]:
        return ((key, start[parts.HEAD.size :]) for key, start in self._scan(_START))

    def shadowed(self) -> list[bytes]:
        """Compaction would keep a deposed worker's version of these, so they must be written again."""
        return [entry for entry, _ in self._scan(_SHADOWED)]

    def apply(self, entries: parts.Entries, reach: Reach, shadowed: Iterable[bytes] = (), mends: bool = False) -> None:
        """Stores, all or none, what the changelog has acknowledged. With `mends`, these are no longer shadowed."""
        batch = WriteBatch(raw_mode=True)
        for entry, value in entries:
            _put(batch, entry, value)
            if parts.is_head(entry):
                _put(batch, _START + entry[1:], value and value[: parts.HEAD.size + SUMMARY_BYTES])
            if mends:
                batch.delete(_SHADOWED + entry)
        for entry in shadowed:
            batch.put(_SHADOWED + entry, b"")
        batch.put(_REACH, msgspec.msgpack.encode(reach))
        with self._database() as db:
            db.write(batch)
        self._reach = reach

    def erase(self) -> None:
        self._store.close_partition(self._partition, erase=True)
        self._reach = None

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._store.close_partition(self._partition, erase=False)

    def _scan(self, prefix: bytes) -> list[tuple[bytes, bytes]]:
        found = []
        with self._database() as db:
            cursor = db.iter()
            cursor.seek(prefix)
            while cursor.valid() and (entry := cursor.key()).startswith(prefix):
                found.append((entry[1:], cursor.value()))
                cursor.next()
            cursor.status()  # without this, a damaged file would look like the end
        return found

    @contextmanager
    def _database(self) -> Iterator[Any]:
        if self.closed:
            raise LostError
        try:
            yield self._store.open_partition(self._partition)
        except Exception as error:  # rocksdict raises no narrower class
            raise DamagedTableError(str(error)) from None


def _put(batch: WriteBatch, entry: bytes, value: bytes | None) -> None:
    if value is None:
        batch.delete(entry)
    else:
        batch.put(entry, value)
