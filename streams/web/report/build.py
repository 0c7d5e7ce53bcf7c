"""Builds the report. What does not fit in the page is left out, least important first, and the page says so."""

from collections.abc import Sequence
from html import escape
from itertools import chain, islice, zip_longest
from typing import Any

import msgspec

from streams.alarms.alarm import Alarm
from streams.alarms.notice import Point
from streams.web.page import offline_page
from streams.web.report.backtest import KeyResult, Source
from streams.web.report.parcel import CAPACITY, Parcel
from streams.web.report.pictures import key_pictures
from streams.web.report.score import totals
from streams.web.report.trace import Tracer
from streams.web.series import MOST_LINES

# The lists of keys and of alarms may fill the parcel to these shares. Pictures have the rest.
_KEYS_UP_TO, _ALARMS_UP_TO = 0.1, 0.35
_FEWEST_POINTS, _MOST_POINTS = 32, 1200
# Rather than have fewer points than this, a key's chart has fewer fields.
_FAIR_POINTS, _FEWEST_LINES = 100, 2
_MOST_CLOSE_UPS_A_KEY = 500
_BYTES_A_VALUE = 2.2
# Close-ups may take this share of the room for pictures. A usual one has so many rows, each of so many values.
_CLOSE_UPS_UP_TO, _ROWS_A_CLOSE_UP, _VALUES_A_ROW = 0.7, 130, 5
_MOST_CAVEATS, _LONGEST_CAVEAT = 20, 600
_LONGEST_TITLE, _PLAIN_ALARMS, _LONGEST_PLAIN_CELL = 200, 50, 150


def build_report(
    files: Sequence[str], results: Sequence[KeyResult], labels: str | None, noun: str, caveats: Sequence[str]
) -> str:
    """`labels` is the name of the column that the results were scored against, and `noun` what a row is called.

    `caveats` say what of the files was not judged.
    """
    more = [f"and {len(caveats) - _MOST_CAVEATS:,} more such messages"] * (len(caveats) > _MOST_CAVEATS)
    caveats = [*(_shortened(text, _LONGEST_CAVEAT) for text in caveats[:_MOST_CAVEATS]), *more]
    title = (", ".join(files) if len(files) <= 3 else f"{files[0]} and {len(files) - 1} more")[:_LONGEST_TITLE]
    parcel, ranked = Parcel(), sorted(results, key=_notability, reverse=True)
    parcel.add("about", _about(title, results, labels) | {"noun": noun, "caveats": caveats})
    listed = [result for number, result in enumerate(ranked) if parcel.add("key", _key(number, result), _KEYS_UP_TO)]
    numbers = {id(result): number for number, result in enumerate(ranked)}

    # Each key's first alarm, then each one's second, so that a noisy key cannot crowd out the others.
    shown: dict[int, list[Alarm]] = {id(result): [] for result in listed}
    turns = zip_longest(*([(result, alarm) for alarm in result.alarms] for result in listed if result.alarms))
    for result, alarm in filter(None, chain.from_iterable(turns)):
        brief = msgspec.structs.replace(alarm, excerpt=None)
        if parcel.add("alarm", {"key": numbers[id(result)], "alarm": brief}, _ALARMS_UP_TO):
            shown[id(result)].append(alarm)

    close_ups = {place: alarms[:_MOST_CLOSE_UPS_A_KEY] for place, alarms in shown.items()}
    room = (1 - parcel.filled) * CAPACITY / _BYTES_A_VALUE
    wanted = sum(map(len, close_ups.values())) * _ROWS_A_CLOSE_UP * _VALUES_A_ROW
    closeness = min(1, _CLOSE_UPS_UP_TO * room / max(1, wanted))
    room -= closeness * wanted
    lines = MOST_LINES if _points(listed, MOST_LINES, room) >= _FAIR_POINTS else _FEWEST_LINES
    points = _points(listed, lines, room)
    tracers = {source: Tracer(source.stream) for source in {result.source for result in listed}}
    for result in listed:
        alarms = close_ups[id(result)]
        pictures = key_pictures(result, alarms, tracers[result.source], points, lines, closeness)
        if not parcel.add("overview", {"key": numbers[id(result)], "series": next(pictures)}):
            break
        for alarm, series in zip(alarms, pictures, strict=True):
            if not parcel.add("closeUp", {"id": alarm.id, "series": series}):
                break
    return offline_page("report.js", f"Backtest of {title}", parcel.close(), _plain(title, results, caveats))


def _notability(result: KeyResult) -> tuple[int, int]:
    return len(result.alarms), result.score.delays.count(None) if result.score else 0


def _about(title: str, results: Sequence[KeyResult], labels: str | None) -> dict[str, Any]:
    sources = dict.fromkeys(result.source for result in results)
    return {
        "title": title,
        "rows": sum(result.rows for result in results),
        "keys": len(results),
        "alarms": sum(len(result.alarms) for result in results),
        "changed": sum(bool(result.alarms) for result in results),
        "unjudged": sum(result.is_too_short for result in results),
        "streams": list(map(_stream, sources)),
        "labels": labels,
        "score": totals([result.score for result in results if result.score]) if labels else None,
    }


def _stream(source: Source) -> dict[str, Any]:
    return {"name": source.stream.name, "detector": source.detector.name, "settings": source.detector.settings}


def _key(number: int, result: KeyResult) -> dict[str, Any]:
    return {
        "number": number,
        "key": result.name,
        "stream": result.source.stream.name,
        "rows": result.rows,
        "alarms": len(result.alarms),
        "short": result.is_too_short,
        "score": result.score,
    }


def _points(results: Sequence[KeyResult], lines: int, room: float) -> int:
    """As many points for each key's picture as will let all of them fit in so many values."""
    # A line has a mean, a low and a high; a point also has its row, time, statistic and threshold.
    per_point = sum(4 + 3 * min(result.source.recording.width(result.key), lines) for result in results)
    return int(min(max(room / max(1, per_point), _FEWEST_POINTS), _MOST_POINTS))


def _shortened(text: str, most: int) -> str:
    """Keeps both ends, since keys often differ only at theirs."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}"


def _plain(title: str, results: Sequence[KeyResult], caveats: Sequence[str]) -> str:
    alarms = list(chain.from_iterable(result.alarms for result in results))
    rows = (
        (_time(alarm.detected), alarm.key, str(alarm.detected.index), alarm.summary)
        for alarm in islice(alarms, _PLAIN_ALARMS)
    )
    table = "".join(
        "<tr>" + "".join(f"<td>{escape(_shortened(cell, _LONGEST_PLAIN_CELL))}</td>" for cell in row) + "</tr>"
        for row in rows
    )
    head = "<tr><th>Time</th><th>Key</th><th>Row</th><th>What changed</th></tr>"
    note = f"Alarms: {len(alarms):,}. Open this file in a browser for the whole list and the pictures."
    notes = "".join(f"<p>{escape(text)}</p>" for text in (note, *caveats))
    return f"<main><h1>{escape(title)}</h1>{notes}<table>{head}{table}</table></main>"


def _time(point: Point) -> str:
    return point.time or "" if point.seconds is None else f"{point.seconds:.2f} s"
