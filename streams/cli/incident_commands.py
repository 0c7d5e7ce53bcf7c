"""`incidents`, `mute` and `accept`. Their work is imported when they run, so that `--help` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streams import names
from streams.cli.key_commands import StreamName, aligned, chosen_streams
from streams.cli.options import ConfigFile, checked
from streams.cli.terminal import tell
from streams.names import counted

if TYPE_CHECKING:
    from streams.config import Config, StreamConfig
    from streams.incidents.table import IncidentTable, OpenIncident

Pattern = Annotated[str, Option("--key", metavar="GLOB", help="A key, or a pattern such as 'pump-*'.")]
_HEADINGS = ("severity", "stream", "key", "since", "what changed")


def incidents(
    config: ConfigFile,
    stream: StreamName = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line, for each key.")] = False,
) -> None:
    """List the open incidents, the worst first."""
    import msgspec

    from streams.alarms.notice import SEVERITIES

    _, streams, tables, found = _open_incidents(config, stream)
    wanted = {it.name for it in streams}
    storms = [it.notice() for table in tables for it in table.storms.values() if it.first.stream in wanted and it.open]
    rows = [(it.severity, it.stream, f"storm, {it.open:,} open", it.since or "", it.summary) for it in storms]
    rows += [(it.severity, it.stream, it.key, it.since or "", it.summary) for it in found if not it.storm]
    rows.sort(key=lambda row: -SEVERITIES.index(row[0]))
    for line in [msgspec.json.encode(it).decode() for it in found] if as_json else aligned(_HEADINGS, rows):
        print(line)
    tell(counted(len(found), "open incident") + f", with {counted(len(storms), 'storm')}" * bool(storms))


def mute(
    config: ConfigFile,
    pattern: Pattern,
    lasting: Annotated[str, checked(names.duration, "--for", metavar="TIME", help="Such as 90m or 2h. 0 lifts it.")],
    stream: StreamName = None,
) -> None:
    """Hold back these keys' alarms for a time, and learn nothing from their rows."""
    from streams.records.times import format_time
    from streams.worker.requests import send_request

    seconds = names.seconds_in(lasting)
    if until := send_request(*chosen_streams(config, stream), "mute", pattern, seconds):
        tell(f"keys that match {pattern!r} are muted until {format_time(round(until))}")
    else:
        tell("every mute is lifted" if pattern == "*" else f"any mute of the pattern {pattern!r} is lifted")


def accept(config: ConfigFile, pattern: Pattern, stream: StreamName = None) -> None:
    """Take what these keys do now for normal, and close their incidents."""
    from streams.records.patterns import matches_key
    from streams.worker.requests import send_request

    settings, streams, _, found = _open_incidents(config, stream)
    send_request(settings, streams, "accept", pattern)
    count = sum(matches_key(pattern, incident.key) for incident in found)
    tell(f"keys that match {pattern!r} are accepted, which closes {counted(count, 'open incident')}")


def _open_incidents(
    path: Path, name: str | None
) -> tuple["Config", list["StreamConfig"], list["IncidentTable"], list["OpenIncident"]]:
    from streams.incidents.table import worst_first
    from streams.worker.saved_incidents import incident_tables
    from streams.worker.topics import incident_topic

    config, streams = chosen_streams(path, name)
    tables, wanted = (
        list(incident_tables(config.kafka, {incident_topic(config, it) for it in streams})),
        {stream.name for stream in streams},
    )
    found = worst_first(it for table in tables for it in table.open.values() if it.stream in wanted)
    return config, streams, tables, found
