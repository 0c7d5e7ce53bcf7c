"""Decides what a receiver is told: one alert for each incident, and one for a storm in place of its members."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streams.alarms.notice import highest
from streams.config.rules import Severity
from streams.forwarding.item import Item
from streams.forwarding.lookahead import ALONE_SECONDS, Lookahead

_MOST_IDS = 100_000


@dataclass
class Alert:
    """`first` opened it, and `worst` is the latest of its most severe notices. It is not sent while in a `storm`."""

    first: Item
    worst: Item
    storm: str | None = None

    @property
    def id(self) -> str:
        return self.first.incident or self.first.id


class Step(NamedTuple):
    """What `item` does to an alert. One that escalates had the severity `earlier`."""

    action: Literal["fire", "escalate", "update", "note", "resolve"]
    alert: Alert
    item: Item
    earlier: Severity | None = None


class Alerts:
    def __init__(self, ahead: Lookahead, hold_seconds: float) -> None:
        self._ahead, self._hold_seconds = ahead, hold_seconds
        self._open: dict[str, Alert] = {}
        self._seen: dict[str, None] = {}
        self._past_storms: set[str] = set()

    @property
    def firing(self) -> list[Alert]:
        return [alert for alert in self._open.values() if not alert.storm]

    def resume(self, item: Item, storm: str | None) -> None:
        """Takes up an alert whose notices are no longer on the topic."""
        if item.id not in self._ahead.open and item.id not in self._ahead.ended:
            self._open.setdefault(item.id, Alert(item, item, storm))

    def hold(self, item: Item) -> float:
        """For how long after it was published it should wait, as far as is known now."""
        if item.suppressed or not item.incident:
            return 0
        if item.type == "storm":
            return min(ALONE_SECONDS, self._hold_seconds) if item.is_end or item.incident not in self._open else 0
        if item.is_relief or item.incident in self._open or self._ahead.storms_over(item):
            return 0
        return self._hold_seconds if self._ahead.has_company(item) else min(ALONE_SECONDS, self._hold_seconds)

    def steps(self, item: Item, is_past: bool = False) -> Iterator[Step]:
        """With `is_past`, an earlier run has dealt with the item, and this only finds out what that did."""
        if item.suppressed or self._is_repeat(item):
            return
        alert = self._open.get(item.incident or "")
        if not item.incident:
            yield Step("fire", Alert(item, item), item)
        elif item.is_end:
            self._ahead.ended.discard(item.incident)
            self._open.pop(item.incident, None)
            if not (alert and alert.storm):
                yield Step("resolve", alert or Alert(item, item), item)
            if item.type == "storm":
                yield from self._release(item.incident)
        elif item.is_relief:
            if alert and not alert.storm:
                yield Step("note", alert, item)
        elif alert:
            earlier = alert.worst.severity
            if highest([item.severity, earlier]) == item.severity:
                alert.worst = item
            if not alert.storm:
                yield Step("update" if alert.worst.severity == earlier else "escalate", alert, item, earlier)
        else:
            known = self._ahead.storms.get(item.incident)
            first = known.latest if known and not is_past else item
            alert = self._open[item.incident] = Alert(first, first, None if known else self._storm_of(item, is_past))
            if not alert.storm:
                yield Step("fire", alert, item)

    def _storm_of(self, item: Item, is_past: bool) -> str | None:
        for storm in self._ahead.storms_over(item):
            came_too_late = is_past and storm.opened_at > item.at + self._hold_seconds
            outlasts_it = storm.latest.incident in self._past_storms and item.incident not in self._ahead.ended
            if not (came_too_late or outlasts_it):
                return storm.latest.incident
        return None

    def _release(self, storm: str) -> Iterator[Step]:
        self._past_storms.add(storm)
        for alert in [it for it in self._open.values() if it.storm == storm and it.id not in self._ahead.ended]:
            alert.storm = None
            yield Step("fire", alert, alert.worst)

    def _is_repeat(self, item: Item) -> bool:
        """A worker publishes a notice again after a crash, which must not fire an alert that has resolved."""
        if item.id in self._seen:
            return True
        if item.incident:
            self._seen[item.id] = None
        if len(self._seen) > _MOST_IDS:
            self._seen = dict.fromkeys(list(self._seen)[_MOST_IDS // 10 :])
        return False
