"""Builds the Faust app: for each topic that it reads, a table and an agent."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from faust.types import StreamT

from streams.config import Config
from streams.worker.credentials import faust_credentials
from streams.worker.faust_internals import BatchApp, BatchSchema
from streams.worker.limits import Limits
from streams.worker.membership import Identity
from streams.worker.partition import Batch
from streams.worker.topics import consumed_topics, incident_topic, needed_topics

_TOPIC_SETTINGS = {"topic_allow_declare", "topic_partitions", "topic_replication_factor"}
# Azure drops a connection that is idle for 4 minutes, and tells neither end.
_IDLE_MS = 180_000


def build_app(config: Config, folder: Path, limits: Limits) -> BatchApp:
    """Call it inside the event loop that will run the app."""
    tuning = config.faust.model_dump(exclude_none=True, exclude=_TOPIC_SETTINGS)
    tuning.setdefault("broker_heartbeat_interval", min(3, config.faust.broker_session_timeout / 3))
    tuning.setdefault("broker_request_timeout", max(90, config.faust.broker_session_timeout))
    written = [needed.name for needed in needed_topics(config) if "Write" in needed.rights]
    tuning["producer_max_batch_size"] = min(config.faust.producer_max_batch_size, *map(limits.batch_bytes, written))
    app = BatchApp(
        config.kafka.group,
        Identity.of(config.kafka),
        broker=[f"kafka://{address}" for address in config.kafka.brokers.split(",")],
        broker_credentials=faust_credentials(config.kafka.security),
        canonical_url="http://worker",  # a static member that comes back under another host name would fail a check
        store="rocksdb://",
        datadir=folder.absolute(),
        tabledir=folder.absolute(),
        consumer_auto_offset_reset="none",  # an offset that is out of range is the owner's to explain
        producer_acks=-1,
        producer_max_request_size=config.kafka.largest_message,
        consumer_connections_max_idle_ms=_IDLE_MS,
        producer_connections_max_idle_ms=_IDLE_MS,
        key_serializer="raw",
        value_serializer="raw",
        stream_recovery_delay=0,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        **tuning,
    )
    for topic in consumed_topics(config):
        app.Table(topic, key_type=bytes, value_type=bytes)
    return app


def add_agents(app: BatchApp, config: Config, apply: Callable[[Batch], Awaitable[None]]) -> None:
    async def watch(batches: StreamT[Batch]) -> Any:
        async for batch in batches:
            await apply(batch)

    for topic, stream in consumed_topics(config).items():
        work = "storms" if topic == incident_topic(config, stream) else "watch"
        app.agent(app.topic(topic, schema=BatchSchema(), acks=False), name=f"{work}-{topic}")(watch)
