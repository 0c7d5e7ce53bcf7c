"""The patterns by which a config picks fields, and a command picks keys."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate


def matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    """A pattern matches a path and all that lies under it. Only `*` is special."""
    globs = [re.sub(r"[\[?]", r"[\g<0>]", pattern) + ending for pattern in patterns for ending in ("", ".*")]
    return re.compile("|".join(map(translate, globs)) or "(?!)", re.IGNORECASE)


def matches_key(pattern: str, key: str) -> bool:
    """As in a shell. A key such as `a[1]` also matches its own name.

    >>> matches_key("pump-?2", "pump-12"), matches_key("pump*", "Pump-1"), matches_key("a[1]", "a[1]")
    (True, False, True)
    """
    return key == pattern or fnmatchcase(key, pattern)
