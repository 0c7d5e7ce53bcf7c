"""Has aiokafka unpack a whole batch of records at a time, and never fail on one. Importing this module applies it.

aiokafka raises on a header name that is not UTF-8, at every fetch, and gives None for a timestamp of -1. It also
copies each record into a second object, which costs more than decoding it.
"""

import logging
import struct
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from streams.records.record import Headers, Original

log = logging.getLogger(__name__)

_START = struct.Struct(">qi")  # a batch's first offset, and how many bytes follow


class _Batch:
    """To aiokafka's handling of transactions it is a batch, whose only record is itself."""

    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch, self._data, self.validate_crc = batch, data, batch.validate_crc
        self.producer_id, self.is_transactional = batch.producer_id, batch.is_transactional
        self.is_control_batch, self.next_offset, self.offset = False, batch.next_offset, batch.next_offset - 1
        self.base_offset: int = _START.unpack_from(data)[0]

    def __iter__(self) -> Iterator["_Batch"]:
        return iter([self])

    def records(self, tp: Any, start: int) -> list[Any]:
        try:
            records: list[Any] = list(self._batch)
        except Exception:  # each codec has errors of its own
            records = self._salvaged(tp, start)
        if None in map(attrgetter("timestamp"), records):
            records = [
                Original(it.key, it.value, it.headers, tp.partition, it.offset, it.timestamp or -1) for it in records
            ]
        return records if not records or records[0].offset >= start else [it for it in records if it.offset >= start]

    def _salvaged(self, tp: Any, start: int) -> list[Original]:
        """The batch's checksum is right, so fetching it again would not help."""
        try:
            return list(_lenient_records(self._data, tp.partition))
        except Exception as error:
            first = max(start, self.base_offset)
            told = "offsets %d to %d of partition %d of %s cannot be unpacked, and become one empty dead letter: %r"
            log.error(told, first, self.offset, tp.partition, tp.topic, error)
            return [Original(None, b"", (), tp.partition, first)]


def _lenient_records(data: memoryview, partition: int) -> Iterator[Original]:
    """Kafka's record format 2. Bytes of a header's name that are not UTF-8 are spelt out."""
    batch: Any = _DefaultRecordBatchPy(data)
    batch._maybe_uncompress()
    buffer, at = batch._buffer, batch._pos

    def number() -> int:
        nonlocal at
        value, at = decode_varint(buffer, at)
        return int(value)

    def sized() -> bytes | None:
        nonlocal at
        size = number()
        at += max(0, size)
        return None if size < 0 else bytes(buffer[at - size : at])

    while at < len(buffer):
        end = number() + at
        at += 1  # past its attributes
        timestamp, offset, key, value = batch.first_timestamp + number(), batch.base_offset + number(), sized(), sized()
        headers: Headers = [((sized() or b"").decode(errors="backslashreplace"), sized()) for _ in range(number())]
        if at != end or end > len(buffer):
            raise ValueError(f"the record at offset {offset} is not of its stated size")
        yield Original(
            key, value, headers, partition, offset, batch.max_timestamp if batch.timestamp_type else timestamp
        )


class _Batches:
    def __init__(self, data: bytes) -> None:
        self._batches, self._rest = MemoryRecords(data), memoryview(data)
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    def next_batch(self) -> Any:
        batch, size = self._batches.next_batch(), _START.size + _START.unpack_from(self._rest)[1]
        data, self._rest = self._rest[:size], self._rest[size:]
        return batch if batch.is_control_batch else _Batch(batch, data)


def _get_records(result: Any, max_records: int | None = None) -> list[Any]:
    return [record for records in _get_batches(result, max_records) for record in records]


_get_batches = fetcher.FetchResult.getall
fetcher.MemoryRecords, fetcher.FetchResult.getall = _Batches, _get_records
fetcher.PartitionRecords._consumer_record = lambda self, tp, batch: batch.records(tp, self.next_fetch_offset)
