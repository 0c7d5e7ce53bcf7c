"""MongoDB's extended JSON, in which a date or a typed number is an object such as `{"$date": 1790000000000}`."""

from typing import Any

from streams.records.members import Moment, number_in
from streams.records.record import parse

_NUMBERS = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")


def parse_extended(value: bytes) -> Any:
    """
    >>> parse_extended(b'{"at": {"$date": {"$numberLong": "1500"}}, "x": [{"$numberDecimal": "2.5"}]}')
    {'at': Moment(time=1.5), 'x': [2.5]}
    """
    return _plain(parse(value)) if b"$" in value else parse(value)


def _plain(value: Any) -> Any:
    if type(value) is list:
        return list(map(_plain, value))
    if type(value) is not dict:
        return value
    value = {name: _plain(member) for name, member in value.items()}
    name, member = next(iter(value.items())) if len(value) == 1 else (None, None)
    if name in _NUMBERS and type(member) is str and (number := number_in(member)) is not None:
        # Whole numbers stay whole, since they may be part of a key.
        return int(member) if member.isascii() and member.isdecimal() and len(member) < 20 else number
    if name == "$date":
        return Moment(member / 1000 if isinstance(member, int | float) and abs(member) < 1e20 else member)
    if name == "$timestamp" and type(member) is dict:
        return Moment(member.get("t"))
    return member if name == "$oid" else value
