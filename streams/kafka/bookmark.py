"""A follower's place in a topic, kept as a consumer group's offsets."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streams.errors import ClusterError
from streams.kafka.clients import TIMEOUT_SECONDS
from streams.kafka.rights import DeniedError

log = logging.getLogger(__name__)

# Kafka forgets offsets that have not been committed for a week.
_REFRESH_SECONDS = 3600


class Bookmark:
    def __init__(self, consumer: Consumer, topic: str, group: str) -> None:
        self._consumer, self._topic, self._group, self._refresh = consumer, topic, group, 0.0
        self._next: dict[int, int] = {}

    def open(self, partitions: Iterable[int], from_start: bool) -> list[TopicPartition]:
        """Where each partition is to be read from. It is saved at once, so that "latest" outlasts a restart."""
        try:
            places = self._consumer.committed([TopicPartition(self._topic, at) for at in partitions], TIMEOUT_SECONDS)
            for place in places:
                if place.error:  # which must not pass for a group that has no place yet
                    raise KafkaException(place.error)
                if place.offset < 0:
                    place.offset = self._consumer.get_watermark_offsets(place, TIMEOUT_SECONDS)[0 if from_start else 1]
            self._next |= {place.partition: place.offset for place in places}
            self._commit()
        except KafkaException as error:
            raise ClusterError(f"cannot keep a place in {self._topic}: {self._cause(error)}") from error
        return places

    def move(self, partition: int, offset: int) -> None:
        self._next[partition], self._refresh = offset, 0.0
        self.keep()

    def keep(self) -> None:
        if self._next and time.monotonic() >= self._refresh:
            try:
                self._commit()
            except KafkaException as error:
                log.warning("the place in %s is not saved yet: %s", self._topic, self._cause(error))

    def _cause(self, error: KafkaException) -> str:
        if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return str(DeniedError("Read", "group", self._group))
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return str(DeniedError("Read", "topic", self._topic))
        return str(error.args[0].str())

    def _commit(self) -> None:
        places = [TopicPartition(self._topic, partition, offset) for partition, offset in self._next.items()]
        self._consumer.commit(offsets=places, asynchronous=False)
        self._refresh = time.monotonic() + _REFRESH_SECONDS
