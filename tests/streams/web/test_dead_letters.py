from types import SimpleNamespace

import pytest

from streams.alarms.dead_letter import DeadLetter, origin_headers
from streams.config import Config
from streams.web.dashboard import dead_letters
from tests.support import records


@pytest.fixture
def log():
    return dead_letters.DeadLetterLog(Config(kafka={"brokers": "127.0.0.1:1"}, streams=[{"topic": "pumps"}]))


def publish(log, offset, key, reason, stream="pumps"):
    headers = origin_headers(DeadLetter(records([0], key, offset)[0], reason), stream, "pumps", 0)
    log.take(SimpleNamespace(key=lambda: key, headers=lambda: headers, timestamp=lambda: (1, offset)))


def listed(log, key=""):
    return [(it.key, it.count, it.reason, it.offset) for it in log.commonest(100, "", key)[0]]


def test_each_device_and_reason_has_its_own_count(log):
    letters = [(b"a", "not JSON: at 4"), (b"a", "not JSON: at 17"), (b"b", "not JSON: at 4"), (b"a", "no 'x'")]
    for offset, letter in [*enumerate(letters), (0, letters[0])]:
        publish(log, offset, *letter)
    publish(log, 9, b"a", "theirs", stream="other")
    assert listed(log) == [("a", 2, "not JSON: at …", "1"), ("a", 1, "no 'x'", "3"), ("b", 1, "not JSON: at 4", "2")]
    assert (listed(log, "B")[0][0], log.totals, log.is_partial) == ("b", {"pumps": 4}, False)


def test_any_number_of_reasons_is_kept_within_the_latest_letters(log, monkeypatch):
    monkeypatch.setattr(dead_letters, "MOST_LETTERS", 50)
    for offset in range(80):
        publish(log, offset, b"a", "x" * offset)
    assert (len(listed(log)), log.totals["pumps"], log.is_partial) == (50, 50, True)
