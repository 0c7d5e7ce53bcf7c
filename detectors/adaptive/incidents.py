"""Decides what each finding means: a new incident, more of the present one, its end, or a habit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detectors.adaptive.features import LINEAR_FEATURE, MODE, RELATION, SCHEDULE, SWING, TIMING, VALUE
from detectors.adaptive.models import KeyModels
from detectors.adaptive.monitor import RETURN_EVIDENCE, is_back
from detectors.adaptive.state import (
    ABSENCE,
    CHANGED,
    CURRENT,
    FINDING,
    GROUP,
    LEARNING,
    NORMAL,
    REPEATS,
    RUN,
    SHIFT,
    USUAL,
    Record,
    Records,
)
from detectors.compiled import unchecked

# A channel has moved with the one that alarmed if it has this share of the evidence that it would need alone.
_FOLLOWING = 0.5
# A device is back once it has looked usual for this many of its cycles, and a new model is tested after this many.
_CALM_CYCLES, _LEARNING_CYCLES = 2.5, 3
_LEAST_CALM_ROWS, _MOST_CALM_ROWS = 8, 256
# A change is a habit at its second time if the first took this share of the key's life, and otherwise at its fourth.
_HABIT_SHARE, _HABIT_EPISODES = 1 / 16, 3
# A field that steps this often, both up and down, and never back, follows a set point.
_HABIT_STEPS = 3
# Signals that rest on something learnt, which stays as it was during an incident.
_LEARNT_SIGNALS, _NEVER = (MODE, RELATION, SCHEDULE, TIMING, SWING), 2**62
# Any key that goes on changing after this many alarms in one incident does so by habit.
_MOST_ALARMS = 5


class Event(NamedTuple):
    """Something to report. `rows` counts the leader's own last rows, and `findings` has one for each channel."""

    leader: int
    rows: int
    findings: Records
    since: int  # the first row of what it is compared with
    runs: list[tuple[int, int]]  # each channel's side of its centre, and its rows there
    cause: str  # "change", "return" or "habit"
    incident: int
    ends: bool
    step: float = 0.0  # of the leader's level, in a row's deviations


