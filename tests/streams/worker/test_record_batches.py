import struct
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

import streams.worker.record_batches  # noqa: F401


class Name(str):
    """Written as a producer in another language may write it."""

    def encode(self, *_):
        return super().encode("latin-1")


def batch(first, name="trace", codec=0, timestamp=5):
    builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 10**6)
    for at in range(3):
        builder.append(at, timestamp, b"k", b"%d" % (first + at) * 99, [(Name(name), None)])
    return struct.pack(">q", first) + bytes(builder.build())[8:]


def fetched(data, start=0):
    tp = TopicPartition("t", 3)
    records = fetcher.PartitionRecords(tp, fetcher.MemoryRecords(data), [], start, None, None, False, 1)
    result = SimpleNamespace(_topic_partition=tp, _partition_records=records, _update_position=lambda: None)
    result.check_assignment = result.has_more = lambda *_: True
    return fetcher.FetchResult.getall(result), records.next_fetch_offset


@pytest.mark.parametrize("codec", range(5))
def test_a_header_name_that_is_not_utf8_is_spelt_out(codec):
    records, end = fetched(batch(0, codec=codec) + batch(3, "größe", codec) + batch(6, codec=codec), start=1)
    assert [(it.offset, it.key, it.value, it.timestamp) for it in records] == [
        (n, b"k", b"%d" % n * 99, 5) for n in range(1, 9)
    ]
    assert (records[3].headers, end) == ([("gr\\xf6\\xdfe", None)], 9)


def test_a_record_with_no_timestamp():
    assert [record.timestamp for record in fetched(batch(0, timestamp=-1))[0]] == [-1] * 3


@pytest.mark.parametrize(("magic", "timestamp"), [(0, -1), (1, 5)])
def test_the_formats_of_old_brokers(magic, timestamp):
    builder = LegacyRecordBatchBuilder(magic, 0, 1000)
    for offset in range(2):
        builder.append(offset, 5, None, b"1")
    records, end = fetched(bytes(builder.build()))
    assert ([(it.offset, it.value, it.timestamp) for it in records], end) == ([(n, b"1", timestamp) for n in (0, 1)], 2)


def test_a_batch_that_cannot_be_unpacked_is_one_empty_record(caplog):
    records, end = fetched(batch(0, codec=1)[:-30] + bytes(30) + batch(3))
    assert ([(it.offset, len(it.value)) for it in records], end) == ([(0, 0), (3, 99), (4, 99), (5, 99)], 6)
    assert "offsets 0 to 2 of partition 3 of t cannot be unpacked" in caplog.text


@given(st.integers(61, 300), st.binary(min_size=1, max_size=3), st.integers(0, 4))
def test_no_damage_within_a_batch_hides_the_next(at, junk, codec):
    damaged = bytearray(batch(0, "größe", codec))
    at = 61 + at % (len(damaged) - 64)
    damaged[at : at + len(junk)] = junk
    records, end = fetched(bytes(damaged) + batch(3))
    assert ([record.offset for record in records[-3:]], end) == ([3, 4, 5], 6)
