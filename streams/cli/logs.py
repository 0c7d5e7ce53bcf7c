"""The log, on standard error, as text or as JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from streams.cli.terminal import printable, tell
from streams.names import without_secrets

log = logging.getLogger(__name__)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_secrets(record.getMessage()),
        }
        if record.exc_info:
            entry["exception"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(entry)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def report_failure(cause: str) -> None:
    """A command's last line. A JSON log holds nothing but JSON."""
    if any(isinstance(handler.formatter, _JsonFormatter) for handler in logging.root.handlers):
        log.critical("%s", cause)
    else:
        tell(f"shiftwatch: {without_secrets(cause)}")


def configure_logging(level: str, as_json: bool = False) -> None:
    """Faust and the Kafka clients narrate every step, so they are heard only from errors up, or when debugging."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    # Other libraries stay at warnings: the debug lines of the AWS and HTTP clients hold credentials.
    logging.basicConfig(level="WARNING", handlers=[handler])
    logging.captureWarnings(True)
    if as_json:
        sys.excepthook = lambda *error: log.critical("an unexpected failure", exc_info=error)
    logging.getLogger("streams").setLevel(level)
    for name in ("faust", "mode", "aiokafka", "streams.worker.faust_internals"):
        logging.getLogger(name).setLevel("DEBUG" if level == "DEBUG" else "ERROR")
    # It calls each missing topic an error, even one that is about to be made.
    logging.getLogger("aiokafka.cluster").setLevel("DEBUG" if level == "DEBUG" else "CRITICAL")
    # Its debug lines are whole requests, the login among them.
    logging.getLogger("aiokafka.conn").setLevel("INFO" if level == "DEBUG" else "ERROR")
