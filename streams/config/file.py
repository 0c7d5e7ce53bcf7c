"""The config file, with `SHIFTWATCH_TABLE__NAME` variables laid over it."""

import os
import tomllib
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import (
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from streams.config.faust import FaustConfig
from streams.config.forward import ForwardConfig
from streams.config.kafka import KafkaConfig
from streams.config.registry import RegistryConfig
from streams.config.security import SecurityConfig
from streams.config.state import StateConfig
from streams.config.stream import StreamConfig
from streams.config.web import WebConfig
from streams.errors import InputError


class Connections(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHIFTWATCH_", env_nested_delimiter="__", extra="forbid", hide_input_in_errors=True
    )

    kafka: KafkaConfig
    registry: RegistryConfig | None = None
    forward: ForwardConfig = ForwardConfig()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


_Settings = TypeVar("_Settings", bound=Connections)


class Config(Connections):
    state: StateConfig = StateConfig()
    web: WebConfig = WebConfig()
    faust: FaustConfig = FaustConfig()
    streams: list[StreamConfig] = Field(min_length=1)

    @field_validator("streams", mode="before")
    @classmethod
    def _listed(cls, streams: Any) -> Any:
        if isinstance(streams, dict) and all(position.isdecimal() for position in streams):
            return [streams[position] for position in sorted(streams, key=int)]
        return streams

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        firsts = {stream.topic: stream for stream in reversed(self.streams)}
        topics = [self.kafka.alarm_topic, self.kafka.dead_letter_topic, *firsts]
        for what, used in (("topic", topics), ("stream name", [stream.name for stream in self.streams])):
            if repeated := [name for name in used if used.count(name) > 1]:
                raise ValueError(f"the {what} {repeated[0]!r} is used twice")
        for stream in self.streams:
            if stream is not firsts[stream.topic]:
                stream.become_guest()
            if stream.needs_registry and not self.registry:
                raise ValueError(f"stream {stream.name!r} needs a [registry] table with its url")
        return self


def load_config(path: Path) -> Config:
    tables = _read_tables(path)
    # Keyed by position, the streams merge with variables such as SHIFTWATCH_STREAMS__0__ARL.
    if isinstance(tables.get("streams"), list):
        tables["streams"] = {str(position): stream for position, stream in enumerate(tables["streams"])}
    return _validated(Config, tables, f"{path}: ")


def load_connections(path: Path | None, brokers: str | None = None, registry: str | None = None) -> Connections:
    """For commands that need no streams. `brokers` goes before the environment, which goes before the file."""
    tables = _read_tables(path) if path else {"kafka": {}}
    tables = {name: table for name, table in tables.items() if name in Connections.model_fields}
    if brokers and isinstance(tables["kafka"], dict):
        tables["kafka"]["brokers"] = brokers
    elif not path and "SHIFTWATCH_KAFKA__BROKERS" not in os.environ:
        raise InputError("give --brokers HOST:PORT or --config FILE")
    if registry and isinstance(tables.setdefault("registry", {}), dict):
        tables["registry"]["url"] = registry
    found = _validated(Connections, tables, f"{path}: " if path else "")
    if brokers:
        found.kafka = found.kafka.model_copy(update={"brokers": brokers})
    return found


_WITH_SECRETS = (
    ("kafka.security", SecurityConfig),
    ("registry", RegistryConfig),
    ("forward", ForwardConfig),
    ("web", WebConfig),
)


def _read_tables(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error
    if private := [name for name in tables if name.startswith("_")]:
        raise InputError(f"{path}: {private[0]}: unknown name")
    for place, model in _WITH_SECRETS:
        table: Any = tables
        for step in place.split("."):
            table = table.get(step) if isinstance(table, dict) else None
        for name in model.secret_names() if isinstance(table, dict) else ():
            if name in table:
                variable = f"SHIFTWATCH_{place}.{name}".upper().replace(".", "__")
                raise InputError(
                    f"{path}: {place}.{name}: keep secrets out of the config; set {variable} or {name}_file"
                )
    return {"kafka": {}} | tables


def _validated(model: type[_Settings], tables: dict[str, Any], source: str) -> _Settings:
    try:
        return model(**tables)
    except ValidationError as error:
        raise InputError(source + first_problem(error)) from None
    except ValueError as error:
        raise InputError(f"{source}{error}") from None


def first_problem(error: ValidationError) -> str:
    # A misspelt name also makes the right one go missing, and is the better thing to report.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place, message = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "unknown, or refused because it could void the guarantees" if "faust." in place else "unknown name"
    return f"{place}: {message}" if place else message
