"""The `[kafka]` table."""

from typing import Literal

from pydantic import Field

from streams.config.security import SecurityConfig
from streams.config.table import Addresses, Table, TopicName

# A dead letter is its record and a few more headers, uncompressed, so it can be larger than the source allowed.
LARGEST_MESSAGE = 16 * 1024 * 1024
# Event Hubs answers a request of over 1,046,528 bytes by closing the connection, which looks like an outage.
LARGEST_REQUEST = 1_000_000


class KafkaConfig(Table):
    brokers: Addresses
    group: TopicName = "shiftwatch"  # it is part of the changelog topics' names
    start_from: Literal["earliest", "latest"] = "earliest"
    alarm_topic: TopicName = "shiftwatch.alarms"
    previous_alarm_topic: TopicName | None = None  # while workers that still send there are being replaced
    dead_letter_topic: TopicName = "shiftwatch.dead-letters"
    max_message_bytes: int | None = Field(default=None, ge=32 * 1024)
    security: SecurityConfig = SecurityConfig()

    @property
    def largest_message(self) -> int:
        return self.max_message_bytes or (LARGEST_REQUEST if ".servicebus." in self.brokers else LARGEST_MESSAGE)
