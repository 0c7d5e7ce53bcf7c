"""What `replay` found, laid out for a terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from streams.alarms.alarm import Alarm
from streams.alarms.notice import Point
from streams.cli.output import described
from streams.cli.terminal import printable
from streams.names import counted
from streams.records.axes import DAY_OF_YEAR
from streams.web.report.score import Totals, is_too_short

# A longer cell pushes its own line out, and leaves the others alone.
_WIDEST_CELL = 40


def alarm_table(alarms: Sequence[Alarm]) -> Iterator[str]:
    """A line for each alarm, never wrapped or cut, so that grep finds it whole."""
    times = [_time(alarm.onset) for alarm in alarms]
    if all(time.endswith(" 00:00:00") for time in times):
        times = [time.removesuffix(" 00:00:00") for time in times]
    if all(alarm.curve and alarm.curve.axis == DAY_OF_YEAR for alarm in alarms):
        times = [time.removesuffix("-01-01") for time in times]
    columns = [
        _column("key", [printable(alarm.key) for alarm in alarms]),
        *([_column("began", times)] if any(times) else []),
        _column("from row", [f"{alarm.onset.index:,}" for alarm in alarms], numbers=True),
        _column("alarm row", [f"{alarm.detected.index:,}" for alarm in alarms], numbers=True),
        ["what changed", *(printable(described(alarm)) for alarm in alarms)],
    ]
    yield from map("  ".join, zip(*columns, strict=True))


def verdict(alarms: int, keys: Sequence[tuple[int, int, bool]], noun: str) -> Iterator[str]:
    """For each key, `keys` has its rows, how many its detector learns from, and whether it alarmed."""
    read = f"{counted(sum(rows for rows, _, _ in keys), noun)} of {counted(len(keys), 'key')}"
    short = [training for rows, training, alarmed in keys if not alarmed and is_too_short(rows, training)]
    unjudged, training = len(short), max(short, default=0)
    if unjudged and unjudged == len(keys):
        yield f"too few rows to judge: {read}, and each key's first {training} are only learnt from"
        return
    yield f"{counted(alarms, 'alarm') if alarms else 'no alarms'} in {read}"
    if unjudged:
        yield f"{counted(unjudged, 'key')} had too few rows to judge: the first {training} are only learnt from"


def score_line(column: str, score: Totals, noun: str) -> str:
    line = f"against {column}: {score.found:,} found, {score.missed:,} missed, {score.false:,} false"
    if score.found:
        line += f"; median delay {score.median_delay:,.10g} {noun}s, longest {score.longest_delay:,}"
    return line


def _time(point: Point) -> str:
    if point.label:
        return printable(point.label)
    return f"{point.seconds:.2f} s" if point.seconds is not None else (point.time or "")[:19].replace("T", " ")


def _column(heading: str, cells: list[str], numbers: bool = False) -> list[str]:
    cells = [heading, *cells]
    width = min(_WIDEST_CELL, max(map(cell_len, cells)))
    return [cell.rjust(width) if numbers else cell + " " * (width - cell_len(cell)) for cell in cells]
