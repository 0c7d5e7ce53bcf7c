"""The part of a stream that says how its records are read."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeFloat, PositiveInt, model_validator

from streams.config.table import Names, Table, listed

Format = Literal["json", "telegraf", "influx", "senml", "otlp", "float32", "schema-registry"]
# Their payloads say which device they are from.
SELF_NAMING = ("telegraf", "influx", "senml", "otlp")


def _key_part(text: str) -> str:
    place, _, name = text.partition(":")
    if text != "kafka" and not (place in ("field", "header", "key") and name):
        raise ValueError(f"expected kafka, field:PATH, header:NAME or key:PATH, not {text!r}")
    return text


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _as_number(value: float | str) -> float | None:
    try:
        return float(value)
    except ValueError:
        return None


KeyParts = Annotated[tuple[Annotated[str, AfterValidator(_key_part)], ...], BeforeValidator(listed)]


class ReadingConfig(Table):
    format: Format = "json"
    envelope: Literal["connect", "debezium"] | None = None
    key: KeyParts = ()
    key_format: Literal["text", "json", "schema-registry"] | None = None
    repartition: bool | None = None
    match: dict[str, str | int | bool] = {}  # noqa: RUF012 (pydantic copies it)
    time: str | None = None
    values: str | None = None
    fields: Names = ()
    ignore: Names = ()
    labels: Names = ()
    missing: Annotated[tuple[float | str, ...], BeforeValidator(_one_or_more)] = ()
    grid: str | None = None
    hop_seconds: NonNegativeFloat | None = None
    frame_width: PositiveInt | None = None

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if self.envelope and self.format not in ("json", "schema-registry"):
            raise ValueError(f"an envelope comes in format json or schema-registry, not {self.format}")
        if self.frame_width and self.format != "float32":
            raise ValueError("frame_width is a setting of format float32")
        paths = self.time or self.values or self.grid or self.match or self.fields or self.ignore or self.labels
        if self.format == "float32" and (paths or any(part.startswith("field:") for part in self.key)):
            raise ValueError("a float32 record has no fields to name")
        return self

    @property
    def reading(self) -> dict[str, Any]:
        """The settings of this class that are not at their defaults."""
        return self.model_dump(include=set(ReadingConfig.model_fields), exclude_defaults=True)

    @property
    def missing_numbers(self) -> list[float]:
        return [number for number in map(_as_number, self.missing) if number is not None]

    @property
    def missing_words(self) -> set[str]:
        """In lower case."""
        return {str(value).strip().lower() for value in self.missing if _as_number(value) is None}

    @property
    def is_repartitioned(self) -> bool:
        if self.repartition is not None:
            return self.repartition
        return self.key != ("kafka",) if self.key else self.format in SELF_NAMING

    @property
    def needs_registry(self) -> bool:
        return "schema-registry" in (self.format, self.key_format)
