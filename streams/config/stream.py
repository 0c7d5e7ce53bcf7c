"""A `[[streams]]` table."""

from typing import Any, Self

from pydantic import model_validator

from streams import names
from streams.config.detection import DetectionConfig
from streams.config.reading import SELF_NAMING, ReadingConfig
from streams.config.rules import PagingConfig
from streams.config.state import KeyLimits
from streams.config.table import TopicName, listed

_ONLY_FOR = {"fields": "sensor", "ignore": "sensor", "grid": "curve", "hop_seconds": "audio", "frame_width": "audio"}


class StreamConfig(DetectionConfig, KeyLimits, PagingConfig, ReadingConfig):
    topic: TopicName
    name: str = ""
    _is_guest: bool = False

    @property
    def is_guest(self) -> bool:
        """Whether an earlier stream reads the same topic. The partitions' keys are then that one's."""
        return self._is_guest

    @property
    def is_repartitioned(self) -> bool:
        return self.is_guest or super().is_repartitioned

    def become_guest(self) -> None:
        if self.repartition is False:
            raise ValueError(f"stream {self.name!r} is not the first to read {self.topic}, so it must be repartitioned")
        try:
            names.topic(self.name)
        except ValueError as error:
            raise ValueError(f"a further stream of {self.topic} gives its name to a topic: {error}") from None
        self._is_guest = True

    @model_validator(mode="before")
    @classmethod
    def _named_after_topic(cls, values: Any) -> Any:
        return {"name": values.get("topic", ""), **values} if isinstance(values, dict) else values

    @model_validator(mode="before")
    @classmethod
    def _picks_its_inputs(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and values.get("fields") and values.get("inputs")):
            return values
        fields, inputs = listed(values["fields"]), listed(values["inputs"])
        if not (isinstance(fields, list | tuple) and isinstance(inputs, list | tuple)):
            return values  # which validation then refuses
        return {**values, "fields": [*fields, *(name for name in inputs if name not in fields)]}

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name in self.reading.keys() & _ONLY_FOR.keys():
            if self.kind != _ONLY_FOR[name]:
                raise ValueError(f"{name} is a setting of kind {_ONLY_FOR[name]}, not of {self.kind}")
        if self.kind != "sensor" and any(rule.fields or rule.has_limit for rule in self.rules):
            raise ValueError(f"a rule's fields, above and below are settings of kind sensor, not of {self.kind}")
        if self.kind != "sensor" and self.format in SELF_NAMING:
            raise ValueError(f"format {self.format} holds readings of kind sensor, not {self.kind}")
        return self
