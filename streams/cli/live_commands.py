"""`alarms` and `demo`, which print alarms as they come."""

import sys
import time
from collections.abc import Callable, Iterable

import msgspec
from confluent_kafka import Message

from streams.alarms.alarm import Alarm
from streams.alarms.storm import Storm
from streams.cli.output import show_alarm
from streams.cli.terminal import printable, tell


def after(seconds: float | None) -> Callable[[], bool]:
    """A test that comes true when the time is up, or never."""
    began = time.monotonic()
    return lambda: seconds is not None and time.monotonic() - began >= seconds


def show_notices(messages: Iterable[Message], as_json: bool) -> None:
    for message in messages:
        try:
            notice = msgspec.json.decode(message.value() or b"", type=dict)
            if as_json:
                sys.stdout.buffer.write(msgspec.json.encode(notice) + b"\n")
                sys.stdout.flush()
            elif notice.get("type") == "change":
                show_alarm(msgspec.convert(notice, Alarm), as_json=False)
            elif "summary" in notice:
                print(printable(f"{notice.get('stream')}/{notice.get('key')}  {notice['summary']}"), flush=True)
        except (ValueError, RecursionError) as error:
            tell(f"partition {message.partition()}, offset {message.offset()} is not an alarm: {error}")


def demo(duration: float | None, as_json: bool) -> None:
    stop = after(duration)
    from streams.demo.devices import fleet  # `alarms` starts sooner without Faust
    from streams.demo.run import FALSE_ALARM, run_demo

    sites = {device.key: device.site for device in fleet()}

    def show(notice: Alarm | Storm, planted: str) -> None:
        if isinstance(notice, Storm):
            print(msgspec.json.encode(notice).decode() if as_json else f"STORM  {notice.stream}  {notice.summary}")
        elif as_json or not sites[notice.key] or planted.endswith(FALSE_ALARM):
            show_alarm(notice, as_json)
        else:  # the storm stands for it
            return
        print(f"    planted: {planted}", file=sys.stderr if as_json else sys.stdout)
        sys.stdout.flush()

    tell("Starting an embedded broker, a worker and these devices. Ctrl-C stops them all.")
    for name, device in {f"{it.site}-*" if it.site else it.key: it for it in fleet()}.items():
        plan = f"after {device.first_fault_seconds} s, {device.fault} for {device.spell_seconds} s"
        tell(f"  {name:8} {plan if device.fault else 'never changes'}")
    run_demo(stop, show, lambda address: tell(f"The dashboard is at {address}"))
