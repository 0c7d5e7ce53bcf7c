"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import io
import os
import signal
import sys
from enum import StrEnum
from typing import Annotated

import typer
from typer import Option

from streams import names
from streams.cli.incident_commands import accept, incidents, mute
from streams.cli.key_commands import keys, reset
from streams.cli.logs import configure_logging, report_failure
from streams.cli.options import Brokers, ClusterFile, ConfigFile, Duration, Json, checked
from streams.cli.replay import replay
from streams.cli.send import send
from streams.cli.setup_commands import check, init
from streams.errors import ClusterError, InputError

app = typer.Typer(
    help="Change alarms for every device on a Kafka topic.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Start = StrEnum("Start", ["earliest", "latest"])
Level = StrEnum("Level", ["debug", "info", "warning", "error"])
LogFormat = StrEnum("LogFormat", ["text", "json"])
Logs = Annotated[LogFormat, Option(envvar="SHIFTWATCH_LOG_FORMAT", help="How to write the log.")]
Forward = Annotated[
    str | None,
    checked(
        names.url, metavar="URL", envvar="SHIFTWATCH_FORWARD_URL", help="A webhook, Alertmanager, PagerDuty or Slack."
    ),
]


@app.command()
def demo(duration: Duration = None, as_json: Json = False) -> None:
    """Watch simulated devices on an embedded broker."""
    from streams.cli import live_commands

    configure_logging("WARNING")
    live_commands.demo(duration, as_json)


@app.command()
def run(
    config: ConfigFile,
    log_level: Annotated[Level, Option(envvar="SHIFTWATCH_LOG_LEVEL", help="How much to log.")] = Level.info,
    log_format: Logs = LogFormat.text,
) -> None:
    """Run one worker. More with the same config share the partitions."""
    configure_logging(log_level.upper(), log_format == LogFormat.json)
    from streams.config import load_config

    settings = load_config(config)
    from streams.worker.run import run_worker

    run_worker(settings)


for command in (init, check, keys, incidents, mute, accept, reset, replay, send):
    app.command()(command)


@app.command()
def alarms(
    brokers: Brokers = None,
    config: ClusterFile = None,
    topic: Annotated[str | None, checked(names.topic, metavar="NAME", help="Default: shiftwatch.alarms.")] = None,
    start_from: Annotated[Start, Option(help="Whether to print past alarms first.")] = Start.earliest,
    forward: Forward = None,
    duration: Duration = None,
    as_json: Json = False,
    log_format: Logs = LogFormat.text,
) -> None:
    """Follow the alarm topic, and perhaps deliver it."""
    from streams.cli import live_commands
    from streams.config import load_connections
    from streams.forwarding.endpoint import Endpoint
    from streams.forwarding.forwarder import Forwarder
    from streams.kafka.follower import follow

    configure_logging("INFO", log_format == LogFormat.json)
    connections = load_connections(config, brokers)
    kafka, stop, from_start = connections.kafka, live_commands.after(duration), start_from == Start.earliest
    if forward:
        endpoint = Endpoint(forward, connections.forward)
        messages = Forwarder(kafka, topic or kafka.alarm_topic, endpoint, stop).run(from_start)
    else:
        messages = follow(kafka, topic or kafka.alarm_topic, stop, from_start)
    live_commands.show_notices(messages, as_json)


@app.command()
def simulate(brokers: Brokers = None, config: ClusterFile = None, duration: Duration = None) -> None:
    """Send the demo's simulated devices to a cluster of your own."""
    from streams.cli.live_commands import after
    from streams.config import load_connections
    from streams.demo.devices import fleet, simulate
    from streams.kafka.topics import Topics

    topics = Topics(kafka := load_connections(config, brokers).kafka)
    for topic in {device.topic for device in fleet()}:
        topics.ensure(topic)
    simulate(kafka, after(duration))


# These run until they are stopped, so being stopped is how they finish.
_ENDLESS = {"demo", "run", "alarms", "simulate"}


def main() -> None:
    # Batches are too small to gain from BLAS threads, whose idle spinning costs CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # JSON is UTF-8 in every locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="shiftwatch", standalone_mode=False)
    except (InputError, ClusterError) as error:
        report_failure(str(error))
        status = 2 if isinstance(error, InputError) else 1
    except typer.TyperException as error:
        report_failure(error.format_message())
        status = 2
    sys.exit(int(sys.argv[1] not in _ENDLESS) if status == 128 + signal.SIGINT else status)
