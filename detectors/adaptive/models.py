"""One key's models, and what can be done with them between rows."""

import numpy as np

from detectors.adaptive import monitor
from detectors.adaptive.counters import CLOCK_TOLERANCE
from detectors.adaptive.features import LEVEL_FEATURE, LINEAR_FEATURE, VALUE
from detectors.adaptive.runs import cycle_rows
from detectors.adaptive.significance import STICKY_REPEATS
from detectors.adaptive.state import (
    CURRENT,
    FINDING,
    GROUP,
    KEPT,
    LEAP_ROWS,
    MERGE,
    NOVELTY,
    PLAIN,
    SHIFT,
    UNIT,
    USUAL,
    AdaptiveState,
    Record,
    Records,
)
from detectors.adaptive.variance import CURVE_LEVELS
from detectors.compiled import Floats, Ints, unchecked

# Rows look usual unless they would raise an alarm at a run length of about e⁴.
_USUAL_LOG_ARL, _USUAL_MARGIN = 4.0, -1.0
# The z² at which the current model's mean differs enough from the usual one to choose a new witness.
_DISTINCT = 50
# Noise has no long memory if its long-run variance is within this factor of a row's.
_SHORT_MEMORY = 2.0


class KeyModels:
    """Each array is this key's part of the bank's, so writing to it changes the state."""

    def __init__(self, state: AdaptiveState, plan: monitor.Plan, key: int) -> None:
        self.state, self.plan, self.index = state, plan, key
        self.key, self.fields, self.channels = state.keys[key], state.fields[key], state.channels[key]
        self.models, self.moments, self.spreads = state.models[key], state.moments[key], state.spreads[key]
        self.signal = plan.design["signal"].ravel()

    @property
    def log_arl(self) -> float:
        return float(unchecked(monitor.log_run_length, self.plan.rule[0], int(self.key.rows)))

    def assess(self, channels: Ints, rows: int, copy: int = CURRENT) -> Records:
        """The strongest finding in each channel's last rows."""
        out, log_arl = np.zeros(len(channels), FINDING), self.log_arl if copy == CURRENT else _USUAL_LOG_ARL
        unchecked(monitor.assess, self.state, self.plan, self.index, copy, channels, int(rows), log_arl, out)
        return out

    def looks_usual(self, at: int, rows: int) -> bool:
        return bool(self.assess(np.array([at]), max(rows, 2), USUAL)[0].margin < _USUAL_MARGIN)

    def cycle(self, at: int, copy: int = USUAL) -> float:
        return float(unchecked(cycle_rows, self.models[copy, at]))

    def tails(self, at: int) -> tuple[Ints, Floats]:
        """Every length of tail that the windows can give, and each one's sum of features."""
        clock, means = int(self.channels[at].clock), self.state.windows[self.index, at]["means"]
        sums: dict[int, Floats] = {0: np.zeros(len(means) * GROUP)}
        for level in range(means.shape[1]):
            rows, closed, longest = MERGE**level, clock >> 2 * level, max(sums)
            back = np.arange(1, min(closed, KEPT) + 1)
            windows = means[:, level, (closed - back) % KEPT].swapaxes(0, 1).reshape(len(back), len(means) * GROUP)
            totals = sums[clock % rows] + rows * windows.cumsum(0, dtype=float)
            sums |= {
                n: total for n, total in zip((clock % rows + rows * back).tolist(), totals, strict=True) if n > longest
            }
        return np.array(list(sums)[1:]), np.array(list(sums.values())[1:])

    def tail_mean(self, at: int, rows: int) -> Floats:
        if not self.channels[at].clock:
            return np.array(self.moments[CURRENT, at]["average"]).ravel()
        lengths, sums = self.tails(at)
        nearest = np.abs(lengths - rows).argmin()
        mean: Floats = sums[nearest] / lengths[nearest]
        return mean

    def changed_rows(self, at: int, finding: Record) -> int:
        """The likeliest number of the channel's last rows to have changed."""
        if finding.test not in (SHIFT, NOVELTY):
            return int(finding.length)
        j, sign, (lengths, sums) = finding.feature, np.sign(finding.deviation), self.tails(at)
        if self.signal[j] == VALUE and at < len(self.fields) and abs(step := self.level_step(at, finding.length)) > 2:
            j, sign = LINEAR_FEATURE, np.sign(step)
        mean, age = (self.moments[CURRENT, at][name].ravel()[j] for name in ("average", "age"))
        sums = sums[:, j]
        lags = self.state.lags[self.index]
        if self.signal[j] == VALUE and finding.length <= lags.shape[1]:
            # The last values are still known one by one.
            fields = np.arange(len(lags)) if at == len(lags) else np.array([at])
            fields = fields[self.channels["clock"][fields] > 0]
            frequency, phase = (self.plan.design[name].ravel()[j] for name in ("frequency", "phase"))
            if len(fields):
                exact = UNIT * np.sin(frequency * self._last_values(fields) + phase).mean(0).cumsum(dtype=float)
                longer = lengths > len(exact)
                lengths, sums = np.r_[1 : len(exact) + 1, lengths[longer]], np.r_[exact, sums[longer]]
        possible = lengths <= min(age - 1, 4 * finding.length, self.channels[at].clock)
        lengths, sums = lengths[possible], sums[possible]
        excess = (sums - lengths * mean) * sign
        return int(lengths[(excess / np.sqrt(lengths * (1 - lengths / age))).argmax()])

    def level_step(self, at: int, rows: int) -> float:
        """How far the level of the last rows has moved, in a row's deviations. For the pool, the farthest field's."""
        if at == len(self.fields):
            moved = self._last_values(np.arange(at))[:, :rows].mean(1) - self.models[CURRENT, :at]["centre"]
            at = int(np.where(self.channels["clock"][:at] > 0, np.abs(moved), -1).argmax())
        moved = self.tail_mean(at, rows)[LINEAR_FEATURE] - self.moments[CURRENT, at, 0].average[LINEAR_FEATURE]
        return float(moved / np.sqrt(self.spreads[CURRENT, at, 0, 0].variance[LINEAR_FEATURE] + 1))

    def is_ramp(self, at: int) -> bool:
        """Whether the field has gone further from its usual level without any step that explains that."""
        lags = self.state.lags[self.index, at].astype(float)
        values = np.roll(lags, -1 - int(self.fields[at].values) % len(lags))[-min(self.channels[at].clock, len(lags)) :]
        current, usual = 2 * np.sinh(self.models[:, at]["centre"] / 2)
        means = np.sign(current - usual) * np.convolve(values - current, np.full(LEAP_ROWS, 1 / LEAP_ROWS), "valid")
        return bool(means[-1] > 1.25 * (means[LEAP_ROWS:] - means[:-LEAP_ROWS]).max(initial=0) > 0)

    def has_usual_rate(self, at: int) -> bool:
        """Whether it is a total that still rises at almost exactly its old rate, as a clock with jitter does."""
        if at == len(self.fields) or (field := self.fields[at]).reading == PLAIN:
            return False
        usual = 2 * np.sinh(self.models[CURRENT, at].centre / 2)
        gap = field.scale * np.abs(field.latest[:LEAP_ROWS] - usual).mean()
        return bool(gap < CLOCK_TOLERANCE * (field.centre + field.scale * usual))

    def long_run_variances(self, at: int, copy: int) -> Floats:
        out = np.zeros((len(self.plan.design), GROUP))
        unchecked(
            monitor.long_run_variances, self.moments[copy, at], self.spreads[copy, at], np.zeros(CURVE_LEVELS), out
        )
        return out.ravel()

    def set_aside(self, at: int, changed_rows: int) -> None:
        """Makes the current model the usual one, without the changed rows that its mean has learnt."""
        self._copy(at, CURRENT, USUAL)
        self.models[USUAL, at].leap_evidence = 0
        if not changed_rows or self.channels[at].clock <= KEPT:
            return
        lengths, sums = self.tails(at)
        # Taking out some unchanged rows too does no harm.
        out = np.abs(lengths - 1.5 * changed_rows).argmin()
        if lengths[out] > KEPT:
            usual, learnt = self.moments[USUAL, at], (sums[out] - sums[KEPT - 1]).reshape(-1, GROUP)
            age = usual["age"].astype(float)
            earlier = (usual["average"] * (age - KEPT) - learnt) / np.maximum(age - lengths[out], 1)
            usual["average"] = np.where(age > 1.5 * lengths[out], earlier, usual["average"])

    def restore(self, at: int) -> None:
        self._copy(at, USUAL, CURRENT)
        self.empty_windows(at)

    def restart(self, at: int) -> None:
        """Begins a new current model. Noise that had no long memory is trusted to have none now."""
        usual, variance = self.moments[USUAL, at, 0], self.spreads[USUAL, at, 0, 0].variance[LEVEL_FEATURE]
        short = (
            self.models[USUAL, at].most_repeats < STICKY_REPEATS
            and variance > 1
            and self.long_run_variances(at, USUAL)[LEVEL_FEATURE] < _SHORT_MEMORY * variance
        )
        self.clear(at, CURRENT)
        self.models[CURRENT, at].experience = short * usual.age[LEVEL_FEATURE] + self.models[USUAL, at].experience
        if short:
            self.models[CURRENT, at].correlation = (
                max(1 - usual.roughness[LEVEL_FEATURE] / (2 * variance), 0) + 2 / (usual.age[LEVEL_FEATURE] + 16) ** 0.5
            )
        self.empty_windows(at)

    def clear(self, at: int, copy: int) -> None:
        self.models[copy, at] = self.moments[copy, at] = self.spreads[copy, at] = 0

    def empty_windows(self, at: int) -> None:
        channel = self.channels[at]
        self.models[:, at]["leap_evidence"] = 0
        channel.clock = channel.tested_from = channel.run = channel.repeats = channel.away = channel.cusum = (
            channel.calm_rows
        ) = 0

    def choose_witness(self, at: int, changed_rows: int = 0) -> None:
        """The feature that best tells the usual model from the last rows, or with none, from the current model."""
        channel, usual, current = self.channels[at], self.moments[USUAL, at], self.moments[CURRENT, at]
        noise = np.maximum(self.long_run_variances(at, USUAL), 1)
        usable = (usual["age"] > 2 * KEPT) & np.isfinite(self.plan.design["penalty"][:, int(at == len(self.fields))])
        if changed_rows:
            mean, last = self.tail_mean(at, changed_rows), self.state.windows[self.index, at, :, 0]["means"]
            # The changed rows may be far noisier than the usual ones.
            noise = np.maximum(noise, np.median(np.diff(last.astype(float), axis=1) ** 2, axis=1).ravel())
        else:
            mean, usable = current["average"].ravel(), usable & (current["age"] > KEPT)
            of_row = self.spreads[CURRENT, at, :, 0]["variance"].ravel()
            noise = np.maximum(np.clip(self.long_run_variances(at, CURRENT), noise, MERGE * noise), of_row)
        gap = usual["average"].ravel() - mean
        scores = usable.ravel() * gap**2 / noise
        j = scores.argmax()
        if changed_rows or scores[j] * min(channel.clock, usual["age"].max()) > _DISTINCT:
            channel.witness, channel.midpoint = j, mean[j] + gap[j] / 2
            channel.gain = gap[j] / max(noise[j], gap[j] ** 2 / 16)
        else:
            gap = 2 * (usual["average"].ravel()[channel.witness] - channel.midpoint)
            channel.gain = gap / max(noise[channel.witness], gap**2 / 16)

    def swap(self, at: int) -> None:
        for part in (self.models, self.moments, self.spreads):
            part[:, at] = part[::-1, at].copy()
        self.empty_windows(at)

    def _last_values(self, fields: Ints) -> Floats:
        """[field, rows ago], compressed."""
        lags = self.state.lags[self.index]
        places = (self.fields["values"][fields, None] - np.arange(lags.shape[1])) % lags.shape[1]
        compressed: Floats = 2 * np.arcsinh(lags[fields[:, None], places].astype(float) / 2)
        return compressed

    def _copy(self, at: int, source: int, target: int) -> None:
        for part in (self.models, self.moments, self.spreads):
            part[target, at] = part[source, at]
