"""`check` and `init`. Their work is imported when they run, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streams import names
from streams.cli.options import Brokers, ClusterFile, ConfigFile, checked
from streams.cli.terminal import printable, tell
from streams.errors import ClusterError, InputError


def check(config: ConfigFile) -> None:
    """Say what would stop a config from working on its cluster."""
    if failures := _show_findings(config):
        raise ClusterError(failures[0] + (f" (and {len(failures) - 1} more)" if failures[1:] else ""))


def _show_findings(path: Path) -> list[str]:
    """Returns the failures."""
    from streams.config import load_config
    from streams.operating.check import check

    failures = []
    for level, text in check(load_config(path)):
        print(printable(f"{level:4}  {names.without_secrets(text)}"), flush=True)
        failures += [text] * (level == "fail")
    return failures


def init(
    output: Annotated[Path, Argument(metavar="[OUT.toml]", help="It must not exist yet.")] = Path("shiftwatch.toml"),
    topic: Annotated[list[str] | None, Option(metavar="NAME", help="Give it once for each topic to watch.")] = None,
    brokers: Brokers = None,
    config: ClusterFile = None,
    registry: Annotated[str | None, checked(names.url, metavar="URL", help="A schema registry.")] = None,
) -> None:
    """Write a first config from a sample of live records."""
    from streams.config import load_connections
    from streams.operating.first_config import first_config

    if output.exists():
        raise InputError(f"{output} exists; name another file")
    text = first_config(load_connections(config, brokers, registry), topic or [])
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output}: {error.strerror}") from error
    _show_findings(output)
    tell(f"wrote {output}; read it over, then: shiftwatch run {output}")
