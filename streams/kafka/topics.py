"""Finds topics, and makes those that are missing."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import product
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewPartitions, NewTopic

from streams.errors import ClusterError
from streams.kafka.clients import TIMEOUT_SECONDS, Cluster, connect, metadata
from streams.kafka.rights import DeniedError

log = logging.getLogger(__name__)

_BROKER_DEFAULT = -1
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
_SETTINGS_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

# Settings that a topic can do without, each with its values from the best to the worst.
Preferred = Mapping[str, Sequence[str]]


class Topics:
    def __init__(self, cluster: Cluster, may_create: bool = True, replicas: int | None = None) -> None:
        self._cluster, self._may_create, self._replicas = cluster, may_create, replicas or _BROKER_DEFAULT
        self._admin = connect(cluster)

    def names(self) -> list[str]:
        return list(metadata(self._admin, self._cluster).topics)

    def count(self, name: str) -> int:
        """The topic's number of partitions, or 0 if it is missing. Raises DeniedError if it is hidden."""
        found = metadata(self._admin, self._cluster, name).topics[name]
        if found.error and found.error.code() in _DENIED:
            raise DeniedError("Describe", "topic", name)
        return len(found.partitions)

    def ensure(
        self,
        name: str,
        partitions: int | None = None,
        config: Mapping[str, str] | None = None,
        preferred: Preferred | None = None,
    ) -> int:
        """Returns the topic's number of partitions. The arguments apply only if it has to be made."""
        if count := self.count(name):
            return count
        if not self._may_create:
            raise ClusterError(f"topic {name} is missing, and topic_allow_declare is off; `check` says how to make it")
        if self._has_controller():
            given = self._create(name, partitions, config, preferred)
            without = [setting for setting in preferred or () if setting not in given]
            log.info("asked the cluster to create topic %s%s", name, "".join(f", without {it}" for it in without))
        else:
            metadata(connect(self._cluster, {"allow.auto.create.topics": True}), self._cluster, name)
        return self._await_partitions(name, 1)

    def rehearse(
        self, name: str, partitions: int | None, config: Mapping[str, str], preferred: Preferred
    ) -> dict[str, str] | None:
        """Raises what making the topic would, and makes nothing. Returns the settings that it would have, if known."""
        return self._create(name, partitions, config, preferred, dry_run=True) if self._has_controller() else None

    def _create(
        self,
        name: str,
        partitions: int | None,
        config: Mapping[str, str] | None,
        preferred: Preferred | None,
        dry_run: bool = False,
    ) -> dict[str, str]:
        """Returns the settings that the cluster took: `config`, and the best of `preferred` that its policy allows."""
        for extras in _choices(preferred or {}):
            settings = {**extras, **(config or {})}
            topic = NewTopic(name, partitions or _BROKER_DEFAULT, self._replicas, config=settings)
            error = _error_of(self._admin.create_topics([topic], validate_only=dry_run)[name])
            if error is None or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return settings
            if error.code() in _DENIED:
                raise DeniedError("Create", "topic", name)
            if not (extras and error.code() in _SETTINGS_REFUSED):
                asked = "".join(f" with {setting}={value}" for setting, value in settings.items())
                raise ClusterError(f"cannot create topic {name}{asked}: {error.str()}")
        raise AssertionError("the last choice has no extras")

    def grow(self, name: str, partitions: int) -> None:
        error = _error_of(self._admin.create_partitions([NewPartitions(name, partitions)])[name])
        if error and error.code() in _DENIED:
            raise DeniedError("Alter", "topic", name)
        if error and error.code() != KafkaError.INVALID_PARTITIONS:  # another worker got there first
            raise ClusterError(f"cannot grow topic {name} to {partitions} partitions: {error.str()}")
        log.info("asked the cluster to grow topic %s to %d partitions", name, partitions)
        self._await_partitions(name, partitions)

    def _has_controller(self) -> bool:
        """librdkafka's mock cluster has none, and makes a topic only when asked about it."""
        cluster = metadata(self._admin, self._cluster)
        return cluster.controller_id in cluster.brokers

    def _await_partitions(self, name: str, least: int) -> int:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (count := self.count(name)) < least:
            if time.monotonic() > deadline:
                raise ClusterError(f"topic {name} is missing, or has fewer than {least} partitions")
            time.sleep(0.2)
        return count


def _choices(preferred: Preferred) -> Iterator[dict[str, str]]:
    """From all the best values down to none.

    >>> list(_choices({"a": ["2", "1"]}))
    [{'a': '2'}, {'a': '1'}, {}]
    """
    for values in product(*([*its, None] for its in preferred.values())):
        yield {setting: value for setting, value in zip(preferred, values, strict=True) if value}


def _error_of(request: "Future[Any]") -> KafkaError | None:
    try:
        request.result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None
