"""`keys` and `reset`. Their work is imported when they run, so that `--help` is quick."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streams.cli.options import ConfigFile
from streams.cli.terminal import printable, tell
from streams.errors import InputError
from streams.names import counted, listing

if TYPE_CHECKING:
    from streams.config import Config, StreamConfig
    from streams.operating.keys import KeyState

StreamName = Annotated[str | None, Option(metavar="NAME", help="Default: every stream.")]
_HEADINGS = ("stream", "key", "partition", "state", "rows", "last record")


def keys(
    config: ConfigFile,
    key: Annotated[str | None, Argument(metavar="[KEY]", help="Show all that is known of this one.")] = None,
    stream: StreamName = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List the keys being watched, as of their last checkpoint."""
    import msgspec

    found = _find(config, stream, key)[1]
    states = sorted((state for _, _, state in found), key=lambda state: (state.stream, state.key))
    if as_json:
        lines = [msgspec.json.encode(state).decode() for state in states]
    elif key is None:
        lines = _table(states)
    else:
        lines = [line for state in states for line in _details(state)]
    for line in lines:
        print(line)
    copies = Counter((state.stream, state.key) for state in states)
    tell(f"{counted(len(copies), 'key')}, {sum(state.state == 'warming' for state in states):,} warming")
    if split := [name for (_, name), count in copies.items() if count > 1]:
        tell(f"split between partitions, with a detector on each: {listing(split)}; set repartition = true")


def reset(
    config: ConfigFile,
    key: Annotated[str, Argument(metavar="KEY", help="As `keys` shows it.")],
    stream: Annotated[str | None, Option(metavar="NAME", help="Needed if several have this key.")] = None,
) -> None:
    """Have a key learn afresh from its next records, as after maintenance."""
    from streams.worker.resets import request_reset

    settings, found = _find(config, stream, key)
    if len(streams := sorted({owner.name for owner, _, _ in found})) > 1:
        raise InputError(f"streams {listing(streams)} each have the key {key!r}; choose one with --stream")
    partitions: dict[bytes, list[int]] = defaultdict(list)
    for _, raw, state in found:
        partitions[raw].append(state.partition)
    for raw, held in partitions.items():
        request_reset(settings, found[0][0], raw, held)
    tell(f"{streams[0]}/{key} will learn afresh from the records that come after now")


def chosen_streams(path: Path, name: str | None) -> tuple["Config", list["StreamConfig"]]:
    from streams.config import load_config

    config = load_config(path)
    if not (streams := [stream for stream in config.streams if name in (None, stream.name)]):
        raise InputError(f"{path} has no stream {name!r}; it has {listing([it.name for it in config.streams])}")
    return config, streams


def _find(
    path: Path, name: str | None, key: str | None
) -> tuple["Config", list[tuple["StreamConfig", bytes, "KeyState"]]]:
    from streams.operating.keys import key_states

    config, streams = chosen_streams(path, name)
    found = [
        (stream, raw, state)
        for stream in streams
        for raw, state in key_states(config, stream)
        if key in (None, state.key, printable(state.key))
    ]
    if key is not None and not found:
        raise InputError(f"no key {key!r} has been saved; a new one shows after its first checkpoint")
    return config, found


def _table(states: list["KeyState"]) -> list[str]:
    cells = [(it.stream, it.key, it.partition, it.state, f"{it.rows:,}", it.last_record or "") for it in states]
    return aligned(_HEADINGS, cells)


def aligned(headings: Sequence[str], cells: Sequence[Sequence[object]]) -> list[str]:
    rows = [[printable(str(cell)) for cell in row] for row in [headings, *cells]]
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if cells else []


def _details(state: "KeyState") -> list[str]:
    facts = {name: getattr(state, name) for name in state.__struct_fields__}
    facts["fields"] = state.fields and ", ".join(state.fields)
    return [printable(f"{name.replace('_', ' '):12}{fact}") for name, fact in facts.items() if fact is not None]
