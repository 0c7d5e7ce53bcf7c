import struct

from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.pipeline import repartition
from streams.records.record import Original
from tests.streams.pipeline.support import alarms, pipeline, places
from tests.support import readings, records, stepped

READINGS = readings(stepped(400, 2, 300))
SOURCE = records(READINGS, start=1000)


def routed(source, partition=0, era=1, largest=2000):
    decoded = Reader(StreamConfig(topic="t"), "sensor").read(source).readings
    (its,) = repartition.by_target(decoded, partition, era, 1).values()
    values = [value for value, _ in repartition.messages(its, largest)]
    assert max(map(len, values)) <= largest
    return values


def topic(values, start=0):
    log = records(values, None, start)
    for record in log:
        record.headers = repartition.HEADERS
    return log


def apply(through, log):
    decoded, letters = repartition.repartitioned(log, "sensor")
    assert letters == []
    return through.apply(decoded)


def test_every_reading_of_a_record_counts_once_across_a_restart():
    batches = records([READINGS[at : at + 10] for at in range(0, 400, 10)])
    first = pipeline()
    first.process(batches[:20])
    second = pipeline(first.roster.take_changed())
    assert places(alarms(batches, second)) == places(alarms(records(READINGS)))
    assert second.rows_seen() == {b"pump": 400}


def test_readings_that_were_routed_twice_count_once_and_name_their_source():
    log = topic(routed(SOURCE[:250], 7) + routed(SOURCE[100:280], 7) + routed(SOURCE[270:], 7))
    first = pipeline()
    apply(first, log[: len(log) // 2])
    second = pipeline(first.roster.take_changed())
    ((_, alarm, *_),) = apply(second, log).alarms
    assert places([alarm]) == places(alarms(SOURCE))
    assert (alarm.detected.partition, alarm.detected.offset) == (7, 1000 + alarm.detected.index)
    apply(second, topic(routed(SOURCE[:5], partition=8) + routed(SOURCE[:5], partition=7, era=2), start=600))
    assert second.rows_seen() == {b"pump": 410}


def test_a_reading_refused_after_repartitioning_is_the_producers_own_record():
    (odd,) = records([b" [1, 2.0] "], start=1400)
    odd.headers = [("trace", b"7")]
    ((record, reason),) = apply(through := pipeline(), topic(routed([*SOURCE, odd], partition=7))).dead_letters
    assert record == Original(b"pump", b" [1, 2.0] ", [("trace", b"7")], 7, 1400, odd.timestamp)
    assert (through.place(record), reason[:11]) == ((7, 1400), "wrong shape")


def test_a_record_larger_than_a_message_still_gives_all_its_readings():
    apply(through := pipeline(), topic(routed(records([READINGS]))))
    assert through.rows_seen() == {b"pump": 400}


def test_readings_that_the_first_release_left_on_the_topic_are_read():
    old = records(READINGS[:310])
    for record, source in zip(old, SOURCE, strict=False):
        record.headers = [("shiftwatch.origin", struct.pack("<iqqiq", 7, 1, source.offset, 0, source.timestamp))]
    ((_, alarm, *_),) = apply(through := pipeline(), old + topic(routed(SOURCE[290:], 7), start=310)).alarms
    assert (places([alarm]), through.rows_seen()) == (places(alarms(SOURCE)), {b"pump": 400})
    assert (alarm.detected.partition, alarm.detected.offset) == (7, 1000 + alarm.detected.index)


def test_a_stranger_in_the_repartition_topic_is_a_dead_letter():
    (message,) = routed(SOURCE[:1])
    decoded, letters = repartition.repartitioned(records([1]) + topic([b"", message[:-9] + bytes(9)]), "sensor")
    assert (len(decoded), [letter.reason[:32] for letter in letters]) == (0, ["written to the repartition topic"] * 3)
