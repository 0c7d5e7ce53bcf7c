"""Paths into nested values, such as `motor.phases.0.amps`."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from streams.records.limits import DEEPEST, LONGEST_NAME, MOST_MEMBERS, TOO_DEEP, TOO_LONG_A_NAME, TOO_MANY_MEMBERS
from streams.records.patterns import matcher
from streams.records.record import BadRecordError

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 20_000, 200
# The members by which an object in a list names itself.
_LABELS = ("name", "key", "tag", "metric", "alias", "id")


def find(value: Any, path: str) -> Any:
    """None where there is nothing. A name may itself hold dots.

    >>> find({"a": [{"b.c": 5}]}, "a.0.b.c"), find({"a": 1}, "a.b")
    (5, None)
    """
    if isinstance(value, dict):
        if path in value:
            return value[path]
        dot = -1
        while (dot := path.find(".", dot + 1)) >= 0:
            if path[:dot] in value:
                return find(value[path[:dot]], path[dot + 1 :])
    elif isinstance(value, list):
        index, _, rest = path.partition(".")
        if index.isdecimal() and int(index) < len(value):
            return find(value[int(index)], rest) if rest else value[int(index)]
    return None


def _item_names(items: list[Any]) -> list[str] | None:
    """The names that the objects of a list give themselves, as in `[{"name": "temp", "value": 60}]`."""
    if not items or type(items[0]) is not dict:
        return None
    names, seen = [], Counter[str]()
    for item in items:
        label = next((item[label] for label in _LABELS if label in item), None) if type(item) is dict else None
        if type(label) not in (str, int):
            return None
        seen[name := str(label)] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


class _Choice(NamedTuple):
    path: str  # with objects in lists by their own names
    position: str  # with them by their positions
    is_wanted: bool
    leads_on: bool


_TOP = _Choice("", "top", True, True)


class Selection:
    """Flattens the members that `fields` names, or else those at the top, less the ones that `ignore` names.

    An object in a list goes by its own name if it has one, because such lists change their order and leave items out.
    A pattern may give either that name or the position.
    """

    def __init__(self, fields: Collection[str], ignore: Collection[str]) -> None:
        self._wanted, self._ignored = matcher(fields or ["*"]).match, matcher(ignore).match
        self._stems = [(pattern.partition("*")[0].lower(), "*" in pattern) for pattern in fields]
        # For each object or list met, the choice made for each of its members.
        self._choices: dict[_Choice, dict[Any, _Choice]] = {}
        self._remembered = 0

    def wants(self, *spellings: str) -> bool:
        return any(map(self._wanted, spellings)) and not any(map(self._ignored, spellings))

    def __call__(self, value: dict[str, Any] | list[Any], paths: dict[str, str] | None = None) -> dict[str, Any]:
        """`paths` has a second spelling for each member of a flat object."""
        if paths and isinstance(value, dict):
            return {name: it for name, it in value.items() if self.wants(name, name.partition("{")[0], paths[name])}
        row: dict[str, Any] = {}
        self._add(row, _TOP, value, 1)
        return row

    def _add(self, row: dict[str, Any], parent: _Choice, value: Any, depth: int, is_named: bool = False) -> None:
        if len(value) + len(row) > MOST_MEMBERS:
            raise BadRecordError(TOO_MANY_MEMBERS)
        if depth > DEEPEST:
            raise BadRecordError(TOO_DEEP)
        if self._remembered > _MOST_REMEMBERED:
            self._choices, self._remembered = {}, 0
        if (choices := self._choices.get(parent)) is None:
            choices = self._choices[parent] = {}
        names = None if type(value) is dict else _item_names(value)
        members: Iterable[tuple[Any, Any]] = value.items() if type(value) is dict else enumerate(value)
        for name, member in zip(enumerate(names), value, strict=True) if names else members:
            choice = choices.get(name) or choices.setdefault(name, self._choose(parent, name))
            if (kind := type(member)) is dict or kind is list:
                if choice.leads_on:
                    self._add(row, choice, member, depth + 1, bool(names))
            elif choice.is_wanted and not (is_named and name in _LABELS):
                row[choice.path] = member

    def _choose(self, parent: _Choice, name: Any) -> _Choice:
        position, name = name if isinstance(name, tuple) else (name, name)
        spellings = f"{parent.path}.{name}", f"{parent.position}.{position}"
        if parent is _TOP:
            spellings = str(name), str(position)
        if len(spellings[0]) > LONGEST_NAME:
            raise BadRecordError(TOO_LONG_A_NAME)
        leads_on = any(
            stem.startswith(inside) or inside.startswith(stem if wild else stem + ".")
            for stem, wild in self._stems
            for inside in (spelling.lower() + "." for spelling in spellings)
        )
        self._remembered += 1 + len(spellings[0]) // _LONGEST_REMEMBERED
        return _Choice(*spellings, self.wants(*spellings), leads_on and not any(map(self._ignored, spellings)))
