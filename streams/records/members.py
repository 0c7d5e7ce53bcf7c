"""Decides whether a member of a record, or a column of a file, is a time, a key, a field or text.

The worker, `replay`, `send`, `init` and `check` all ask here, so that they agree.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from streams.records.record import BadRecordError
from streams.records.times import is_quoted_number, is_recent, parse_time

# These are always a reading's time. The next are its time if they hold one, and the last only in a file.
TIME_NAMES = ("time", "timestamp")
_LIKELY_TIMES = (*TIME_NAMES, "datetime", "date_time", "date time", "_time", "@timestamp", "ts", "epoch")
EVIDENT_TIMES = (*_LIKELY_TIMES[:5], "date", *_LIKELY_TIMES[5:], "year")
# In lower case, the text that stands for no value.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "–", "—", "?", "."}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
# A field of text is a mode if it has no more words than this when it begins to be watched.
MOST_WORDS = 8
# A member that has held text becomes a field when its quoted numbers, less three for each text, come to sixteen.
NUMBERS_TO_BE_SURE, TEXT_PENALTY = 16, 3

_DEVICE = re.compile(
    r"(device|sensor|machine|asset|meter|node|host|station|unit|dev) ?(id|name|eui)?$|\bserial\b|\bmac$"
)
_IDENTIFIER = re.compile(r"\b(id|uuid|eui|no|version|firmware)$")
_TIME = re.compile(r"\b(time|timestamp|datetime|date|ts|epoch|at|created|updated|modified|seen)\b")
_EVENT = re.compile(
    r"\b(recorded|received|sent|logged|measured|inserted|next|last|due|expires|since|until|start|end)\b"
)
_COUNTER = re.compile(r"\b(seq|sequence|counter|uptime|total|fcnt|cnt)\b")
_TAG = re.compile(r"(tag|metric|variable|parameter|signal|channel|point|field|measure|sensor|name)( ?(name|id))?")
# Text that changes now and then, and says nothing of how the device is running.
_LABEL = re.compile(r"\b(batch|lot|order|job|operator|user|name|gateway|day|weekday|month|note|comment)s?$")
_WORD = re.compile(r"[^\W\d_](?:[\w-]| (?=[^\W\d_])){0,31}")
_ANY_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]++)?|inf|infinity)")
_TRUTHS = {"true": 1.0, "false": 0.0}
# A number this close to its reading's time is a time too. If its name says so, it may be years away.
_NEAR_SECONDS, _NEAR_SECONDS_IF_NAMED = 86_400, 5 * 365 * 86_400
# Hardly any measurement is as large as a time in microseconds.
_LEAST_TIME, _LEAST_MICROSECONDS = 9e8, 9e14
_NAMES_REMEMBERED = 4096


class Moment(msgspec.Struct, gc=False):
    """A value that its schema calls a time. It can be a reading's time, and is never watched."""

    time: Any


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def words_in(name: str) -> str:
    """
    >>> words_in("meta.deviceId"), words_in("RECEIVED_AT")
    ('meta device id', 'received at')
    """
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def names_device(name: str) -> bool:
    return bool(_DEVICE.search(words_in(name)))


@lru_cache(_NAMES_REMEMBERED)
def may_name_device(name: str) -> bool:
    return names_device(name) or words_in(name).rpartition(" ")[2] == "id"


@lru_cache(_NAMES_REMEMBERED)
def names_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(words_in(name))) or names_device(name)


def names_counter(name: str) -> bool:
    return bool(_COUNTER.search(words_in(name)))


def names_time(name: str) -> bool:
    return bool(_TIME.search(words_in(name)))


def names_tag(name: str) -> bool:
    """Whether a long table's column of this name would say which field each row's value belongs to."""
    return bool(_TAG.fullmatch(words_in(name)))


def names_value(name: str) -> bool:
    return words_in(name) in ("value", "val", "reading", "tag value", "measurement value")


def tag_among(names: Collection[str]) -> str | None:
    """The member that would say which field a record's one value belongs to, if it has such a pair."""
    tags = sorted(filter(names_tag, names), key=names_device) if sum(map(names_value, names)) == 1 else []
    return tags[0] if tags else None


def likely_times(names: Iterable[Any]) -> list[str]:
    """The members that may date a reading which has no `time` or `timestamp`, the likeliest first."""
    found = [name for name in names if str(name).lower() in _LIKELY_TIMES]
    return sorted(found, key=lambda name: _LIKELY_TIMES.index(name.lower()))


def is_time(value: Any) -> bool:
    """Whether it reads as a time of this century."""
    try:
        return isinstance(value, Moment) or (value is not None and bool(is_recent(parse_time(value))))
    except BadRecordError:
        return False


def holds_time(name: str, number: float, now: float) -> bool:
    """Whether a member's number is a time and no measurement. `now` is the time of its reading, or NaN.

    >>> holds_time("updated_at", 1.79e15, math.nan), holds_time("x", 1.79e12, 1.79e9), holds_time("x", 2e9, 1.79e9)
    (True, True, False)
    """
    if not (abs(number) > _LEAST_TIME and is_time(number)):
        return False
    gap = abs(parse_time(number) - now)
    is_evident = number > _LEAST_MICROSECONDS or names_time(name) or bool(_EVENT.search(words_in(name)))
    return gap < _NEAR_SECONDS or (is_evident and not gap > _NEAR_SECONDS_IF_NAMED)


def is_field(name: str, numbers: int, texts: Collection[str]) -> bool:
    """Whether a column with so many numbers, and these cells of text, is a field whose text is missing values.

    A probe that fails repeats a few messages. Ids and codes are all different, and only some are all digits.

    >>> is_field("flow", 20, ["ERR"] * 80), is_field("ref", 20, [f"{at}f" for at in range(80)])
    (True, False)
    """
    texts = [text for text in texts if word_in(name, text) is not None]
    cells = numbers + len(texts)
    if len(texts) <= max(cells // 10, min(2, cells // 2)):
        return True
    is_plain = len(set(texts)) <= MOST_WORDS or numbers > TEXT_PENALTY * len(texts)
    return is_plain and numbers >= NUMBERS_TO_BE_SURE and not names_identifier(name)


def is_numeric(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and bool(is_quoted_number(value)))


def number_in(text: str) -> float | None:
    """For a place where a number belongs. NaN if the text says that there is none, and None for other text.

    >>> [number_in(text) for text in ("1.5", " +07", "TRUE", "NaN", "", "high")]
    [1.5, 7.0, 1.0, nan, nan, None]
    """
    text = text.strip().lower()
    if _ANY_NUMBER.fullmatch(text):
        return float(text)
    return math.nan if text in ("", "nan", "null") else _TRUTHS.get(text)


def word_in(name: str, text: str) -> str | None:
    """The text if it could name one of a device's modes, None if it stands for no value, and otherwise nothing.

    >>> [word_in("state", text) for text in ("Low battery", "???", "n/a", "B1023")], word_in("pump_id", "north")
    (['Low battery', None, None, ''], '')
    """
    if (text := text.strip()).lower() in MISSING or not any(map(str.isalnum, text[:32])):
        return None
    is_word = _WORD.fullmatch(text) and sum(map(str.isdigit, text)) < 2
    return text if is_word and not names_identifier(name) and not _names_label(name) else ""


@lru_cache(_NAMES_REMEMBERED)
def _names_label(name: str) -> bool:
    return bool(_LABEL.search(words_in(name)))
