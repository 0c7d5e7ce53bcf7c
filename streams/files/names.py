"""Finds a column by its name."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from streams.errors import InputError
from streams.files.options import ReadOptions, Tell
from streams.names import listing
from streams.records.members import folded


def find(names: Sequence[str], wanted: str, option: str, noun: str = "column") -> int:
    """In any letter case, unless that leaves a choice."""
    alike = [at for at, name in enumerate(names) if folded(name) == folded(wanted)]
    matches = [at for at in alike if names[at] == wanted] or alike
    if len(matches) != 1:
        problem = f"more than one {noun} is" if matches else f"no {noun} is"
        raise InputError(f"{option}: {problem} named {wanted!r}; there are {listing(names)}")
    return matches[0]


def key_names(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """Commas part several names, unless a column's own name has them."""
    known = set(map(folded, names))
    return [part.strip() for name in given for part in ([name] if folded(name) in known else name.split(","))]


def without_absent(options: ReadOptions, names: Sequence[str], tell: Tell) -> ReadOptions:
    """One of several files may lack a column that is to be ignored. A name that looks misspelt is still an error."""
    known = [folded(part) for name in names for part in (name, name.partition(".")[0])]
    absent = [name for name in options.ignore if "*" not in name and not get_close_matches(folded(name), known, 1, 0.8)]
    if not (options.several and absent):
        return options
    tell(f"has no {listing(absent)} to ignore")
    return replace(options, ignore=tuple(name for name in options.ignore if name not in absent))
