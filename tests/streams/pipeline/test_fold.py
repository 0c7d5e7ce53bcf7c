from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streams.config import StreamConfig
from streams.pipeline.fold import folding
from streams.pipeline.pipeline import Pipeline
from streams.records.record import BadRecordError
from tests.support import noise, records, replay, shiftwatch, write_csv

HOUR = timedelta(hours=1)
MADRID = ZoneInfo("Europe/Madrid")


def stream(period="1d", **settings):
    return StreamConfig(topic="load", period=period, **settings)


def fold_all(readings, **settings):
    """The start and values of each curve, with a save and restore at every reading."""
    open_fold, saved, curves = folding(stream(**settings)), None, []
    for moment, value in readings:
        fold = open_fold(saved)
        if curve := fold.add(moment.timestamp(), value):
            curves.append((datetime.fromtimestamp(curve[0], UTC), [None if np.isnan(it) else it for it in curve[1]]))
        saved = fold.dump()
    return curves


def hours(first, count):
    return [first + hour * HOUR for hour in range(count)]


def daily_load(days=400):
    """Follows the clock in Madrid, and from day 300 is higher each evening."""
    moments = hours(datetime(2024, 1, 1, 9, tzinfo=UTC), 24 * days)
    local = np.array([moment.astimezone(MADRID).hour for moment in moments])
    load = 10 * np.sin(local / 4) + noise(len(moments), 1)[:, 0]
    load[24 * 300 :] += 4 * np.isin(local[24 * 300 :], (18, 19, 20, 21))
    return [moment.isoformat() for moment in moments], load


@pytest.mark.parametrize("first", [datetime(2024, 3, 28, tzinfo=UTC), datetime(2024, 10, 24, tzinfo=UTC)])
def test_days_follow_the_wall_clock_through_daylight_saving(first):
    readings = [(moment, moment.astimezone(MADRID).hour) for moment in hours(first, 24 * 7)]
    curves = fold_all(readings, time_zone="Europe/Madrid")
    assert [start.astimezone(MADRID).hour for start, _ in curves] == [0] * 6
    assert all(value in (None, slot / 4) for _, values in curves for slot, value in enumerate(values))
    assert [96 - values.count(None) for _, values in curves[1:]] == [24, 24, 23 if first.month == 3 else 24, 24, 24]


def test_a_date_keeps_its_place_in_a_leap_year():
    days = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(day) for day in range(800)]
    (_, common), (start, leap) = fold_all([(day, 100 * day.month + day.day) for day in days], period="1y")
    assert start == datetime(2024, 1, 1, tzinfo=UTC)
    assert [(old, new) for old, new in zip(common, leap, strict=True) if old != new] == [(228, 228.5)]


def test_a_week_begins_on_monday_and_a_partial_one_has_gaps():
    ((start, values),) = fold_all([(moment, 1) for moment in hours(datetime(2025, 1, 4, tzinfo=UTC), 100)], period="1w")
    assert start == datetime(2024, 12, 30, tzinfo=UTC)
    assert values == [None] * 120 + [1] * 48


def test_a_late_reading_counts_until_its_day_is_judged_and_is_then_refused():
    moments = hours(datetime(2025, 1, 1, tzinfo=UTC), 30)
    late, others = (moments[5], 7), [(moment, 1) for moment in moments if moment != moments[5]]
    ((_, values),) = fold_all([*others[:25], late, *others[25:]])
    assert values[20] == 7
    with pytest.raises(BadRecordError, match="too late"):
        fold_all([*others, late])


def test_one_reading_from_a_wrong_clock_closes_nothing():
    readings = [(moment, 1) for moment in hours(datetime(2025, 1, 1, tzinfo=UTC), 100)]
    assert fold_all([*readings[:9], (datetime(2099, 1, 1, tzinfo=UTC), 5), *readings[9:]]) == fold_all(readings)


def test_the_unfinished_curve_is_saved_with_the_key():
    times, load = daily_load()
    batch = records([{"time": time, "kW": value} for time, value in zip(times, load.tolist(), strict=True)])
    settings, cut = stream(time_zone="Europe/Madrid"), 24 * 301 + 5
    first = Pipeline(settings)
    assert first.process(batch[:cut]).alarms == []
    saved = first.roster.take_changed()
    second = Pipeline(settings, load=saved.get)
    second.roster.enrol(saved.items())
    assert second.process(batch[cut:]).alarms == Pipeline(settings).process(batch).alarms != []


def test_replay_finds_the_change_and_not_the_cycle(tmp_path):
    times, load = daily_load()
    file = write_csv(tmp_path / "load.csv", time=times, kW=load)
    (alarm,) = replay(file, "--period", "1d", "--time-zone", "Europe/Madrid", "--arl", 10_000)
    assert alarm["onset"]["time"] == "2024-10-26T22:00:00Z"
    assert alarm["summary"].endswith("from 18:00 to 21:00")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--period", "1d"], "period folds one series, and this record has 2"),
        (["--period", "1d", "--fields", "a"], "needs each reading's time"),
        (["--period", "2d"], "'1d', '1w' or '1y'"),
        (["--period", "1d", "--time-zone", "Mars/Olympus"], "not a zone's name"),
    ],
)
def test_replay_says_what_stops_folding(tmp_path, options, message):
    done = shiftwatch("replay", write_csv(tmp_path / "x.csv", a=[1.5, 2], b=[3.5, 1]), *options, check=False)
    assert done.returncode == 2
    assert message in done.stderr
