"""Hours of checkpoints, for a partition whose keys all keep changing."""

from types import SimpleNamespace

import pytest
from faust.types import TP

from streams.config import KafkaConfig, StateConfig
from streams.worker.limits import Limits
from streams.worker.pacing import quotas
from streams.worker.partition import Budget

KEY_BYTES, RECORD_BYTES, CHECKPOINT_SECONDS = 20_000, 175, 30
A_WEEK = {"retention.ms": str(7 * 86_400_000), "retention.bytes": "-1", "cleanup.policy": "delete"}


def partition_of(keys, awaited=False):
    roster = SimpleNamespace(unsaved=range(keys), cached=keys, cache_bytes=keys * KEY_BYTES)
    return SimpleNamespace(
        tp=TP("pumps", 0), pipeline=SimpleNamespace(roster=roster), budget=Budget(), commits_awaited=awaited
    )


def rotation_seconds(keys=100_000, seconds_between_records=10, settings=A_WEEK, awaited=False, **state):
    partition, limits = partition_of(keys, awaited), Limits(KafkaConfig(brokers="h:1"), {"pumps": settings})
    saved = []
    for _ in range(200):
        partition.budget.read += keys * CHECKPOINT_SECONDS / seconds_between_records * RECORD_BYTES
        (quota,) = quotas([partition], CHECKPOINT_SECONDS, StateConfig(**state), limits)
        saved.append(min(keys, quota))
        partition.budget.written += saved[-1] * KEY_BYTES
    return keys * CHECKPOINT_SECONDS * 100 / sum(saved[100:])


@pytest.mark.parametrize("keys", [3000, 100_000])
@pytest.mark.parametrize("seconds_between_records", [5, 10, 60, 150])
def test_a_large_fleets_changelog_is_just_under_its_source(keys, seconds_between_records):
    share = KEY_BYTES / rotation_seconds(keys, seconds_between_records) / (RECORD_BYTES / seconds_between_records)
    assert 0.85 < share < 1


@pytest.mark.parametrize(
    ("case", "seconds"),
    [
        ({"keys": 2000}, CHECKPOINT_SECONDS),
        ({"rotation_seconds": 120}, 120),
        ({"seconds_between_records": 0.1}, 480),
        ({"seconds_between_records": 3600}, 6 * 3600),
        ({"seconds_between_records": float("inf")}, 480),
        ({"awaited": True}, 480),
        ({"settings": {}}, 480),
        ({"settings": A_WEEK | {"cleanup.policy": "compact,delete"}}, 480),
        ({"settings": A_WEEK | {"retention.bytes": str(2**30)}}, 480),
        ({"settings": A_WEEK | {"retention.ms": "3600000"}}, 900),
        ({"settings": A_WEEK | {"retention.ms": "600000"}}, 150),
    ],
    ids=str,
)
def test_what_else_sets_the_pace(case, seconds):
    assert rotation_seconds(**case) == pytest.approx(seconds, rel=0.01)


def test_partitions_share_a_checkpoint_by_their_keys():
    partitions, limits = [partition_of(20), partition_of(60)], Limits(KafkaConfig(brokers="h:1"))
    assert quotas(partitions, 30, StateConfig(keys_per_checkpoint=40), limits) == [10, 30]
    assert quotas(partitions, 30, StateConfig(keys_per_checkpoint=4, rotation_seconds=120), limits) == [5, 15]
