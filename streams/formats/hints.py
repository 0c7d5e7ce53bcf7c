"""Notices records that are read without fault, but that a missing setting makes useless."""

import re
from collections import Counter, defaultdict
from typing import Any

from streams.config import ReadingConfig
from streams.formats.document import Document
from streams.formats.paths import Selection
from streams.records.members import may_name_device, names_device, tag_among

# Each matter is looked into for so many readings, and then no more.
_READINGS_LOOKED_AT = 20_000
_MOST_NAMES, _READINGS_FOR_TAGS = 100, 5000
_SHORT_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,3}[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)")
_DECIMALS_TO_BE_SURE = 12


def is_merging(name: str, values: Counter[Any]) -> bool:
    """Whether a member with these values shows several devices. A message's own id never comes twice."""
    return len(values) > 1 and (names_device(name) or values.total() >= 2 * len(values))


class Hints:
    """`found` has a message for each matter. Records with the key `no_key` name no device."""

    def __init__(self, settings: ReadingConfig, no_key: bytes, key_advice: str) -> None:
        self.found: dict[str, str] = {}
        self.no_key, self._key_advice, self._leaves = no_key, key_advice, Selection(["*"], [])
        self.keyless_left = 0 if settings.key not in ((), ("kafka",)) else _READINGS_LOOKED_AT
        self.enveloped_left = _READINGS_LOOKED_AT if settings.envelope else 0
        self.tagged_left = _READINGS_FOR_TAGS if settings.format in ("json", "schema-registry") else 0
        self._key = settings.key or ("kafka",)
        self._tags: dict[bytes, Any] = {}  # the first of each key
        self._wanted = Selection(settings.fields, settings.ignore).wants
        self._ids: dict[str, Counter[Any]] = defaultdict(Counter)
        self._decimals: dict[str, set[str] | None] = {}

    def look(self, document: Document, key: bytes) -> None:
        if self.keyless_left and key == self.no_key:
            self._look_for_devices(document.body)
        if self.enveloped_left and type(document.values) is dict:
            self._look_for_decimals(document.values)
        if self.tagged_left:
            self._look_for_tags(document.values, key)

    def _look_for_tags(self, values: Any, key: bytes) -> None:
        tag = tag_among(values) if type(values) is dict and len(values) < _MOST_NAMES else None
        self.tagged_left = max(0, self.tagged_left - (1 if tag else _READINGS_FOR_TAGS))
        if tag and type(it := values[tag]) in (str, int) and self._tags.setdefault(key, hash(it)) != hash(it):
            parts = ", ".join(
                f'"{part}"' for part in (*self._key, f"field:{tag}") if key != self.no_key or part != "kafka"
            )
            self.found["tag"] = (
                f"one key's records hold the values of several tags, as their {tag!r} shows, and are all judged as "
                f"one field; set key = [{parts}]"
            )
            self.tagged_left = 0
        if not self.tagged_left:
            self._tags.clear()

    def _look_for_devices(self, body: Any) -> None:
        leaves = self._leaves(body) if type(body) is dict else {}
        ids = {path: it for path, it in leaves.items() if type(it) in (str, int) and may_name_device(path)}
        self.keyless_left = max(0, self.keyless_left - (1 if ids else 100))
        for path, value in ids.items():
            if path in self._ids or len(self._ids) < _MOST_NAMES:
                seen = self._ids[path]
                seen[hash(value)] += 1
                if (len(seen) < 100 or not self.keyless_left % 100) and is_merging(path, seen):
                    self.found["key"] = (
                        f"records with no key come from several devices, as their {path[:80]!r} shows, and are all "
                        f"judged as one device's; {self._key_advice.format(path[:80])}"
                    )
                    self.keyless_left = 0
        if not self.keyless_left:
            self._ids.clear()

    def _look_for_decimals(self, values: dict[str, Any]) -> None:
        self.enveloped_left -= 1
        for name, member in values.items():
            # A decimal of variable scale is an object, and there are arrays of either.
            member = member[0] if type(member) is list and member else member
            text = member.get("value") if type(member) is dict and "scale" in member else member
            if type(text) is not str or (name not in self._decimals and len(self._decimals) >= _MOST_NAMES):
                continue
            seen = self._decimals.setdefault(name, None if may_name_device(name) or not self._wanted(name) else set())
            if seen is None or not _SHORT_BASE64.fullmatch(text):
                self._decimals[name] = None
                continue
            seen.add(text)
            if len(seen) >= (2 if text.endswith("=") else _DECIMALS_TO_BE_SURE):
                self._decimals[name] = None
                self.found[f"decimal {name}"] = (
                    f"{name[:80]!r} looks like a decimal in Base64, which cannot be read without its schema, so it is "
                    "not watched; set the connector's decimal.handling.mode to double or string"
                )
