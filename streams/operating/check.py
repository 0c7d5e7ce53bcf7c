"""Tries a config against its cluster, and changes nothing there."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from streams.alarms.rules import idle_rules
from streams.config import Config, StreamConfig
from streams.errors import ClusterError
from streams.formats.registry import open_registry
from streams.kafka.clients import connect
from streams.names import counted, listing
from streams.operating.check_cluster import check_group, check_topics, gather_facts
from streams.operating.findings import Finding
from streams.operating.sample import Survey, latest_records, survey

_REASONS_SHOWN = 3


def check(config: Config) -> Iterator[Finding]:
    """Raises ClusterError if Kafka cannot be reached."""
    kafka = config.kafka
    connect(kafka)  # this client explains a failure best
    facts = gather_facts(config)
    yield Finding("ok", f"{counted(facts.brokers, 'broker')} at {kafka.brokers}, over {kafka.security.protocol}")
    yield from _check_folder(config.state.dir)
    yield from check_topics(config, facts)
    yield from check_group(config, facts)
    present = [stream for stream in config.streams if stream.topic in facts.leaders]
    for stream in present:
        try:
            for level, text in _check_records(config, stream, list(facts.leaders[stream.topic])):
                yield Finding(level, f"stream {stream.name}: {text}")
        except ClusterError as error:
            yield Finding("fail", f"stream {stream.name}: {error}")


def _check_folder(folder: Path) -> Iterator[Finding]:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield Finding("warn", f"state.dir: this user, on this machine, cannot write to {folder}")


def _check_records(config: Config, stream: StreamConfig, partitions: list[int]) -> Iterator[Finding]:
    registry = open_registry(config.registry, stream)
    if not (sample := latest_records(config.kafka, stream.topic, partitions)):
        if registry:
            registry.ping()
        yield Finding("warn", "there are no records to try")
        return
    found = survey(stream, sample, registry)
    for reason, count in found.refusals.most_common(_REASONS_SHOWN):
        yield Finding(
            "warn" if found.rows else "fail",
            f"{count:,} of {counted(len(sample), 'record')} would be dead letters: {reason}",
        )
    if found.rows:
        yield Finding("ok", f"{counted(len(sample), 'record')} give {counted(found.rows, 'row')}")
        yield from _describe(stream, found)
    elif not found.refusals:
        yield Finding("fail", f"none of {counted(len(sample), 'record')} holds a reading to watch; see match")


def _describe(stream: StreamConfig, found: Survey) -> Iterator[Finding]:
    yield Finding("ok", f"{counted(len(found.shapes), 'key')}: {_keys(sorted(found.shapes))}")
    widths = Counter(shape.width for shape in found.shapes.values() if not shape.names)
    watched = [*found.series, *(f"rows of {counted(width, 'value')}" for width in widths)]
    yield Finding("ok", f"watching {listing(watched, 40)}")
    if found.unwatched:
        yield Finding("ok", f"not watching {listing(found.unwatched, 40)}")
    yield Finding("ok", f"times come from {'the records' if found.timed else 'Kafka timestamps'}")
    yield from (Finding("warn", hint) for hint in found.hints)
    yield from (Finding("warn", warning) for warning in idle_rules(stream.rules, found.shapes.values()))
    if absent := [name for name in stream.labels if name not in found.labels]:
        yield Finding("warn", f"no record has the label {listing(absent)}")
    if b"" in found.shapes:
        yield Finding("warn", "records with no key are all taken for one device's; say where the device is with key")
    if (split := found.split_keys) and not stream.is_repartitioned:
        yield Finding(
            "warn",
            f"keys on more than one partition are split between detectors: {_keys(split)}; set repartition = true",
        )
    if counters := found.counters:
        yield Finding("warn", f"these only rise, as counters do, and may belong in ignore: {listing(counters)}")


def _keys(keys: list[bytes]) -> str:
    return listing([key.decode(errors="backslashreplace")[:80] or "(no key)" for key in keys])
