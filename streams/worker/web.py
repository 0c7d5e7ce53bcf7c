"""Probes, metrics and the dashboard. Faust's own server is off, because it shows table contents to anyone."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from operator import attrgetter

from aiohttp import web
from faust.types import TP
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streams.config import WebConfig
from streams.config.web import is_loopback
from streams.errors import InputError
from streams.incidents.table import IncidentTable
from streams.pipeline.pipeline import Pipeline
from streams.web.dashboard.answers import Answers
from streams.web.dashboard.api import Dashboard
from streams.web.dashboard.fleet import Fleet
from streams.web.dashboard.questions import Mute
from streams.worker.context import Context
from streams.worker.owner import PartitionOwner
from streams.worker.partition import describe
from streams.worker.requests import send_request
from streams.worker.topics import incident_topic, queries_topic

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(context: Context, owner: PartitionOwner) -> AsyncIterator[str]:
    """Gives the address at which it listens."""
    config, registry = context.config.web, context.metrics.registry

    async def healthz(_: web.Request) -> web.Response:
        trouble = context.watchdog.overdue(share=0.5)
        return web.Response(text=f"{trouble}\n", status=503) if trouble else web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        trouble = _unready(context, owner)
        return web.Response(text=f"{trouble}\n", status=503) if trouble else web.Response(text="ready\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    site = web.Application()
    site.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    if config.dashboard:
        Dashboard(context.config, _fleet(context, owner), partial(send_request, context.config)).mount(site)
        if not (config.token or is_loopback(config.host)):
            log.info("the dashboard is closed, because web.bind is not loopback and web.token is not set")
    # A page's request may be waiting for other workers, which is no reason to delay a stop.
    runner = web.AppRunner(site, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        yield await _listen(runner, config)
    finally:
        await runner.cleanup()


def _unready(context: Context, owner: PartitionOwner) -> str | None:
    if context.missing_sources:
        return f"topic {context.missing_sources[0]} is missing"
    if unowned := context.unowned:
        return f"{describe(TP(*unowned[0]))} has no owner"
    return None if owner.ready else "joining or recovering"


class _Holdings:
    def __init__(self, context: Context, owner: PartitionOwner) -> None:
        self._owner, config = owner, context.config
        self._incident_topics = {stream.name: incident_topic(config, stream) for stream in config.streams}

    def pipelines(self) -> Mapping[tuple[str, int], Pipeline]:
        return {partition.tp: partition.pipeline for partition in self._owner.active}

    def incident_table(self, stream: str) -> IncidentTable | None:
        """If the topic has been given more partitions, only one of them has events."""
        topic = self._incident_topics.get(stream)
        tables = [it.storms.table for it in self._owner.active if it.storms and it.tp.topic == topic]
        return max(tables, key=attrgetter("offset"), default=None)

    def mutes(self) -> Iterator[Mute]:
        for partition in self._owner.partitions:
            for mute in partition.journal.mutes:
                if mute.end is None and mute.until:
                    yield Mute(partition.pipeline.stream.name, mute.pattern, mute.until)


def _fleet(context: Context, owner: PartitionOwner) -> Fleet:
    def partitions(stream: str | None) -> set[tuple[str, int]]:
        topics = [topic for topic, its in owner.streams.items() if stream in (None, its.name)]
        topics += [incident_topic(context.config, its) for its in context.config.streams if its.name == stream]
        return {(topic, number) for topic in topics for number in range(context.partition_counts[topic])}

    answers = Answers(_Holdings(context, owner), context.metrics.figures, context.activity)
    return Fleet(context.config.kafka, queries_topic(context.config), partitions, answers.to)


async def _listen(runner: web.AppRunner, config: WebConfig) -> str:
    try:
        await web.TCPSite(runner, config.host, config.port).start()
    except OSError as error:
        if "bind" in config.model_fields_set:
            raise InputError(f"web.bind: cannot listen on {config.bind}: {error.strerror}") from error
        await web.TCPSite(runner, config.host, 0).start()
        log.warning("%s is taken, so this worker listens on port %d", config.bind, runner.addresses[0][1])
    return f"http://{config.bind.rpartition(':')[0]}:{runner.addresses[0][1]}"
