"""How to read a file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from streams.config import Kind, ReadingConfig

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64"}

Tell = Callable[[str], None]
_PLAIN = ReadingConfig()
_REASONS_TOLD = 3


@dataclass(frozen=True)
class ReadOptions:
    kind: Kind | None = None
    key: tuple[str, ...] = ()
    device: str | None = None
    sheet: str | None = None
    time: str | None = None
    time_format: str | None = None
    fields: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8-sig"
    features: str = "mfcc"
    several: bool = False  # whether other files are read with these options
    keeps_lines: bool = False  # whether readings of JSON Lines have their lines as their records
    stream: ReadingConfig = _PLAIN  # how a config's stream reads its records; the options above go before it

    @property
    def reading(self) -> ReadingConfig:
        """The stream's settings, with the values that these options call missing."""
        return self.stream.model_copy(update={"missing": (*self.stream.missing, *self.missing)})

    def kind_of(self, path: Path) -> Kind:
        return self.kind or ("audio" if is_sound(path) else "sensor")


class Skipped:
    """Counts the lines that something befell, and keeps the first few reasons. `wording` has {} for the count."""

    def __init__(self, wording: str) -> None:
        self._wording, self.count, self.reasons = wording, 0, list[str]()

    def add(self, lines: Collection[int], reason: str) -> None:
        self.count += len(lines)
        self.reasons += [f"line {line}: {reason}" for line in islice(lines, _REASONS_TOLD - len(self.reasons))]

    def tell(self, tell: Tell) -> None:
        if self.count:
            tell("; ".join([self._wording.format(f"{self.count:,}"), *self.reasons]))


def is_sound(path: Path) -> bool:
    return plain_name(path).suffix.lower() in AUDIO_SUFFIXES


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def default_key(path: Path) -> bytes:
    return plain_name(path).stem.encode(errors="surrogateescape")
