"""What the cluster's topics allow, as far as it shows their settings."""

import math
from collections.abc import Mapping

from streams.config import KafkaConfig

# For a batch's and a record's framing, the headers, and a key of the greatest length.
_FRAMING_BYTES = 8 * 1024


class Limits:
    """`settings` has those of each topic that this login may describe."""

    def __init__(self, kafka: KafkaConfig, settings: Mapping[str, Mapping[str, str]] | None = None) -> None:
        self._kafka, self.settings = kafka, dict(settings or {})

    def batch_bytes(self, topic: str) -> int:
        allowed = float(self.settings.get(topic, {}).get("max.message.bytes", math.inf))
        return int(min(self._kafka.largest_message, allowed))

    def value_bytes(self, topic: str) -> int:
        batch = self.batch_bytes(topic)
        return max(batch // 2, batch - _FRAMING_BYTES)
