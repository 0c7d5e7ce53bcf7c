"""`send`. Its work is imported when it runs, so that `--help` is quick."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from streams import names
from streams.cli.options import Brokers, ClusterFile, Files, checked, reads_files
from streams.cli.terminal import tell
from streams.names import counted

if TYPE_CHECKING:
    from streams.files.options import ReadOptions


@reads_files
def send(
    files: Files,
    options: "ReadOptions",
    topic: Annotated[str, checked(names.topic, metavar="NAME", help="It is made if it is missing.")],
    brokers: Brokers = None,
    config: ClusterFile = None,
) -> None:
    """Produce files to a topic as device records."""
    from streams.cli.progress import progress_bar
    from streams.config import load_connections
    from streams.files.plain_json import plain_records
    from streams.files.reading import checked_files, read_files
    from streams.kafka.sender import Sender
    from streams.kafka.topics import Topics

    kafka = load_connections(config, brokers).kafka
    sender, sent = None, 0
    with checked_files(files, options) as paths:
        try:
            for kind in dict.fromkeys(map(options.kind_of, paths)):
                its = [path for path in paths if options.kind_of(path) == kind]
                for batch in read_files(its, replace(options, keeps_lines=True), tell, progress_bar):
                    if sender is None:
                        Topics(kafka).ensure(topic)
                        sender = Sender(kafka)
                    for key, value in plain_records(batch, kind):
                        sender.send(topic, key, value)
                    sent += len(batch)
        finally:
            if sender:
                sender.finish()
                tell(f"sent {counted(sent, 'record')} to {topic}")
