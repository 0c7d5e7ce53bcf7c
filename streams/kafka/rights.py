"""Words a refusal by Kafka's authorizer, which itself names neither the right nor, often, the resource."""

from typing import Literal

from confluent_kafka import KafkaError

from streams.errors import ClusterError

Right = Literal["Read", "Write", "Create", "Alter", "Describe", "DescribeConfigs"]


class DeniedError(ClusterError):
    def __init__(self, right: Right, kind: Literal["topic", "group"], name: str) -> None:
        super().__init__(f"this login lacks the right {right} on {kind} {name}")


def unreadable(topic: str, error: KafkaError) -> ClusterError:
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return DeniedError("Read", "topic", topic)
    return ClusterError(f"cannot read {topic}: {error.str()}")
