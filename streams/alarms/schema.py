"""The JSON Schema of an alarm. To renew the file: python -m streams.alarms.schema > deploy/alarm.schema.json"""

import json
from typing import Any

import msgspec

from streams.alarms.alarm import Alarm
from streams.alarms.notice import SCHEMA

_MEANINGS = {
    "id": "The same when an alarm is published again, and shared by no two others.",
    "key": "The device.",
    "detected": "The row that raised the alarm. A key's rows are counted from 0.",
    "onset": "The first changed row.",
    "summary": "One line for a person. Its wording may change.",
    "incident": "The id of the alarm that opened the key's present incident; its own, if it opens one.",
    "ends": "Only when the device is back to what it did before: the id of the alarm that opened the incident.",
    "cause": "change, limit, return (something is back to normal) or habit (a change has turned out to be usual).",
    "magnitude": "The size of the change, in standard deviations of the key's usual noise.",
    "severity": "From the stream's rules, or else from the magnitude.",
    "labels": "The latest values of the stream's labels.",
    "suppressed": "Only when a rule or a mute holds it back. It is then not forwarded.",
    "fields": "From RFF-MMD: the fields that moved, largest share first.",
    "curve": "From functional CUSUM: the mean curve on each side, and where they differ.",
    "excerpt": "The last rows before the alarm.",
}


def alarm_schema() -> dict[str, Any]:
    parts = msgspec.json.schema_components([Alarm])[1]
    for part in parts.values():
        part.pop("description", None)  # docstrings are written for those who read the code
    alarm = parts.pop("Alarm")
    alarm["properties"] |= {"schema": {"const": SCHEMA}, "type": {"const": "change"}}
    for name, meaning in _MEANINGS.items():
        alarm["properties"][name]["description"] = meaning
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "description": "A change in one device's readings. Consumers ignore members that they do not know.",
        **alarm,
        "$defs": parts,
    }


if __name__ == "__main__":
    print(json.dumps(alarm_schema(), indent=2))
