"""Options that several commands share. Nothing heavy is imported here, so that `--help` is quick."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from streams import names

if TYPE_CHECKING:
    from streams.files.options import ReadOptions

Kind = StrEnum("Kind", ["sensor", "audio", "curve"])
Decimal = StrEnum("Decimal", ["point", "comma"])
Features = StrEnum("Features", {"mfcc": "mfcc", "log_mel": "log-mel"})


def checked(check: Callable[[str], str], *spellings: str, **option: Any) -> Any:
    def parse(text: str) -> str:
        try:
            return check(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error

    return Option(*spellings, parser=parse, **option)


Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="CSV, Parquet, Excel, JSON Lines or sound files, or - for standard input."),
]
Brokers = Annotated[str | None, checked(names.addresses, metavar="HOST:PORT", help="Kafka's address.")]
ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A TOML file.")]
ClusterFile = Annotated[Path | None, Option(metavar="FILE", help="Take Kafka's address and security from here.")]
Json = Annotated[bool, Option("--json", help="Print one JSON alarm a line, and nothing else.")]
Duration = Annotated[float | None, Option(min=0, metavar="SECONDS", help="Stop after this long.")]


def _read_options(
    kind: Annotated[Kind | None, Option(help="Default: audio for a sound file, else sensor.")] = None,
    key: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns that name the device. Default: the file's stem.")
    ] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="Join all the files as this one device's.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook. Default: the longest.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Default: the evident one.")] = None,
    time_format: Annotated[
        str | None,
        Option(metavar="FORMAT", help="How a table spells its times: as for strptime, epoch or spreadsheet."),
    ] = None,
    fields: Annotated[str, Option(metavar="A,B", help="Watch only these columns.")] = "",
    ignore: Annotated[str, Option(metavar="A,B", help="Watch all but these columns.")] = "",
    missing: Annotated[str, Option(metavar="A,B", help="Cells that mean no value, besides NA and the like.")] = "",
    decimal: Annotated[Decimal | None, Option(help="The decimal mark. Default: the evident one.")] = None,
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether a CSV names its columns.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Default: UTF-8.", show_default=False)] = "utf-8-sig",
    features: Annotated[Features, Option(help="What a sound file is turned into.")] = Features.mfcc,
) -> "ReadOptions":
    from streams.files.options import ReadOptions

    return ReadOptions(
        kind=kind and kind.value,  # type: ignore[arg-type]
        key=tuple(key or ()),
        device=device,
        sheet=sheet,
        time=time,
        time_format=time_format,
        fields=_listed(fields),
        ignore=_listed(ignore),
        missing=_listed(missing),
        decimal=decimal,
        header=header,
        encoding=encoding,
        features=features,
    )


def _listed(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that say how files are read, gathered in its parameter `options`."""
    shared = inspect.signature(_read_options).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]

    @wraps(command)
    def with_options(**given: Any) -> None:
        options = _read_options(**{name: given.pop(name) for name in shared})
        command(options=replace(options, several=len(given["files"]) > 1), **given)

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
