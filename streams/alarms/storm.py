"""The notice that stands for many keys that changed together."""

import msgspec

from streams.config.rules import Severity

# In place of a key, for those who expect every notice to have one.
ALL_KEYS = "*"


class Storm(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`incident` is the id of the storm's first notice, and its last has that as `ends` too.

    While it lasts, an incident of the stream belongs to it if its onset lies within `span`, in seconds. `fields`,
    `direction` and `labels` are what most members share, `groups` counts them by label, and `keys` names the first.
    """

    schema: int
    type: str
    id: str
    stream: str
    key: str
    incident: str
    ends: str | None = None
    summary: str
    severity: Severity
    count: int
    open: int
    since: str | None
    span: tuple[float, float]
    fields: list[str]
    direction: str | None
    labels: dict[str, str]
    groups: dict[str, dict[str, int]]
    keys: list[str]
