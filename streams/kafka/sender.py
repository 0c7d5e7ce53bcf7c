"""Produces device records."""

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streams.errors import ClusterError
from streams.kafka.clients import Cluster, client_settings
from streams.kafka.rights import DeniedError
from streams.records.record import Headers


class Sender:
    """Keeps each key's records in order. Nothing is known to have arrived until `finish` returns."""

    def __init__(self, cluster: Cluster) -> None:
        self._failure: str | None = None
        self._producer = Producer(
            {
                **client_settings(cluster),
                "enable.idempotence": True,
                "partitioner": "murmur2_random",  # as Java's clients do, so that a key has one partition
                "linger.ms": 20,
                "message.timeout.ms": 60_000,
                "delivery.report.only.error": True,
                "on_delivery": self._failed,
            }
        )

    def send(self, topic: str, key: bytes | None, value: bytes, headers: Headers = ()) -> None:
        while True:
            try:
                return self._producer.produce(topic, value, key, headers=list(headers))
            except BufferError:
                self.check(0.05)
            except KafkaException as error:
                raise ClusterError(f"a record was refused: {_cause(error.args[0], topic)}") from error

    def check(self, wait: float = 0) -> None:
        self._producer.poll(wait)
        if self._failure:
            raise ClusterError(f"a record was not delivered: {self._failure}")

    def finish(self) -> None:
        while self._producer.flush(0.1):
            self.check()
        self.check()

    def _failed(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._failure:
            self._failure = _cause(error, message.topic() or "")


def _cause(error: KafkaError, topic: str) -> str:
    denied = error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
    return str(DeniedError("Write", "topic", topic)) if denied else error.str()
