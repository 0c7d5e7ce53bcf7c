"""What commands print. Standard output holds only alarms; everything else goes to standard error."""

import sys

import msgspec

from streams.alarms.alarm import Alarm
from streams.cli.terminal import printable


def described(alarm: Alarm) -> str:
    return alarm.summary + (f" (suppressed by a {alarm.suppressed})" if alarm.suppressed else "")


def show_alarm(alarm: Alarm, as_json: bool) -> None:
    if as_json:
        print(msgspec.json.encode(alarm).decode())
    else:
        detected, onset = alarm.detected, alarm.onset
        when = (detected.time or "") if detected.seconds is None else f"{detected.seconds:.2f} s"
        rows = f"row {detected.index} (from {onset.index})"
        print(printable(f"{when}  {alarm.stream}/{alarm.key}  {rows}  {described(alarm)}".strip()))
    sys.stdout.flush()
