"""The patterns by which a config picks fields."""

import re
from collections.abc import Iterable
from fnmatch import translate


def matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    """A pattern matches a path and all that lies under it. Only `*` is special."""
    globs = [re.sub(r"[\[?]", r"[\g<0>]", pattern) + ending for pattern in patterns for ending in ("", ".*")]
    return re.compile("|".join(map(translate, globs)) or "(?!)", re.IGNORECASE)
