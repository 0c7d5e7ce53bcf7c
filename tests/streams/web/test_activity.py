import pytest

from streams.web.dashboard.activity import Activity


def test_the_rate_is_steady_between_batches_and_falls_to_nothing():
    activity = Activity(0)
    for batch in range(1, 30):
        activity.add(1.6 * batch, 240 * batch)
        assert activity.rate(1.6 * batch + 0.05 * batch) == pytest.approx(150)
    assert activity.rate(60) == 0
