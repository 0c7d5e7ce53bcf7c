"""Probes, metrics and the dashboard. Faust's own server is off, because it shows table contents to anyone."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiohttp import web
from faust.types import TP
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streams.config import WebConfig
from streams.config.web import is_loopback
from streams.errors import InputError
from streams.pipeline.pipeline import Pipeline
from streams.web.dashboard.answers import Answers
from streams.web.dashboard.api import Dashboard
from streams.web.dashboard.fleet import Fleet
from streams.worker.context import Context
from streams.worker.owner import PartitionOwner
from streams.worker.partition import describe
from streams.worker.topics import queries_topic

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
        Dashboard(context.config, _fleet(context, owner)).mount(site)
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


def _fleet(context: Context, owner: PartitionOwner) -> Fleet:
    def held() -> Mapping[tuple[str, int], Pipeline]:
        return {partition.tp: partition.pipeline for partition in owner.active}

    def partitions(stream: str | None) -> set[tuple[str, int]]:
        topics = [topic for topic, its in owner.streams.items() if stream in (None, its.name)]
        return {(topic, number) for topic in topics for number in range(context.partition_counts[topic])}

    answers = Answers(held, context.metrics.figures, context.activity)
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
