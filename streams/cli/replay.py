"""`replay`. Its work is imported when it runs, so that `--help` is quick."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streams.cli.options import Files, Json, reads_files
from streams.cli.terminal import printable, tell
from streams.errors import InputError

if TYPE_CHECKING:
    from streams.alarms.alarm import Alarm
    from streams.alarms.storm import Storm
    from streams.config import Kind, StreamConfig
    from streams.files.options import ReadOptions


@reads_files
def replay(
    files: Files,
    options: "ReadOptions",
    arl: Annotated[float | None, Option(metavar="N", help="Mean rows between false alarms.")] = None,
    period: Annotated[str | None, Option(metavar="1d|1w|1y", help="Fold one series into a curve a period.")] = None,
    time_zone: Annotated[str | None, Option(metavar="ZONE", help="Whose clock the periods follow.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="Take a stream's settings from here.")] = None,
    stream: Annotated[str | None, Option(metavar="NAME", help="Which of the config's streams.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page of pictures.")] = None,
    labels: Annotated[str | None, Option(metavar="COLUMN", help="Score the alarms against known changes.")] = None,
    as_json: Json = False,
) -> None:
    """Find the changes in files, as a worker would, with no broker."""
    import msgspec

    from streams.cli.backtest import Backtest
    from streams.cli.output import show_alarm
    from streams.cli.progress import progress_bar
    from streams.cli.table import alarm_table, verdict
    from streams.files.reading import checked_files, read_files
    from streams.files.replay import Replay

    given = {"arl": arl, "period": period, "time_zone": time_zone}
    if labels:
        options = replace(options, ignore=(*options.ignore, labels))
    with ExitStack() as stack:
        named = _stream(options.kind or "sensor", config, stream, given) if config and Path("-") in files else None
        files = stack.enter_context(checked_files(files, replace(options, stream=named) if named else options))
        streams = {kind: _stream(kind, config, stream, given) for kind in map(options.kind_of, files)}
        backtest = stack.enter_context(Backtest(streams, report, labels))
        replays: dict[Kind, Replay] = {}
        alarms: list[Alarm] = []
        storms: list[Storm] = []
        try:
            for kind, settings in streams.items():
                paths, as_stream = (
                    [path for path in files if options.kind_of(path) == kind],
                    replace(options, stream=settings),
                )
                replays[kind] = Replay(settings, paths, backtest.tell, backtest.tap(kind))
                batches = backtest.follow(paths, as_stream, read_files(paths, as_stream, backtest.tell, progress_bar))
                for alarm in replays[kind].run(batches):
                    alarms.append(alarm)
                    if as_json:
                        show_alarm(alarm, as_json)
                storms += replays[kind].storms(alarms)
        finally:
            if alarms and not as_json:
                print(*alarm_table(alarms), sep="\n", flush=True)
        for storm in storms:
            print(msgspec.json.encode(storm).decode() if as_json else printable(f"storm: {storm.summary}"), flush=True)
        training = {kind: settings.new_detector().settings.training for kind, settings in streams.items()}
        alarmed = {alarm.key for alarm in alarms}
        keys = [
            (rows, training[kind], key.decode(errors="backslashreplace") in alarmed)
            for kind, run in replays.items()
            for key, rows in run.pipeline.rows_seen().items()
        ]
        for line in verdict(len(alarms), keys, backtest.noun):
            tell(line)
        backtest.finish(alarms, replays)


def _stream(kind: "Kind", config: Path | None, name: str | None, given: Mapping[str, object]) -> "StreamConfig":
    from pydantic import ValidationError

    from streams.config import StreamConfig, first_problem, load_config

    settings: dict[str, object] = {"topic": "replay", "name": name or kind, "kind": kind}
    if config:
        streams = [s for s in load_config(config).streams if (s.name == name if name else s.kind == kind)]
        if len(streams) != 1:
            wanted = f"named {name!r}" if name else f"of kind {kind}"
            raise InputError(f"{config} has {len(streams)} streams {wanted}; choose one with --stream or --kind")
        if streams[0].kind != kind:
            raise InputError(f"stream {name!r} is of kind {streams[0].kind}; give --kind {streams[0].kind}")
        settings = streams[0].model_dump()
    if given["arl"] is not None:
        settings |= dict.fromkeys(("alpha", "false_alarms_per_day", "expected_rows_per_second"))
    settings |= {name: value for name, value in given.items() if value is not None}
    try:
        return StreamConfig.model_validate(settings)
    except ValidationError as error:
        raise InputError(first_problem(error)) from error
