"""Tests against a field's own records: its longest run, its longest gap and its largest leap."""

import math

import numpy as np

from detectors.adaptive.learning import MEMORY
from detectors.adaptive.state import ABSENCE, LEAP, LEAP_ROWS, REPEATS, RUN, Record
from detectors.compiled import entry, inline, kernel

# Each of these tests has about e⁻⁴, or 2%, of a field's false alarms.
_PENALTY = 4.0
# Noise alone makes runs above and below the centre that add up to less than this.
_SHORTEST_CYCLE = 24
# A field may miss this many rows whatever its past.
_LEAST_GAP = 8
# The least tail index assumed of leaps: one that is r times the record is at least r⁴ times less likely.
HEAVIEST_TAIL = 4.0
# Normal noise seldom leaps by more than this many of its mean steps.
_LIGHT_TAIL = 4.5
# Evidence that each further row adds where a field is rarely off its usual value, and so may stay off for long.
PER_RARE_ROW = 1.2
# A value may repeat this often whatever its past.
_LEAST_REPEATS = 3


@kernel
def record_evidence(ratio: float, earlier: float) -> float:
    """−log P(a draw exceeds `ratio` times the largest of `earlier` others), for an exponential law of any rate."""
    return math.lgamma(earlier + ratio + 1) - math.lgamma(ratio + 1) - math.lgamma(earlier + 1)


@inline
def note(finding: Record, evidence: float, threshold: float, test: int, feature: int, length: float, by: float) -> None:
    """Keeps the strongest finding."""
    if evidence - threshold > finding.margin:
        finding.margin, finding.evidence, finding.test = evidence - threshold, evidence, test
        finding.feature, finding.length, finding.deviation = feature, length, by


@kernel
def _test_record(
    rows: float, longest: float, earlier_rows: float, threshold: float, test: int, by: float, finding: Record
) -> None:
    """The earlier rows are counted as if all their runs had been the longest, which allows for heavy tails."""
    evidence = record_evidence(rows / longest, max(earlier_rows, 0.0) / longest)
    note(finding, evidence, max(threshold - math.log(longest), _PENALTY) + _PENALTY, test, 0, rows, by)


@entry
def cycle_rows(model: Record) -> float:
    """The length of the run that a typical row is in, below the centre plus above it; 0 if noise could explain it."""
    rows = model.run_squares[0] / max(model.run_rows[0], 1) + model.run_squares[1] / max(model.run_rows[1], 1)
    return float(rows) if rows > _SHORTEST_CYCLE and min(model.run_rows[0], model.run_rows[1]) > 0 else 0.0


@inline
def follow_run(channel: Record, model: Record, value: float, threshold: float, finding: Record) -> None:
    """A run is rows on one side of the model's centre. It takes two rows on the other side to end it."""
    channel.against = channel.against + 1 if (value > model.centre) != channel.side else 0
    if channel.against == 2:
        channel.run -= 1
        model.longest_run[channel.side] = max(model.longest_run[channel.side], channel.run)
        model.run_rows[channel.side] += channel.run
        model.run_squares[channel.side] += float(channel.run) ** 2
        channel.side, channel.run, channel.against = 1 - channel.side, 1, 0
    channel.run = min(channel.run + 1, MEMORY)
    model.rows = min(model.rows + 1, MEMORY)
    model.centre += (value - model.centre) / model.rows
    longest = model.longest_run[channel.side]
    if channel.run > 2 * longest > 0 and channel.clock > channel.tested_from:
        _test_record(
            float(channel.run),
            np.float64(longest),
            np.float64(model.run_rows[channel.side]),
            threshold,
            RUN,
            2.0 * channel.side - 1,
            finding,
        )


@inline
def follow_leap(field: Record, channel: Record, model: Record, threshold: float, finding: Record) -> None:
    """A leap is the gap between the last four values and the four before. It shows a step in noise that wanders."""
    z = field.latest
    rise = min(min(z[0], z[1]), min(z[2], z[3])) - max(max(z[4], z[5]), max(z[6], z[7]))
    fall = min(min(z[4], z[5]), min(z[6], z[7])) - max(max(z[0], z[1]), max(z[2], z[3]))
    leap = max(rise, fall)
    model.mean_step += (abs(z[4] - z[5]) - model.mean_step) / model.rows
    if leap > model.largest_leap:
        if model.largest_leap and channel.clock > channel.tested_from:
            record, log_rows = max(model.largest_leap, 3 * model.mean_step, field.step_scale), math.log(model.rows)
            # The lighter the tail, the nearer the record is to an ordinary step.
            tail = 0.2 * (log_rows / math.log(record / (model.mean_step + 1e-30))) ** 2
            of_size = min(max(tail, HEAVIEST_TAIL), log_rows) * math.log(leap / record)
            model.leap_at, model.leap_evidence, evidence = channel.clock, max(of_size, 0.0), log_rows + of_size
            model.leap_evidence *= record < _LIGHT_TAIL * model.mean_step
            note(finding, evidence, threshold + _PENALTY, LEAP, 0, LEAP_ROWS, rise - fall)
        if finding.margin <= 0:
            model.largest_leap = leap


@inline
def follow_repeats(field: Record, channel: Record, model: Record, threshold: float, finding: Record) -> None:
    """A sensor that is stuck repeats one value, and a constant that has changed stays away from its only one."""
    model.first = field.latest[0] if model.rows == 1 else model.first
    channel.away = min(channel.away + 1, MEMORY) if field.latest[0] != model.first else 0
    was_constant = model.most_repeats + channel.away >= model.rows and model.most_repeats > channel.away > 1
    if was_constant and channel.clock > channel.tested_from:
        evidence = math.log(model.most_repeats) + PER_RARE_ROW * (channel.away - 1)
        note(finding, evidence, threshold + _PENALTY, RUN, 0, channel.away, field.latest[0] - model.first)
    if field.latest[0] != field.latest[1]:
        model.most_repeats, channel.repeats = max(model.most_repeats, channel.repeats), 0
    channel.repeats = min(channel.repeats + 1, MEMORY)
    most = max(model.most_repeats, _LEAST_REPEATS)
    if channel.repeats > 2 * most and model.most_repeats and channel.clock > channel.tested_from:
        _test_record(
            float(channel.repeats), float(most), model.rows - channel.repeats, threshold, REPEATS, 0.0, finding
        )


@inline
def follow_gap(field: Record, threshold: float, finding: Record) -> None:
    """Counts a row that this field has missed, and that others have not."""
    field.gap = min(field.gap + 1, MEMORY)
    longest = max(field.longest_gap, _LEAST_GAP)
    if field.gap > 2 * longest and field.present > field.missed and not field.absence_alarm:
        _test_record(float(field.gap), float(longest), float(field.present), threshold, ABSENCE, 0.0, finding)


@inline
def end_gap(field: Record) -> None:
    """A gap that raised an alarm is no habit."""
    if not field.absence_alarm:
        field.missed += field.gap
        field.longest_gap = max(field.longest_gap, field.gap)
    field.present += 1
    field.gap = 0
