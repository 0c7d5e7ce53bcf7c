"""The work of the agent that keeps a source topic's open incidents, and publishes its storms.

Every worker writes a short event for each of its notices to one partition, whose order is then the same for whoever
reads it. Even the passing of time is an event there, so a storm's notices come out the same after a crash.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from streams.incidents.event import Event
from streams.incidents.table import IncidentTable, decode_event
from streams.records.record import Record
from streams.worker.outbox import Outbox
from streams.worker.table import TablePartition

log = logging.getLogger(__name__)

# The table is saved as one state, so that a crash leaves all of the old one or all of the new.
TABLE_KEY = b"incidents"
_SLICE_EVENTS = 1000


class StormAgent:
    def __init__(self, saved: TablePartition, outbox: Outbox) -> None:
        self._outbox, self._is_saved = outbox, True
        try:
            self.table = IncidentTable.load(saved.load(TABLE_KEY))
        except ValueError as error:
            log.error("the list of open incidents cannot be read, so it starts afresh: %s", error)
            self.table = IncidentTable()

    def apply(self, records: Sequence[Record]) -> int:
        """Applies the first of the records, and returns how many."""
        for record in records[:_SLICE_EVENTS]:
            self.table.offset, self._is_saved = record.offset + 1, False
            with suppress(ValueError):  # written by something other than a worker
                for notice in self.table.apply(decode_event(record.value or b"")):
                    self._outbox.add_notice(notice.key.encode(), notice)
        return min(len(records), _SLICE_EVENTS)

    def tell_time(self, caught_up: float) -> None:
        """All events from before `caught_up` must have been applied."""
        if self.table.due <= caught_up:
            self._outbox.add_event(Event(f"time {time.time_ns()}", caught_up))

    def take_changed(self) -> dict[bytes, bytes | None]:
        was_saved, self._is_saved = self._is_saved, True
        return {} if was_saved else {TABLE_KEY: self.table.dump()}
