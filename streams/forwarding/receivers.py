"""What each kind of receiver is sent."""

import re
import time
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from msgspec.json import encode

from streams.config.forward import ForwardConfig
from streams.config.rules import Severity
from streams.config.secrets import reveal
from streams.errors import InputError
from streams.forwarding.alerts import Alert, Step
from streams.records.times import format_time

# What the CloudEvents HTTP binding leaves unencoded in a header: printable ASCII but for space, quote and percent.
_PLAIN_IN_HEADER = "!#$&'()*+,/:;<=>?@[\\]^`{|}"
_ALERTS_IN_A_POST = 200


class Post(NamedTuple):
    body: bytes
    headers: dict[str, str] = {}  # noqa: RUF012 (it is never changed)


class Webhook:
    """Takes each notice as it is. The other receivers refine this one."""

    seconds_between_posts, forgets = 0.0, False

    def __init__(self, config: ForwardConfig) -> None:
        self._config = config

    def post_for(self, step: Step) -> Post | None:
        message, headers = step.item.message, {}
        for name, value in message.headers() or ():
            if name.startswith("ce_") and name[3:].isascii() and name[3:].isalnum():
                # On the topic, the subject is the key already percent-encoded.
                plain = unquote_to_bytes(value or b"") if name == "ce_subject" else value or b""
                headers[f"ce-{name[3:]}"] = quote(plain, safe=_PLAIN_IN_HEADER)
        return Post(message.value(), headers)

    def reminders(self, firing: Sequence[Alert]) -> Iterator[Post]:
        """For a receiver that `forgets` an alert unless it is sent again."""
        return iter(())

    def is_refused_for_good(self, status: int, answer: str) -> bool:
        """Whether the fault lies in this notice. Any other would befall the next one too."""
        return status in (400, 413, 422)


class Alertmanager(Webhook):
    """An alert is known by its labels. So they stay as they first were, and a new severity replaces the alert."""

    forgets = True

    def post_for(self, step: Step) -> Post | None:
        alert, now = step.alert, time.time()
        if step.action == "note":
            return None
        replaced = [self._alert(alert, step.earlier, now)] if step.earlier and step.action == "escalate" else []
        until = now if step.action == "resolve" else now + self._config.firing_seconds
        return Post(encode([*replaced, self._alert(alert, alert.worst.severity, until)]))

    def reminders(self, firing: Sequence[Alert]) -> Iterator[Post]:
        until = time.time() + self._config.firing_seconds
        for start in range(0, len(firing), _ALERTS_IN_A_POST):
            some = firing[start : start + _ALERTS_IN_A_POST]
            yield Post(encode([self._alert(alert, alert.worst.severity, until) for alert in some]))

    def _alert(self, alert: Alert, severity: Severity, until: float) -> dict[str, Any]:
        first, worst = alert.first, alert.worst
        labels = {"alertname": f"Shiftwatch{first.type.title()}", "stream": first.stream, "key": first.key}
        labels |= {"id": alert.id, "severity": severity}
        for name, value in first.labels.items():
            spelt = re.sub(r"\W", "_", name, flags=re.ASCII)
            labels[spelt if spelt[:1].isalpha() and spelt not in labels else f"label_{spelt}"] = value
        times = {"detected": worst.detected and worst.detected.time, "onset": first.began}
        return {
            "labels": labels,
            "annotations": {"summary": worst.summary, **{name: its for name, its in times.items() if its}},
            # A device's clock may be ahead, and an alert that ends before it starts is refused.
            "startsAt": format_time(min(first.began_seconds or first.at, first.at, time.time() - 1)),
            "endsAt": format_time(until),
        }


class PagerDuty(Webhook):
    """The Events API v2. It takes a summary of 1,024 characters, and 512 kB in all."""

    def __init__(self, config: ForwardConfig) -> None:
        super().__init__(config)
        if not re.fullmatch(r"[!-~]{32}", reveal(config.routing_key)):
            raise InputError(
                "forward: PagerDuty needs the integration's key of 32 characters; "
                "set SHIFTWATCH_FORWARD__ROUTING_KEY or routing_key_file"
            )

    def post_for(self, step: Step) -> Post | None:
        first, worst = step.alert.first, step.alert.worst
        event: dict[str, Any] = {"routing_key": reveal(self._config.routing_key), "dedup_key": step.alert.id[:255]}
        if step.action == "resolve":
            return Post(encode(event | {"event_action": "resolve"}))
        payload = {
            "summary": _shortened(f"{_subject(step.alert)}: {worst.summary}", 1024),
            "source": _shortened(
                first.key if first.key and first.type != "storm" else first.stream or "shiftwatch", 255
            ),
            "severity": worst.severity,
            "group": _shortened(first.stream, 255),
            "class": _shortened(first.type, 255),
            "timestamp": format_time(worst.at),
            "custom_details": {"since": first.began, "magnitude": worst.magnitude, "labels": worst.labels},
        }
        trigger = event | {"event_action": "trigger", "client": "shiftwatch", "payload": payload}
        return None if step.action == "note" else Post(encode(trigger))

    def is_refused_for_good(self, status: int, answer: str) -> bool:
        return super().is_refused_for_good(status, answer) and not re.search("routing.key", answer, re.IGNORECASE)


class Slack(Webhook):
    """An incoming webhook. It takes a message a second, and cannot change one that has been sent."""

    seconds_between_posts = 1.0

    def post_for(self, step: Step) -> Post | None:
        alert = step.alert
        if step.action not in ("fire", "escalate", "resolve"):
            return None
        state, told = ("resolved", step.item) if step.action == "resolve" else (alert.worst.severity, alert.worst)
        facts = [f"{name}={value}" for name, value in alert.worst.labels.items()]
        facts += [f"since {alert.first.began}"] if alert.first.began else []
        text = _shortened(f"[{state}] {_subject(alert)}: {told.summary}\n{', '.join(facts)}".strip(), 2000)
        # With these three characters escaped and markup off, no key can mention anyone or pass for a link.
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        return Post(encode({"text": escape(text, quote=False), **plain}))


# Each with the path by which it is known.
_RECEIVERS = {
    "alertmanager": (Alertmanager, "/api/v2/alerts$"),
    "pagerduty": (PagerDuty, "/v2/enqueue$"),
    "slack": (Slack, r"^/services/T[A-Z0-9]+/B[A-Z0-9]+/\w+$"),
    "webhook": (Webhook, ""),
}


def receiver_for(url: str, config: ForwardConfig) -> Webhook:
    if config.receiver:
        return _RECEIVERS[config.receiver][0](config)
    path = urlsplit(url).path.rstrip("/")
    return next(kind for kind, pattern in _RECEIVERS.values() if re.search(pattern, path))(config)


def _subject(alert: Alert) -> str:
    first = alert.first
    return _shortened(first.stream if first.type == "storm" else f"{first.stream}/{first.key}", 300)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
