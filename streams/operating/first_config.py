"""Writes a first config for topics that already hold records."""

from collections.abc import Iterator
from typing import Any

import tomlkit

from streams.config import Connections, RegistryConfig, SecurityConfig
from streams.errors import InputError
from streams.formats.registry import Registry
from streams.kafka.clients import connect, metadata
from streams.names import listing
from streams.operating.guess import guess_stream
from streams.operating.sample import latest_records

_NOTES = {
    "kind": "sensor, audio or curve",
    "key": "names the device",
    "ignore": "these look like counters, clocks or ids",
    "repartition": "some devices were seen on several partitions",
}
_BUDGET = [
    "# For a budget of false alarms across the whole fleet:",
    "# false_alarms_per_day = 1",
    "# expected_rows_per_second = 100",
]


def first_config(connections: Connections, topics: list[str]) -> str:
    kafka, registry = connections.kafka, connections.registry
    existing = metadata(connect(kafka), kafka).topics
    missing = [topic for topic in topics if topic not in existing]
    if missing or not topics:
        wrong = f"there is no topic {missing[0]}" if missing else "give --topic NAME"
        raise InputError(f"{wrong}; the cluster has {listing(sorted(existing)) or 'none'}")
    secrets = dict.fromkeys(SecurityConfig.secret_names(), True)
    lines = [
        "# Worked out from a sample of records. Try any change with `shiftwatch check`.",
        *_table("[kafka]", kafka.model_dump(mode="json", exclude_defaults=True, exclude={"security"})),
        *_table("[kafka.security]", kafka.security.model_dump(mode="json", exclude_defaults=True, exclude=secrets)),
    ]
    if registry:
        shown = registry.model_dump(mode="json", exclude_defaults=True, exclude=set(RegistryConfig.secret_names()))
        lines += _table("[registry]", shown)
    for topic in dict.fromkeys(topics):
        if not (sample := latest_records(kafka, topic, existing[topic].partitions)):
            raise InputError(f"topic {topic} holds no records to learn from")
        lines += [
            *_table("[[streams]]", guess_stream(topic, sample, Registry(registry) if registry else None)),
            *_BUDGET,
        ]
    return "\n".join(lines) + "\n"


def _table(heading: str, settings: dict[str, Any]) -> Iterator[str]:
    if settings:
        yield from ("", heading)
    for name, value in settings.items():
        setting = tomlkit.inline_table()
        setting[name] = value
        yield setting.as_string()[1:-1].strip() + (f"  # {_NOTES[name]}" if name in _NOTES else "")
