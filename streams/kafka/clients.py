"""Settings that every confluent-kafka client here shares, and a first contact that explains its failure."""

import logging
import re
import time
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from streams.config import KafkaConfig, SecurityConfig
from streams.config.secrets import reveal
from streams.errors import ClusterError, InputError

TIMEOUT_SECONDS = 15
# A bare address is a cluster with no security.
Cluster = KafkaConfig | str

_HOPELESS = {KafkaError._AUTHENTICATION, KafkaError._SSL}
_CHATTER = re.compile(r"^\S+: | \(after \d+ms in state .*")


def client_settings(cluster: Cluster) -> dict[str, Any]:
    return {
        "bootstrap.servers": _address(cluster),
        "client.id": "shiftwatch",
        "allow.auto.create.topics": False,  # or asking about a topic would make it, with the broker's settings
        "socket.keepalive.enable": True,  # Azure drops a connection that is idle for 4 minutes, and tells neither end
        "logger": logging.getLogger("librdkafka"),
        **({} if isinstance(cluster, str) else _security_settings(cluster.security)),
    }


def _address(cluster: Cluster) -> str:
    return cluster if isinstance(cluster, str) else cluster.brokers


def _security_settings(security: SecurityConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "security.protocol": security.protocol,
        "sasl.mechanism": security.mechanism,
        "sasl.username": security.username,
        "sasl.password": reveal(security.password),
        "ssl.ca.location": security.ca_file,
        "ssl.certificate.location": security.cert_file,
        "ssl.key.location": security.key_file or security.cert_file,
        "ssl.key.password": reveal(security.key_password),
    }
    settings = {name: str(value) for name, value in settings.items() if value}
    if security.uses_tls:
        settings["ssl.endpoint.identification.algorithm"] = "https"
        try:
            security.ssl_context()  # librdkafka would report a wrong file as a stack of OpenSSL errors
        except ValueError as error:
            raise InputError(f"kafka.security: {error}") from error
    if security.mechanism == "OAUTHBEARER":
        from streams.kafka.tokens import Tokens

        tokens = Tokens(security)
        tokens()  # a failure inside the callback would show only as a timeout
        settings["oauth_cb"] = lambda _: (*tokens(), security.client_id or "shiftwatch", security.extensions)
    return settings


def connect(cluster: Cluster, more: dict[str, Any] | None = None) -> AdminClient:
    """Waits for a broker that is not there yet, but not for one that refuses the certificate or the login."""
    errors: list[KafkaError] = []
    settings: dict[str, Any] = client_settings(cluster) | {"error_cb": errors.append, "log_level": 0} | (more or {})
    admin = AdminClient(settings)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    wait = 0.5
    while True:
        try:
            admin.list_topics(timeout=min(wait, max(0.5, deadline - time.monotonic())))
            return admin
        except KafkaException as failure:
            admin.poll(0)
            causes = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN] or failure.args
        hopeless = [error for error in causes if error.code() in _HOPELESS]
        if hopeless or time.monotonic() > deadline:
            cause = _CHATTER.sub("", (hopeless or causes)[-1].str())
            raise ClusterError(f"cannot reach Kafka at {_address(cluster)}: {cause}")
        wait *= 2


def metadata(client: Any, cluster: Cluster, topic: str | None = None) -> Any:
    try:
        return client.list_topics(topic, timeout=TIMEOUT_SECONDS)
    except KafkaException as error:
        raise ClusterError(f"cannot reach Kafka at {_address(cluster)}: {error.args[0].str()}") from error
