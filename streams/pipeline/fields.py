"""Which of a key's fields are watched. It follows what the device keeps sending, and not its odd records."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import msgspec

from detectors.compiled import Floats
from streams.config import StreamConfig
from streams.records.grids import fit
from streams.records.members import MOST_WORDS, NUMBERS_TO_BE_SURE, TEXT_PENALTY, holds_time, names_identifier
from streams.records.readings import Layout, row_recipe
from streams.records.record import BadRecordError, Shape

# Readings of another shape replace a key's own after this many in a row, or sooner if that has had fewer.
_SETTLED = 8
# A new field must come this often, and once more for each time that the key has already gained some.
_SIGHTINGS, _MOST_SIGHTINGS, _MOST_CANDIDATES = 3, 256, 2048
_MOST_TEXTS = 64
_RECIPES_REMEMBERED, _WIDEST_REMEMBERED = 2**14, 64
_ABSENT = -1, math.nan


class Rules(NamedTuple):
    """A stream's limit on a row, and its reason for one with `{}` values."""

    widest: int
    too_wide: str
    watches_modes: bool


def rules_of(stream: StreamConfig) -> Rules:
    if stream.period:
        return Rules(1, "period folds one series, and this record has {}; name one in fields", False)
    detector = stream.new_detector()
    return Rules(detector.widest, f"{{}} values a row, and {detector.name} takes {detector.widest}", True)


class Match(NamedTuple):
    """`recipe` makes the key's row from the reading's values. `unreadable` names watched fields that held text."""

    recipe: bytes
    unreadable: tuple[str, ...]
    is_lasting: bool  # nothing was learnt, so it holds for every reading of this layout until something is


