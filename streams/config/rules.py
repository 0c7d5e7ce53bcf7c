"""The part of a stream that says what deserves a page."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from streams.config.table import Names, Table

Severity = Literal["info", "warning", "critical"]
Direction = Literal["up", "down"]


class Rule(Table):
    fields: Names = ()
    direction: Direction | None = None
    at_least: PositiveFloat | None = None
    above: float | None = None
    below: float | None = None
    severity: Severity | None = None

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.above is not None and self.below is not None and self.above < self.below:
            raise ValueError(f"every reading is above {self.above:g} or below {self.below:g}; swap the two")
        return self

    @property
    def has_limit(self) -> bool:
        return self.above is not None or self.below is not None

    @property
    def picks_changes(self) -> bool:
        """A rule that only sets a limit holds back no change."""
        return not self.has_limit or self.direction is not None or self.at_least is not None


class PagingConfig(Table):
    rules: tuple[Rule, ...] = ()
    storm_keys: int = Field(default=5, ge=2)
    storm_seconds: PositiveFloat | None = None
