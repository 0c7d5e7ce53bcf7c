"""How many of a partition's keys each checkpoint saves.

A key's state is about a hundred times the size of one of its records, and whatever is not saved can be made again
from the source. So a large fleet's keys are saved in turn, at a pace that their own records pay for.
"""

import math
from collections.abc import Mapping, Sequence

from streams.config import StateConfig
from streams.worker.limits import Limits
from streams.worker.partition import Partition

# The changelog's bytes for each byte of the source. Less would leave more to read again after a crash.
_CHANGELOG_SHARE = 0.9
# The bounds on a rotation, which is the time in which every busy key is saved once.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 480, 6 * 3600
# The unsaved records may span this much of what the source retains. The rest is left for downtime.
_RETENTION_SHARE = 0.25
# After so many checkpoints with no record, the keys are saved at the fastest pace, so that the commits catch up.
_QUIET_CHECKPOINTS = 10


def quotas(partitions: Sequence[Partition], elapsed: float, config: StateConfig, limits: Limits) -> list[int]:
    """`elapsed` is the time since the last call."""
    rosters = [partition.pipeline.roster for partition in partitions]
    share = config.keys_per_checkpoint / max(1, sum(len(roster.unsaved) for roster in rosters))
    is_small = sum(roster.cached for roster in rosters) <= config.keys_per_checkpoint
    counts = []
    for partition, roster in zip(partitions, rosters, strict=True):
        turn = elapsed / (config.rotation_seconds or _SHORTEST_SECONDS)
        keys = max(share * len(roster.unsaved), turn * roster.cached)
        affordable = _affordable(partition, keys)
        longest = _longest_rotation(limits.settings.get(partition.tp.topic, {}), roster.cache_bytes)
        is_pressed = partition.commits_awaited or partition.budget.quiet >= _QUIET_CHECKPOINTS
        if longest and not (is_small or is_pressed or config.rotation_seconds):
            keys = max(min(keys, affordable), elapsed / longest * roster.cached)
        counts.append(math.ceil(keys))
    return counts


def _affordable(partition: Partition, most: float) -> int:
    """Brings the budget up to date. It carries over no debt, and no more credit than two checkpoints could spend."""
    budget, roster = partition.budget, partition.pipeline.roster
    key_bytes = roster.cache_bytes / roster.cached if roster.cached else 1
    credit = budget.credit + _CHANGELOG_SHARE * budget.read - budget.written
    budget.credit, budget.quiet = min(max(0, credit), 2 * most * key_bytes), 0 if budget.read else budget.quiet + 1
    budget.read = budget.written = 0
    return int(budget.credit / key_bytes)


def _longest_rotation(settings: Mapping[str, str], state_bytes: int) -> float | None:
    """None if the source's settings do not show that it will keep the records that are not saved."""
    if "retention.ms" not in settings or "compact" in settings.get("cleanup.policy", ""):
        return None
    if 0 <= _RETENTION_SHARE * float(settings.get("retention.bytes", -1)) < state_bytes / _CHANGELOG_SHARE:
        return None
    seconds = float(settings["retention.ms"]) / 1000
    return min(_LONGEST_SECONDS, _RETENTION_SHARE * seconds) if seconds >= 0 else _LONGEST_SECONDS
