"""The `[state]` table, and the part of a stream that limits its keys."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from streams.config.table import Table

_SECONDS_A_DAY = 86_400


class StateConfig(Table):
    dir: Path = Path("state")
    checkpoint_seconds: PositiveFloat = 30
    # A worker with more keys than this saves them in turn, each at least once in `rotation_seconds` if that is set.
    keys_per_checkpoint: PositiveInt = 2000
    rotation_seconds: PositiveFloat | None = None
    cache_megabytes: PositiveFloat = 3000
    stuck_seconds: PositiveFloat = 300


class KeyLimits(Table):
    max_keys: PositiveInt = 1_000_000  # in one worker
    expire_seconds: PositiveFloat = 400 * _SECONDS_A_DAY  # outlasts a device that reports once a year
    silence_seconds: PositiveFloat | None = None
