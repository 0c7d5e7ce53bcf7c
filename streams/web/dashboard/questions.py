"""What one can ask a running worker, and what it answers. No question changes its state."""

import msgspec

from streams.web.series import Series

MOST_MATCHES = 12


class Question(msgspec.Struct, tag=True, frozen=True):
    """With no `key`, asks for each stream's status. With `search`, asks for keys that contain it."""

    stream: str | None = None
    key: str | None = None
    search: bool = False


class Refusal(msgspec.Struct):
    """Dead letters with reasons of one kind, and the latest of them."""

    count: int
    reason: str
    key: str
    partition: int
    offset: int
    at: float


class StreamStatus(msgspec.Struct):
    """`rate` is in records a second. `lag` is None while it is unknown."""

    rate: float
    lag: int | None
    warming: int
    watched: int
    dead_letters: int
    refusals: list[Refusal]
    hints: list[str] = []


class KeyState(msgspec.Struct):
    """`series` has its latest rows, and `time` is that of the last."""

    worker: str
    partition: int
    rows: int
    watched: bool = False
    time: str | None = None
    series: Series | None = None


class Match(msgspec.Struct, order=True):
    """Shorter keys sort first, so that the one typed in full leads."""

    length: int
    key: str
    stream: str


class Answer(msgspec.Struct, tag=True):
    """`partitions` are those that it speaks for. `matched` counts the keys of which `matches` lists some."""

    worker: str
    partitions: list[tuple[str, int]]
    streams: dict[str, StreamStatus] = {}
    states: list[KeyState] = []
    matches: list[Match] = []
    matched: int = 0
