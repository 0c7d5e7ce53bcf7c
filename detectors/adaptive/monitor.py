"""The compiled loop over rows. It stops at a row that needs a decision, which `AdaptiveBank` then makes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.adaptive import curves
from detectors.adaptive.counters import is_misread, read
from detectors.adaptive.features import (
    COUPLING,
    LAGS,
    LEVEL_FEATURE,
    LINEAR_FEATURE,
    MODE_FEATURE,
    PAIR,
    RELATION,
    STEP,
    VALUE,
    embed,
)
from detectors.adaptive.learning import push
from detectors.adaptive.relations import FIRST_REFIT, add_products, residual
from detectors.adaptive.runs import end_gap, follow_gap, follow_leap, follow_repeats, follow_run
from detectors.adaptive.schedule import SLOT_SECONDS, follow_schedule
from detectors.adaptive.signals import follow_modes, follow_value, learn_scale, project_lags
from detectors.adaptive.significance import Trial, test_feature
from detectors.adaptive.state import (
    CURRENT,
    GROUP,
    KEPT,
    MERGE,
    NORMAL,
    USUAL,
    AdaptiveState,
    Record,
    Records,
    record_type,
)
from detectors.adaptive.tails import Channel, screen
from detectors.adaptive.variance import CURVE_LEVELS, long_run_variance, variance_curve
from detectors.compiled import Floats, Ints, Single, Singles, entry, expanded, inline, kernel
from detectors.history import LARGEST_VALUE, REGIME, SEEN, History, record

# Each level, side and test spends the false-alarm rate again, and an alarm is usually followed by its end.
_MULTIPLICITY = 1.5
# Long windows are tested so seldom that they would otherwise need almost no evidence.
_LEAST_THRESHOLD = 6.0
# The log-likelihood ratio at which the witness says that a channel has returned.
RETURN_EVIDENCE = 14.0
# `alpha` is spent as 1 / (n log² n), counting from this row.
_SPENDING_START = 64
# Steps are clipped at this before they are multiplied together.
_PRODUCT_CLIP = 2.0

RULE = record_type(
    ("log_arl", "f8"),  # or −log alpha, if that is spent over all time
    ("spends", "?"),
    ("min_change", "f8"),
    ("curves", "?"),
)


class Plan(NamedTuple):
    """What all keys of a bank share. From `findings` on it is working space."""

    rule: Records  # [1]
    design: Records  # [group]
    projections: Singles  # [projection, lag]
    penalties: Floats  # [channel]: −log of its share of the false alarms; infinite for an input
    findings: Records  # [channel]: the strongest at the last row
    scratch: Records  # [1]
    signals: Singles  # [field, signal]
    row: Singles  # [field]: the latest values, standardised
    steps: Singles  # [field]: the latest steps, clipped
    features: Singles  # [(a field's, the pool's), group, feature]
    numbers: Floats


@entry
def log_run_length(rule: Record, rows: int) -> float:
    """−log of the false alarms that are allowed at this row."""
    if not rule.spends:
        return float(rule.log_arl)
    n = rows + _SPENDING_START
    return float(rule.log_arl + math.log(n * math.log(n) ** 2 / math.log(_SPENDING_START)))


@inline
def _level_threshold(log_arl: float, level: int) -> float:
    return max(log_arl + _MULTIPLICITY - level * math.log(MERGE), _LEAST_THRESHOLD)


@expanded
def _channel(state: AdaptiveState, key: int, copy: int, at: int) -> Channel:
    models = state.models[key, copy, at], state.moments[key, copy, at], state.spreads[key, copy, at]
    return Channel(state.channels[key, at], models[0], models[1], models[2], state.windows[key, at])


@entry
def is_back(channel: Record) -> bool:
    return bool(channel.cusum >= RETURN_EVIDENCE and channel.calm_rows >= channel.least_calm_rows)


@inline
def _follow_witness(channel: Record, features: Singles) -> None:
    """Page's CUSUM from the changed mean back to the usual one. No single row can decide it."""
    step = channel.gain * (features[channel.witness // GROUP, channel.witness % GROUP] - channel.midpoint)
    if not np.isnan(step):
        step = min(max(step, -RETURN_EVIDENCE / 2), RETURN_EVIDENCE / 6)
        channel.cusum = min(max(channel.cusum + step, 0), 1.5 * RETURN_EVIDENCE)
    channel.calm_rows = min(channel.calm_rows + 1, 2**30) if channel.cusum > 0 else 0


@kernel
def _observe(
    channel: Channel,
    designs: Records,
    pooled: Any,
    features: Singles,
    log_arl: float,
    penalty: float,
    rule: Record,
    scratch: Record,
    curve: Floats,
    finding: Record,
) -> bool:
    """Adds a row's features to the channel, and tests it. Returns whether it needs a decision."""
    state = channel.state
    state.clock += 1
    if state.status != NORMAL:
        _follow_witness(state, features)
    for group in range(len(designs)):
        moments, spreads, windows = channel.moments[group], channel.spreads[group], channel.windows[group]
        levels = push(moments, spreads, windows, state.clock, features[group])
        if state.clock <= state.tested_from:
            continue
        penalties = designs[group].penalty[pooled]
        # The shortest tails are tested at every other row, and the rest each time that a quarter of a window is added.
        for level in range(0 if state.clock % 2 else min(levels + 1, len(spreads))):
            threshold, most = _level_threshold(log_arl, level) + penalty, min(state.clock >> 2 * level, KEPT)
            if screen(moments, spreads, windows, state.clock, level, threshold, penalties, scratch):
                trial = Trial(group, level, most, threshold, pooled, rule.min_change, rule.curves)
                for j in range(GROUP):
                    if scratch.passed[j] and moments.age[j] > KEPT:
                        test_feature(channel, designs[group], trial, j, curve, finding)
    return bool(state.status != NORMAL and (is_back(state) or state.clock >= state.review_at))


@inline
def _forget_pool(state: AdaptiveState, key: int) -> None:
    """The pool's mean moves when a field joins it."""
    for pool in range(state.fields.shape[1], state.channels.shape[1]):
        state.channels[key, pool].clock, state.channels[key, pool].tested_from = 0, state.training.shape[2]
        for copy in range(2):
            for group in range(state.moments.shape[3]):
                state.moments[key, copy, pool, group].age[:] = 0
                for level in range(state.spreads.shape[4]):
                    state.spreads[key, copy, pool, group, level].windows = 0


@inline
def _own_signals(state: AdaptiveState, plan: Plan, key: int, at: int, value: float) -> bool:
    field, signals, lags = state.fields[key, at], plan.signals[at], state.lags[key, at]
    for signal in range(LAGS):
        signals[signal] = np.nan
    abrupt = follow_value(field, value, signals)
    field.values += 1
    lags[field.values & (len(lags) - 1)] = field.latest[0]
    project_lags(lags, field.values, plan.projections, signals)
    return abrupt


@kernel
def _train(state: AdaptiveState, plan: Plan, key: int, at: int) -> None:
    """Learns a field's scale from its first values, and then learns from all of them but the last."""
    field, values, channel = state.fields[key, at], state.training[key, at], _channel(state, key, CURRENT, at)
    learn_scale(field, values, plan.numbers)
    field.values, channel.state.tested_from, features = 0, len(values), plan.features[0, 0]
    for row in range(len(values) - 1):
        _own_signals(state, plan, key, at, values[row])
        plan.signals[at, STEP] = plan.signals[at, STEP] if row else np.nan
        channel.state.clock += 1
        for group in range(len(plan.design)):
            embed(plan.design[group], plan.signals[at], features)
            push(channel.moments[group], channel.spreads[group], channel.windows[group], channel.state.clock, features)
        follow_run(channel.state, channel.model, plan.signals[at, VALUE], np.inf, plan.findings[at])
        follow_leap(field, channel.state, channel.model, np.inf, plan.findings[at])
        follow_repeats(field, channel.state, channel.model, np.inf, plan.findings[at])
    values[:] = 0
    _forget_pool(state, key)


@inline
def _read_row(
    state: AdaptiveState, plan: Plan, key: int, row: Floats, time: float, clock_time: float, log_arl: float
) -> bool:
    """Sets the signals that each field gives alone; VALUE is NaN where there are none. Returns whether to stop."""
    own, training, is_curve = state.keys[key], state.training.shape[2], plan.rule[0].curves
    stop, regular, any_present = False, True, False
    for at in range(len(row)):
        any_present |= not np.isnan(row[at])
    for at in range(len(row)):
        field, channel = state.fields[key, at], state.channels[key, at]
        signals, finding = plan.signals[at], plan.findings[at]
        value, finding.margin, signals[VALUE] = row[at], -np.inf, np.nan
        if not np.isnan(value):
            stop |= field.absence_alarm > 0
            rows = field.gap + 1
            end_gap(field)
            if not is_curve:
                value = read(field, min(max(value, -LARGEST_VALUE), LARGEST_VALUE), time, rows)
                stop |= field.present >= training and is_misread(field)
        elif field.present and any_present and not is_curve:
            follow_gap(field, log_arl + plan.penalties[at], finding)
        if not np.isnan(value) and field.values < training:
            state.training[key, at, field.values] = value
            field.values += 1
            if field.values < training:
                value = np.nan
            else:
                _train(state, plan, key, at)
        if np.isnan(value):
            regular &= field.values < training
        else:
            frozen = channel.status != NORMAL and own.rows < channel.frozen_until
            regular &= not _own_signals(state, plan, key, at, value) and not frozen
            if not is_curve and follow_modes(field, frozen, signals):
                for copy in range(2):
                    state.moments[key, copy, at, 0].age[MODE_FEATURE] = 0
            if not is_curve and abs(clock_time) < 1e15:
                schedule, slot = state.schedules[key, at], int(clock_time // SLOT_SECONDS)
                channel.scheduled_rows = follow_schedule(schedule, state.profiles[key, at], slot, frozen, signals)
        plan.row[at] = field.latest[0]
    if regular and own.rows > training and state.slopes.shape[2] > 1:
        add_products(state.products[key], plan.row)
        own.fitted_rows += 1
        stop |= own.fitted_rows >= max(own.refit_at, FIRST_REFIT)
    return stop


@inline
def _watch_row(state: AdaptiveState, plan: Plan, key: int, log_arl: float, levels_only: bool) -> bool:
    """Embeds each field's signals, and the pool's. Returns whether to stop."""
    fields, groups, rule = state.fields.shape[1], len(plan.design), plan.rule[0]
    features, pool, curve = plan.features[0], plan.features[1], plan.numbers[:CURVE_LEVELS]
    stop, whole, members, partners, total, scratch = False, True, 0, 0, 0.0, plan.scratch[0]
    for at in range(fields):
        moves = state.fields[key, at].scale and not np.isnan(plan.signals[at, VALUE])
        plan.steps[at] = min(max(plan.signals[at, STEP], -_PRODUCT_CLIP), _PRODUCT_CLIP) if moves else np.nan
        if moves:
            total, partners = total + plan.steps[at], partners + 1
    for group in range(groups):
        for j in range(GROUP):
            pool[group, j] = 0
    for at in range(fields):
        field, signals, finding = state.fields[key, at], plan.signals[at], plan.findings[at]
        penalty = plan.penalties[at]
        channel, value = _channel(state, key, CURRENT, at), signals[VALUE]
        if penalty == np.inf or field.values < state.training.shape[2]:
            continue
        if partners > 1:
            signals[COUPLING] = plan.steps[at] * (total - plan.steps[at]) / math.sqrt(partners - 1)
            signals[PAIR] = plan.steps[at] * plan.steps[at - 1]
        # A regression does the products' work better. While another field has changed, they would only tell of that.
        is_bystander = channel.state.status == NORMAL and state.keys[key].incident > 0
        channel.state.ignores_products = is_bystander or field.residual_scale > 0 or rule.curves
        if field.residual_scale:
            signals[RELATION] = residual(field, at, state.slopes[key, at], plan.row)
        members += 1
        # A new model has no mean to stand in for a missing value.
        whole &= channel.state.clock > KEPT or not np.isnan(value)
        for group in range(groups):
            own, average = features[group], channel.moments[group].average
            embed(plan.design[group], signals, own)
            if levels_only or np.isnan(value):
                for j in range(GROUP):
                    if np.isnan(value) or group or j not in (LEVEL_FEATURE, LINEAR_FEATURE):
                        own[j] = np.nan
            # In a short gap the pool takes the last features, which follow a change that the mean has yet to.
            last = channel.windows[group, 0].means[(channel.state.clock - 1) % KEPT]
            held = 0 < field.gap <= KEPT <= channel.state.clock
            for j in range(len(own)):
                pool[group, j] += (Single(last[j]) if held else Single(average[j])) if np.isnan(own[j]) else own[j]
        if not np.isnan(value):
            stop |= _observe(
                channel, plan.design, np.int64(0), features, log_arl, penalty, rule, scratch, curve, finding
            )
            follow_run(channel.state, channel.model, value, log_arl + penalty, finding)
            follow_leap(field, channel.state, channel.model, log_arl + penalty, finding)
            follow_repeats(field, channel.state, channel.model, log_arl + penalty, finding)
        stop |= finding.margin > 0
    for at in range(fields, len(plan.findings)):
        finding, channel = plan.findings[at], _channel(state, key, CURRENT, at)
        finding.margin, channel.state.ignores_products = -np.inf, rule.curves or state.keys[key].incident > 0
        if members and whole:
            for group in range(groups):
                for j in range(GROUP):
                    hidden = levels_only and j not in (LEVEL_FEATURE, LINEAR_FEATURE)
                    pool[group, j] = np.nan if hidden else np.rint(pool[group, j] / Single(members))
            stop |= _observe(
                channel, plan.design, np.int64(1), pool, log_arl, plan.penalties[at], rule, scratch, curve, finding
            )
            stop |= finding.margin > 0
    return stop


@entry
def advance(
    history: History,
    state: AdaptiveState,
    plan: Plan,
    projection: curves.Projection,
    keys: Ints,
    rows: Floats,
    stamps: Floats,
    clock_times: Floats,
    start: int,
    live: bool,
) -> int:
    """Returns the position of the row that needs a decision, or the end. Rows not `live` are in the history."""
    for position in range(start, len(rows)):
        key, row, levels_only, stop = keys[position], rows[position], False, False
        own = state.keys[key]
        if live:
            record(history, key, row, stamps[position])
        if plan.rule[0].curves:
            if not own.has_baseline:
                if history.marks[key, SEEN] - history.marks[key, REGIME] >= state.training.shape[2]:
                    return position
                continue
            curves.project(row, state.baseline[key], state.usual_noise[key], projection)
            row = projection.fields[curves.VALUE]
            levels_only = own.ragged or curves.is_unusual(projection.fields[curves.NOISE], state.usual_noise[key])
            stop = own.rows >= own.refit_at
        own.rows += 1
        log_arl = log_run_length(plan.rule[0], own.rows)
        stop |= _read_row(state, plan, key, row, stamps[position], clock_times[position], log_arl)
        stop |= _watch_row(state, plan, key, log_arl, levels_only)
        if stop and live:
            return position
    return len(rows)


@entry
def assess(
    state: AdaptiveState, plan: Plan, key: int, copy: int, channels: Ints, rows: int, log_arl: float, out: Records
) -> None:
    """Tests every feature of these channels within their last `rows`, against one of their models."""
    for place in range(len(channels)):
        at, finding = channels[place], out[place]
        channel, pooled = _channel(state, key, copy, at), int(at == state.fields.shape[1])
        finding.margin, finding.evidence, clock = -np.inf, 0, channel.state.clock
        for group in range(len(plan.design)):
            design = plan.design[group]
            for level in range(state.spreads.shape[4]):
                most = min(clock >> 2 * level, KEPT, (rows - clock % (1 << 2 * level)) >> 2 * level)
                threshold = _level_threshold(log_arl, level) + plan.penalties[at]
                trial = Trial(group, level, most, threshold, pooled, plan.rule[0].min_change, plan.rule[0].curves)
                for j in range(GROUP if most > 0 else 0):
                    # A signal made from several rows reaches back to before the rows that are asked about.
                    reaches_back = copy == USUAL and design.signal[j] != VALUE and rows < 16 * design.span[j]
                    if channel.moments[group].age[j] > KEPT and design.penalty[pooled, j] < np.inf and not reaches_back:
                        test_feature(channel, design, trial, j, plan.numbers[:CURVE_LEVELS], finding)


@entry
def long_run_variances(moments: Records, spreads: Records, curve: Floats, out: NDArray[np.float64]) -> None:
    """Fills `out`, [group, feature], for one model of one channel."""
    for group in range(len(moments)):
        for j in range(GROUP):
            variance_curve(moments[group], spreads[group], j, 0.0, 0.0, 0.0, curve)
            out[group, j] = long_run_variance(curve, moments[group].age[j] / 8)
