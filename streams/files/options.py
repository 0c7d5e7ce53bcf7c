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


class Caveat(str):
    """A message about rows or values that were lost or misread, which a report must repeat."""


def about_file(path: Path, tell: Tell) -> Tell:
    return lambda message: tell(type(message)(f"{path.name}: {message}"))


class Skipped:
    """Counts the lines that something befell, and names the first few. `wording` has {} for the count."""

    def __init__(self, wording: str) -> None:
        self._wording, self.count, self.reasons = wording, 0, list[str]()
        self._kinds: set[str] = set()

    def add(self, lines: Collection[int], reason: str) -> None:
        self.count += len(lines)
        is_new = reason not in self._kinds and len(self._kinds) < _REASONS_TOLD
        for line in islice(lines, max(is_new, _REASONS_TOLD - len(self.reasons))):
            self.reasons.append(f"line {line}: {reason}")
            self._kinds.add(reason)

    def tell(self, tell: Tell) -> None:
        if self.count:
            tell(Caveat("; ".join([self._wording.format(f"{self.count:,}"), *self.reasons])))


def is_sound(path: Path) -> bool:
    return plain_name(path).suffix.lower() in AUDIO_SUFFIXES


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def default_key(path: Path) -> bytes:
    return plain_name(path).stem.encode(errors="surrogateescape")
