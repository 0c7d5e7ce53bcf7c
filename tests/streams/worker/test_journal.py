from streams.worker.journal import Journal, Progress
from streams.worker.requests import Received, Request
from tests.support import records

T = 1_700_000_000  # the timestamp of the record at offset 0; each later one is a second on


def asked(number, action, pattern, offset, until=None):
    return Received(Request(action, pattern, "t", {0: offset}, until), (number, number))


def updated(journal, *requests, free=0, now=T, caught_up=0, coming=(), era=1, committed=0, finished=()):
    return journal.updated(requests, 0, Progress(era, committed, finished, free, caught_up, now), coming)


def muted(journal):
    return [offset for offset in range(30) if journal.muted_at(offset)]


def test_a_request_holds_from_its_place_or_the_first_record_not_yet_applied_and_only_once():
    requests = asked(0, "accept", "a", 5), asked(1, "accept", "b", 20)
    journal = updated(Journal(), *requests, free=9)
    assert [accept.offset for accept in journal.accepts] == [9, 20]
    assert updated(journal, *requests, free=25) == journal
    assert updated(journal, *requests, finished=journal.accepts[:1]).accepts == journal.accepts[1:]


def test_a_mute_that_ran_out_while_no_worker_ran_covers_the_records_of_its_time():
    requests = asked(0, "mute", "*", 3, T + 7), asked(1, "mute", "*", 20, T + 22)
    assert muted(updated(Journal(), *requests, now=T + 999, coming=records([0] * 30))) == [3, 4, 5, 6, 20, 21]


def test_neither_old_nor_early_timestamps_move_its_end():
    journal = updated(Journal(), asked(0, "mute", "*", 3, T + 5), now=T, coming=records([0] * 30))
    assert muted(journal) == list(range(3, 30))
    journal = updated(journal, free=12, now=T + 6, caught_up=T + 5)
    assert muted(updated(journal, now=T + 9, coming=records([0] * 30))) == list(range(3, 12))
    assert not updated(journal, committed=12).mutes


def test_lifting_ends_one_pattern_or_all():
    journal = updated(Journal(), asked(0, "mute", "a*", 0, T + 99), asked(1, "mute", "b*", 0, T + 99))
    assert [mute.pattern for mute in updated(journal, asked(2, "mute", "a*", 4)).muted_at(4)] == ["b*"]
    assert muted(updated(journal, asked(2, "mute", "*", 4))) == [0, 1, 2, 3]


def test_a_mute_outlasts_its_topic():
    assert muted(updated(updated(Journal(), asked(0, "mute", "*", 500, T + 99)), era=2)) == list(range(30))