class Incidents:
    def __init__(
        self, models: KeyModels, now: int, training: int, learns_steps: bool, trends: Callable[[int], bool]
    ) -> None:
        """`now` is the index of the key's last row, and `trends` says whether a field has a steady trend."""
        self.models, self.key, self.channels = models, models.key, models.channels
        self.runs = self.channels[["side", "run"]].tolist()
        self.now, self.training, self.learns_steps, self.trends = now, training, learns_steps, trends

    def decide(self, findings: Records) -> Event | None:
        """At most one event a row. Whatever is passed over is found again at a later one."""
        for at in np.argsort(-findings["margin"], kind="stable")[: (findings["margin"] > 0).sum()].tolist():
            # An earlier decision may have emptied the channel's windows.
            is_current = self.channels[at].clock > self.channels[at].tested_from or findings[at].test == ABSENCE
            if is_current and (event := self._consider(at, findings[at])):
                return event
        for at in np.flatnonzero((self.models.fields["absence_alarm"] > 0) & (self.models.fields["gap"] == 0)).tolist():
            field = self.models.fields[at]
            alarm, field.absence_alarm = field.absence_alarm, 0
            if event := self._ended(at, 1, alarm - 1, ABSENCE):
                return event
        for at in np.flatnonzero(self.channels["status"] != NORMAL).tolist():
            if event := self._review(at):
                return event
        return None

    def accept(self) -> None:
        """Each changed channel keeps both its models, and moves between them without an alarm."""
        changed = self.channels["status"] == CHANGED
        for at in np.flatnonzero(self.channels["status"] == LEARNING).tolist():
            self._release(at)
        self.channels["has_alternative"] |= changed
        self.channels["status"], self.channels["alarm"] = NORMAL, 0
        self.forget_presence(self.models.fields["absence_alarm"] > 0)

    def forget_presence(self, which: np.ndarray | slice = slice(None)) -> None:
        for name in ("present", "missed", "gap", "absence_alarm"):
            self.models.fields[name][which] = 0
        self._close_if_settled()

    def forget(self, at: int) -> None:
        """Starts a channel afresh, because its field is now read in another way."""
        self.channels[at] = 0
        self.channels[at].regime = self.now
        for copy in (CURRENT, USUAL):
            self.models.clear(at, copy)
        self._close_if_settled()

    def _consider(self, at: int, finding: Record) -> Event | None:
        models, channel = self.models, self.channels[at]
        rows, findings = models.changed_rows(at, finding), np.zeros(len(self.channels), FINDING)
        # Another channel's view of a change that has been reported.
        joins = self.key.incident and self.now - self.key.last_alarm <= min(1.5 * rows + 4, channel.clock - 1)
        alarm = 1 + (self.key.last_alarm if joins else self.now)
        if finding.test == ABSENCE:
            findings[at], models.fields[at].absence_alarm = finding, alarm
            return None if joins else self._opened(at, rows, findings, channel.regime)
        if self._takes_alternative(rows):
            return None
        if self._is_expected(at, finding, rows):
            channel.tested_from = channel.clock + max(rows, _LEAST_CALM_ROWS)
            return None
        if channel.status != NORMAL and self._is_drift(at, finding, rows):
            channel.tested_from = 2 * channel.clock
            return None
        if channel.status == CHANGED and at < len(models.fields) and models.is_ramp(at):
            self._restart(at, max(self.training, rows))
            return None
        if not joins:
            findings = models.assess(np.arange(len(self.channels)), 2 * rows + _LEAST_CALM_ROWS)
            findings[findings["evidence"] <= _FOLLOWING * (findings["evidence"] - findings["margin"])] = 0
        findings[len(models.fields) :] = 0
        findings[at], since = finding, int(channel.regime)
        # The fields of a curve are one thing, and change together.
        moved = np.flatnonzero((findings["evidence"] > 0) | models.plan.rule[0].curves).tolist()
        if not joins and self._is_set_point(at, rows):
            return self._learn_steps(at, rows, findings, since)
        event = None if joins else self._opened(at, rows, findings, since)
        recurs = not joins and channel.status == NORMAL and self._is_habit(at, rows)
        for other in moved:
            self._depart(
                other,
                rows,
                alarm if other == at or (findings[other].evidence and findings[other].margin > -3) else 0,
                recurs,
            )
        if not recurs and models.signal[finding.feature] in _LEARNT_SIGNALS:
            channel.frozen_until = _NEVER  # or the fault would be learnt away, and seem to end
        if recurs:
            # The other fields take part in the habit too.
            untested = self.channels["clock"] + channel.review_at - channel.clock
            self.channels["tested_from"] = np.maximum(self.channels["tested_from"], untested)
            self.channels["review_at"][self.channels["status"] == LEARNING] = untested[
                self.channels["status"] == LEARNING
            ]
            return event
        self._renew_pool()
        return event

    def _is_expected(self, at: int, finding: Record, rows: int) -> bool:
        """Whether the rows are a trend, a clock's jitter, a habit that was just learnt, or the start of a return."""
        models, channel = self.models, self.channels[at]
        gradual = rows > self.training and models.signal[finding.feature] in (VALUE, MODE) and finding.test != REPEATS
        if (gradual and self.trends(at)) or models.has_usual_rate(at):
            return True
        if channel.status == NORMAL:
            # The pool and the regressions see another field's return too.
            returning = (self.channels["status"] == CHANGED) & (self.channels["calm_rows"] >= max(rows / 2, 3))
            return bool(returning.any() or (channel.episodes and self.now - rows < channel.regime - rows / 4))
        return models.looks_usual(at, rows) or (channel.calm_rows >= 3 and models.looks_usual(at, channel.calm_rows))

    def _takes_alternative(self, rows: int) -> bool:
        """Moves each channel that has gone to its other accepted model over to that one. Returns whether any had."""
        having = np.flatnonzero(self.channels["has_alternative"])
        findings = self.models.assess(having, 2 * rows)
        left = having[findings["evidence"] > _FOLLOWING * (findings["evidence"] - findings["margin"])].tolist()
        moved = [at for at in left if self.models.looks_usual(at, rows)]
        if moved and len(moved) == len(left):
            self._renew_pool()
            self.channels["tested_from"] = np.maximum(
                self.channels["tested_from"], self.channels["clock"] + self.training
            )
            for at in moved:
                self.models.swap(at)
        return bool(moved) and len(moved) == len(left)

    def _renew_pool(self) -> None:
        """The pool has moved with a field, if only a little, and would tell of that later."""
        for pool in range(len(self.models.fields), len(self.channels)):
            if self.channels[pool].status == NORMAL and not self.channels[pool].has_alternative:
                self.models.set_aside(pool, 0)
                self.models.restart(pool)
                self.models.clear(pool, USUAL)

    def _opened(self, at: int, rows: int, findings: Records, since: int) -> Event:
        if not self.key.incident:
            self.key.incident, self.key.incident_onset = self.now + 1, self.now + 1 - rows
        self.key.last_alarm, self.key.alarms = self.now, self.key.alarms + 1
        step = self.models.level_step(at, rows) if findings[at].test != ABSENCE else 0.0
        return Event(at, rows, findings, since, self.runs, "change", int(self.key.incident) - 1, False, step)

    def _is_drift(self, at: int, finding: Record, rows: int) -> bool:
        """Whether the channel has only crept further the way that it had already gone."""
        group, j = divmod(int(finding.feature), GROUP)
        current, usual = self.models.moments[:, at, group]["average"][:, j]
        gradual = finding.test in (SHIFT, RUN) and 8 * rows > self.channels[at].clock
        small = finding.deviation**2 < 9 * self.models.spreads[CURRENT, at, group, 0].variance[j]
        onwards = (current - usual) * finding.deviation > 0 and self.models.signal[finding.feature] == VALUE
        return bool(gradual and small and onwards)

    def _is_set_point(self, at: int, rows: int) -> bool:
        """Counts a step of level. Steps are a habit only if they have taken most of the key's life."""
        steps = self.key.level_steps
        if at < len(self.models.fields) and abs(step := self.models.level_step(at, rows)) >= 2:
            steps[int(step > 0)] += 1
        young = 2 * (self.now - self.key.incident_onset) > self.key.rows
        return self.learns_steps and bool(
            (steps.all() and steps.sum() >= _HABIT_STEPS and young) or self.key.alarms >= _MOST_ALARMS
        )

    def _learn_steps(self, at: int, rows: int, findings: Records, since: int) -> Event:
        incident, lasted = int(self.key.incident) - 1, self.now - self.key.incident_onset
        for other in np.flatnonzero((findings["evidence"] > 0) | (self.channels["status"] != NORMAL)).tolist():
            self._release(other)
            self.channels[other].tested_from = self.channels[other].clock + 2 * lasted
        self.key.alarms = self.key.level_steps[:] = 0
        return Event(at, rows, findings, since, self.runs, "habit", incident, self._close_if_settled())

    def _depart(self, at: int, rows: int, alarm: int, recurs: bool) -> None:
        models, channel = self.models, self.channels[at]
        recurs = recurs and channel.status == NORMAL
        channel.regime, channel.alarm = self.now + 1 - rows, max(channel.alarm, alarm)
        if channel.status == NORMAL:
            models.set_aside(at, rows)
            channel.has_alternative = False
            # A change that outlasts the key's life before it is how the device works now.
            channel.onset, channel.frozen_until = channel.regime, 2 * self.key.rows
        cycle = models.cycle(at)
        channel.least_calm_rows = max(_LEAST_CALM_ROWS, min(rows, _MOST_CALM_ROWS), _CALM_CYCLES * cycle)
        channel.gain = 0
        if channel.alarm or recurs:
            models.choose_witness(at, rows)
        if recurs:
            channel.status, channel.frozen_until, channel.cusum, channel.calm_rows = LEARNING, 0, 0, 0
            longest = max(4 * channel.episode_rows + 2 * channel.least_calm_rows, _MOST_CALM_ROWS)
            channel.tested_from = channel.review_at = channel.clock + longest
        else:
            self._restart(at, max(self.training, rows, _LEARNING_CYCLES * cycle))

    def _is_habit(self, at: int, rows: int) -> bool:
        """Earlier episodes count if the last was recent, for a key of this age, and moved its witness the same way."""
        channel, usual = self.channels[at], self.models.moments[CURRENT, at]["average"].ravel()
        moved = self.models.tail_mean(at, rows)[channel.witness] - usual[channel.witness]
        if not (channel.gain * moved < 0 and 4 * channel.regime > self.key.rows):
            channel.episodes = channel.episode_rows = 0
        return bool(channel.episode_rows > _HABIT_SHARE * self.key.rows or channel.episodes >= _HABIT_EPISODES)

    def _restart(self, at: int, untested_rows: float) -> None:
        channel = self.channels[at]
        self.models.restart(at)
        channel.status, channel.tested_from, channel.review_at = CHANGED, untested_rows, untested_rows

    def _review(self, at: int) -> Event | None:
        models, channel = self.models, self.channels[at]
        if unchecked(is_back, channel):
            if models.looks_usual(at, channel.calm_rows) and not self.trends(at):
                return self._come_back(at)
            channel.cusum = channel.calm_rows = 0
        if channel.clock < channel.review_at:
            return None
        if self._was_one_mode(at):
            since = int(channel.regime)
            self._release(at)
            return self._ended(at, min(channel.clock, _MOST_CALM_ROWS), since, SHIFT, "habit")
        if channel.status == LEARNING:
            # It has lasted far longer than the episodes that made it look like a habit.
            self._restart(at, max(self.training, _LEARNING_CYCLES * models.cycle(at, CURRENT)))
        elif self._is_still_moving(at):
            self._restart(at, max(self.training, (self.now - channel.regime) / 4))
        else:
            models.choose_witness(at)
            channel.review_at = 2 * channel.clock
        return None

    def _was_one_mode(self, at: int) -> bool:
        """Whether the device now cycles through what was usual, which had lasted no longer than a few such cycles."""
        models, cycle = self.models, self.models.cycle(at, CURRENT)
        low, high = models.spreads[CURRENT, at, 0, 1].extremes[:, LINEAR_FEATURE]
        margin = (int(high) - int(low)) / 8
        visits = low - margin <= models.moments[USUAL, at, 0].average[LINEAR_FEATURE] <= high + margin
        cycles = models.models[USUAL, at].rows < _LEARNING_CYCLES * cycle < self.channels[at].clock
        return bool(visits and cycles)

    def _is_still_moving(self, at: int) -> bool:
        """Whether the current model has learnt a ramp, which it would take for noise."""
        channel, moments = self.channels[at], self.models.moments[CURRENT, at, 0]
        variance = self.models.spreads[CURRENT, at, 0, 0].variance[LINEAR_FEATURE]
        smooth = moments.roughness[LINEAR_FEATURE] < variance / 2
        return bool(smooth and 2 * channel.run > channel.clock and channel.clock <= _MOST_CALM_ROWS)

    def _come_back(self, at: int) -> Event | None:
        channel = self.channels[at]
        rows, since = int(channel.calm_rows), int(channel.regime)
        lasted = self._count_episode(at, rows)
        if channel.status == LEARNING:
            channel.tested_from = channel.clock + lasted
            model = self.models.models[CURRENT, at]
            model.longest_run[:] = np.maximum(model.longest_run, lasted / 2)
            normal = self.channels["status"] == NORMAL
            self.channels["tested_from"][normal] = np.minimum(
                self.channels["tested_from"], self.channels["clock"] + lasted
            )[normal]
        else:
            self.models.restore(at)
        together = np.flatnonzero((self.channels["alarm"] == channel.alarm) & (self.channels["status"] == CHANGED))
        for other in together.tolist() if channel.alarm else ():
            # Fields that changed together come back together, and the pool is only their mean.
            if other != at and (other == len(self.models.fields) or self.models.looks_usual(other, rows)):
                self.channels[other].alarm = 0
                self._count_episode(other, rows)
        self._release(at)
        if at < len(self.models.fields):
            self._renew_pool()
        return self._ended(at, rows, since, SHIFT)

    def _count_episode(self, at: int, calm_rows: int) -> int:
        """Returns the rows that it lasted."""
        channel = self.channels[at]
        channel.regime = self.now + 1 - calm_rows
        lasted = int(max(channel.regime - channel.onset, 0))
        channel.episodes, channel.episode_rows = channel.episodes + 1, channel.episode_rows + lasted
        return lasted

    def _ended(self, at: int, rows: int, since: int, test: int, cause: str = "return") -> Event | None:
        """A return is reported once every channel that the incident's alarms named is back."""
        findings, incident = np.zeros(len(self.channels), FINDING), int(self.key.incident) - 1
        findings[at].evidence, findings[at].margin, findings[at].test = RETURN_EVIDENCE, 1, test
        if incident < 0 or not self._close_if_settled():
            return None
        return Event(at, rows, findings, since, self.runs, cause, incident, ends=True)

    def _release(self, at: int) -> None:
        self.channels[at].status, self.channels[at].alarm, self.channels[at].has_alternative = NORMAL, 0, False
        self.models.clear(at, USUAL)

    def _close_if_settled(self) -> bool:
        if self.channels["alarm"].any() or self.models.fields["absence_alarm"].any():
            return False
        for at in np.flatnonzero(self.channels["status"] != NORMAL).tolist():
            if self.channels[at].status == CHANGED:
                self.models.restore(at)
            self._release(at)
        self.key.incident = self.key.alarms = self.key.level_steps[:] = 0
        return True
