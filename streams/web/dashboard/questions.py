"""What one can ask a running worker, and what it answers. No question changes its state."""

import msgspec

from streams.alarms.storm import Storm
from streams.incidents.table import OpenIncident
from streams.web.series import Series

MOST_MATCHES, MOST_INCIDENTS = 12, 100


class Question(msgspec.Struct, tag=True, frozen=True):
    """With no `key`, asks for each stream's status. With `search`, asks for keys that contain it.

    A key's chart has these `fields` first.
    """

    stream: str | None = None
    key: str | None = None
    search: bool = False
    fields: tuple[str, ...] = ()


class IncidentQuestion(msgspec.Struct, tag=True, frozen=True):
    """Asks for the open incidents whose keys contain `key`. Storms stand for their members, unless one is named."""

    stream: str | None = None
    key: str = ""
    storm: str | None = None


class Mute(msgspec.Struct, frozen=True):
    stream: str
    pattern: str
    until: float


class StreamStatus(msgspec.Struct):
    """`rate` is in records a second. `lag` is None while it is unknown, and `open` if another worker counts them."""

    rate: float
    lag: int | None
    warming: int
    watched: int
    hints: list[str] = []
    open: int | None = None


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
    """`partitions` are those that it speaks for. `matched` counts what `matches` or `incidents` has some of."""

    worker: str
    partitions: list[tuple[str, int]]
    streams: dict[str, StreamStatus] = {}
    states: list[KeyState] = []
    matches: list[Match] = []
    matched: int = 0
    incidents: list[OpenIncident] = []
    storms: list[Storm] = []
    mutes: list[Mute] = []