class Fields(msgspec.Struct, omit_defaults=True):
    """Saved with its key. `shape` is that of the key's rows."""

    shape: Shape | None = None
    age: int = _SETTLED  # readings in this shape, counted no further
    misfits: int = 0
    patience: int = 1
    gains: int = 0
    candidates: dict[str, int] = {}  # how often each new field has come, the latest last
    quoted: list[str] = []  # new fields that may yet turn out to be text
    texts: dict[str, int] = {}
    words: dict[str, list[str]] = {}  # empty once there have been too many
    times: list[str] = []

    def match(
        self, layout: Layout, values: Floats, now: float, rules: Rules, gone: Callable[[], Collection[str]]
    ) -> Match:
        """Learns from one reading, whose time is `now`. `gone` gives the fields that have long had no value."""
        if layout.shape.width - len(layout.codes) - len(self.times) > rules.widest:
            raise BadRecordError(rules.too_wide.format(layout.shape.width))
        learnt = self.age < _SETTLED or self.misfits > 0
        if self.shape is None or (misfit := self._misfit(layout, rules)):
            fresh = Fields(age=0, patience=self.patience)
            fresh._begin(layout, values, now, rules)
            if self.shape:
                self.misfits += 1
                if self.misfits < max(self.age, self.patience):
                    raise BadRecordError(misfit)
                fresh.patience = min(_SETTLED, 2 * self.patience)
            for name in self.__struct_fields__:
                setattr(self, name, getattr(fresh, name))
            learnt = True
        elif layout.shape.names is not None:
            learnt |= self._learn_names(layout, values, now, rules, gone)
        self.age, self.misfits = min(_SETTLED, self.age + 1), 0
        if self.age == _SETTLED:
            self.quoted = []
        assert self.shape
        if layout.shape.grid and layout.shape.grid != self.shape.grid:
            return Match(self._fit_curve(layout.shape, values, rules), (), False)
        recipe = _remembered_recipe if self.shape.width <= _WIDEST_REMEMBERED else _recipe
        return Match(*recipe(self.shape, layout), not learnt)

    def _misfit(self, layout: Layout, rules: Rules) -> str:
        assert self.shape
        own, new = self.shape, layout.shape
        if new.names is None:
            if own.names or not (new.grid or new.width == own.width):
                earlier = "named fields" if own.names else own.width
                return f"wrong shape: {new.width} values, where this key's rows have {earlier}"
        elif own.names is None:
            return f"wrong shape: an object, where this key's rows have {own.width} unnamed values"
        elif own.width + new.width > rules.widest and new.names and set(own.names).isdisjoint(new.names):
            return rules.too_wide.format(own.width + new.width)
        return ""

    def _begin(self, layout: Layout, values: Floats, now: float, rules: Rules) -> None:
        shape = layout.shape
        if shape.names is None:
            self.shape = Shape(shape.width, grid=shape.grid and tuple(sorted(shape.grid)), axis=shape.axis)
            return
        names, modes = self._measured(layout, values, now, range(shape.width)), []
        self._learn_texts(layout, (), rules)
        if not names and all(word != "" or names_identifier(name) for name, word in layout.texts):
            modes = [_mode(name, words[0]) for name, words in self.words.items()]
            names = modes or [*layout.nulls, *(name for name, word in layout.texts if word is None)]
        if not names:
            raise BadRecordError("wrong shape: no field holds a number")
        if len(names) > rules.widest:
            raise BadRecordError(rules.too_wide.format(len(names)))
        self.shape, self.quoted = Shape(len(names), tuple(names), modes=tuple(modes)), list(layout.quoted)

    def _learn_names(
        self, layout: Layout, values: Floats, now: float, rules: Rules, gone: Callable[[], Collection[str]]
    ) -> bool:
        assert self.shape
        shape, watched = self.shape, set(self.shape.names or ())
        before = len(self.times), dict(self.texts), {name: len(words) for name, words in self.words.items()}
        if layout.texts and not layout.shape.width and not self._knows_any(layout, watched):
            raise BadRecordError("wrong shape: no field holds a number")
        dropped = {name for name, word in layout.texts if word is not None and name in self.quoted}
        dropped = dropped if len(dropped) < shape.width else set()
        modes = self._learn_texts(layout, watched - dropped, rules)
        dropped.update(name for name in shape.modes if not self.words[name.rpartition("=")[0]])
        strangers = [at for at, name in enumerate(layout.shape.names or ()) if name not in watched]
        sighted = self._measured(layout, values, now, strangers)
        if gained := self._regular(sighted):
            dropped.update(gone())
        if gained or modes or dropped:
            kept = [name for name in shape.names or () if name not in dropped]
            names = tuple(dict.fromkeys([*kept, *gained, *modes]))[: rules.widest]
            if names and names != shape.names:
                modes = [name for name in names if name in shape.modes or name in modes]
                self.shape, self.age = Shape(len(names), names, modes=tuple(modes)), 0
                self.quoted = [name for name in (*self.quoted, *layout.quoted) if name in self.quoted or name in gained]
        after = len(self.times), self.texts, {name: len(words) for name, words in self.words.items()}
        return bool(sighted) or self.shape is not shape or before != after

    def _knows_any(self, layout: Layout, watched: set[str]) -> bool:
        assert self.shape
        known = watched | {name.rpartition("=")[0] for name in self.shape.modes}
        return not known.isdisjoint([*layout.nulls, *(name for name, _ in layout.texts)])

    def _measured(self, layout: Layout, values: Floats, now: float, places: Iterable[int]) -> list[str]:
        """Those of these members that are no codes, ids or times."""
        names, codes, quoted, found = layout.shape.names or (), set(layout.codes), set(layout.quoted), []
        for at in places:
            if (name := names[at]) in codes or name in self.times or (name in quoted and names_identifier(name)):
                continue
            if name in quoted and name in self.texts:
                self.texts[name] = min(NUMBERS_TO_BE_SURE, self.texts[name] + 1)
                if self.texts[name] < NUMBERS_TO_BE_SURE:
                    continue
            if len(self.times) < _MOST_TEXTS and holds_time(name, float(values[at]), now):
                self.times.append(name)
            else:
                found.append(name)
        return found

    def _regular(self, sighted: list[str]) -> list[str]:
        """Once a candidate has come often enough: it, and those that are one short, as when fields come in turn."""
        needed, candidates = min(_MOST_SIGHTINGS, _SIGHTINGS + self.gains), self.candidates
        for name in sighted:
            candidates[name] = candidates.pop(name, 0) + 1
        if any(candidates[name] >= needed for name in sighted):
            self.candidates, self.gains = {}, self.gains + 1
            return [name for name, count in candidates.items() if count >= needed - 1]
        for name in list(islice(candidates, max(0, len(candidates) - _MOST_CANDIDATES))):
            del candidates[name]
        return []

    def _learn_texts(self, layout: Layout, watched: Collection[str], rules: Rules) -> list[str]:
        """Returns the columns for new modes. A field's first word needs none: it is what the others are not."""
        modes = []
        for name, word in (*layout.texts, *((name, "") for name in layout.codes)):
            if word is None or name in watched or (name not in self.texts and len(self.texts) >= _MOST_TEXTS):
                continue
            self.texts[name] = max(0, self.texts.get(name, 0) - TEXT_PENALTY)
            if word and rules.watches_modes:
                words = self.words.setdefault(name, [word])
                if words and word not in words:
                    self.words[name] = [*words, word] if len(words) < MOST_WORDS else []
                    modes += [_mode(name, word)] * bool(self.words[name])
        return modes

    def _fit_curve(self, shape: Shape, values: Floats, rules: Rules) -> bytes:
        assert self.shape
        old = self.shape.grid or tuple(map(float, range(self.shape.width)))
        added, row = fit(old, dict(zip(shape.grid or (), values.tolist(), strict=True)))
        if len(row) > rules.widest:
            raise BadRecordError(rules.too_wide.format(len(row)))
        if added:
            self.shape = Shape(len(row), grid=(*old, *added), axis=self.shape.axis)
        return row_recipe((-1, value) for value in row)


def _mode(name: str, word: str) -> str:
    return f"{name}={word}"


def _recipe(shape: Shape, layout: Layout) -> tuple[bytes, tuple[str, ...]]:
    if shape.names is None:
        return row_recipe((at, 0.0) for at in range(shape.width)), tuple(name for name, _ in layout.texts)
    cells = dict.fromkeys(shape.modes, (-1, 0.0))
    cells |= {name: (-1, 1.0) for text, word in layout.texts if word and (name := _mode(text, word)) in cells}
    cells |= {name: (at, 0.0) for at, name in enumerate(layout.shape.names or ())}
    watched = set(shape.names)
    unreadable = tuple(name for name, _ in layout.texts if name in watched)
    return row_recipe(cells.get(name, _ABSENT) for name in shape.names), unreadable


_remembered_recipe = lru_cache(_RECIPES_REMEMBERED)(_recipe)
