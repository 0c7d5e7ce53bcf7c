"""Follows the end of a topic in the background. Whatever goes wrong here, the rest of the program carries on."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from streams.config import KafkaConfig
from streams.errors import ClusterError, InputError
from streams.kafka.clients import TIMEOUT_SECONDS, client_settings, metadata

log = logging.getLogger(__name__)

_POLL_SECONDS, _RETRY_SECONDS, _LOOK_FOR_PARTITIONS_SECONDS = 0.2, 5, 30
# librdkafka's RD_KAFKA_OFFSET_TAIL(n), which its Python binding does not export, is this less n.
_OFFSET_TAIL = -2000
EVERYTHING = -1


class Tail(threading.Thread):
    """Gives `take` about the `last` so many records, then each new one. `problem` says why it cannot, if so.

    `user` names, in the log, what needs the topic.
    """

    def __init__(self, kafka: KafkaConfig, topic: str, last: int, take: Callable[[Message], None], user: str) -> None:
        super().__init__(name=f"tail-{topic}", daemon=True)
        self._kafka, self._topic, self._last, self._take = kafka, topic, last, take
        self._user, self.began_late = user, False
        self._closing, self._starting = threading.Event(), threading.Lock()
        self.caught_up = threading.Event()
        self.problem: str | None = None

    def close(self) -> None:
        self._closing.set()
        if self.is_alive():
            self.join(5 * _POLL_SECONDS)

    def open(self, seconds: float) -> bool:
        """Starts it if need be, waits up to that long, and says whether it has reached the end."""
        with self._starting:
            if self.ident is None:
                self.start()
        return self.caught_up.wait(0 if self.problem else seconds)

    def tend(self) -> None:
        """Runs on the thread before each poll."""

    def run(self) -> None:
        while not self._closing.is_set():
            try:
                self._read()
            except (ClusterError, InputError, KafkaException) as error:
                cause = error.args[0].str() if isinstance(error, KafkaException) else error
                if self.problem is None:
                    log.warning("%s cannot use topic %s, and will keep trying: %s", self._user, self._topic, cause)
                self.problem = f"cannot use topic {self._topic}: {cause}"
                self.caught_up.clear()
                self._closing.wait(_RETRY_SECONDS)

    def _read(self) -> None:
        settings = {
            **client_settings(self._kafka),
            "group.id": self._kafka.group,  # never joined; it is the name that the ACLs allow
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": round(1000 * _POLL_SECONDS),
            "queued.max.messages.kbytes": 4096,
            "log_level": 0,  # the main client reports on the cluster
        }
        with closing(Consumer(settings)) as consumer:
            behind = partitions = self._partitions_of(consumer)
            looked = time.monotonic()
            start = {0: OFFSET_END, EVERYTHING: OFFSET_BEGINNING}.get(
                self._last, _OFFSET_TAIL - self._last // len(behind)
            )
            if self._last > 0:
                spans = (
                    consumer.get_watermark_offsets(TopicPartition(self._topic, at), TIMEOUT_SECONDS) for at in behind
                )
                self.began_late = any(end - first > self._last // len(behind) for first, end in spans)
            consumer.assign([TopicPartition(self._topic, partition, start) for partition in behind])
            while not self._closing.is_set():
                self.tend()
                if time.monotonic() - looked > _LOOK_FOR_PARTITIONS_SECONDS:
                    if self._partitions_of(consumer) != partitions:
                        return  # to start again with them all
                    looked = time.monotonic()
                if (message := consumer.poll(_POLL_SECONDS)) is None:
                    continue
                if (error := message.error()) is None:
                    self._take(message)
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif not (behind := behind - {message.partition()}):
                    self.problem = None
                    self.caught_up.set()

    def _partitions_of(self, consumer: Consumer) -> set[int]:
        found = metadata(consumer, self._kafka, self._topic).topics[self._topic]
        if found.error:
            raise KafkaException(found.error)
        return set(found.partitions)
