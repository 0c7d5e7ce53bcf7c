"""Runs one worker until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from streams.config import Config
from streams.worker.app import add_agents, build_app
from streams.worker.cluster_view import ClusterView
from streams.worker.context import Context
from streams.worker.folder import own_folder
from streams.worker.housekeeping import Housekeeping
from streams.worker.limits import Limits
from streams.worker.metrics import Metrics
from streams.worker.owner import PartitionOwner
from streams.worker.preflight import check_topics, refuse_second_deployment
from streams.worker.quiet import Repeats
from streams.worker.resets import Requests, following_resets
from streams.worker.topics import open_topics, prepare_topics
from streams.worker.watchdog import Watchdog
from streams.worker.web import serving

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 5  # for each step of a survey
_STOP_SECONDS = 10  # of the 15 promised; a busy machine needs the rest to free gigabytes
# A fetch makes tens of thousands of objects that are freed at once, and Python would look for cycles every 700.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def run_worker(
    config: Config,
    done: Callable[[], bool] = lambda: False,
    listening: Callable[[str], None] = lambda address: log.info("listening at %s", address),
) -> None:
    """Returns after SIGINT or SIGTERM, or once `done()`, with a last checkpoint. Call it on the main thread."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # nothing has been read yet
    for handler in logging.getLogger().handlers:
        handler.addFilter(Repeats())
    impatience = threading.Timer(_STOP_SECONDS, _give_up)
    impatience.daemon = True
    with own_folder(config.state.dir, config.kafka.group) as folder:
        topics = open_topics(config)
        counts = prepare_topics(config, topics)

        async def run(folder: Path, resets: Requests) -> None:
            metrics, watchdog = Metrics([s.name for s in config.streams]), Watchdog(config.state.stuck_seconds)
            async with ClusterView(config.kafka, counts) as view:
                limits = Limits(config.kafka, await check_topics(config, view))
                view.seconds = min(_ANSWER_SECONDS, config.state.stuck_seconds / 4)
                app = build_app(config, folder, limits)
                context = Context(config, app, topics, counts, view, limits, resets, metrics, watchdog)
                await _run(context, done, listening, impatience.start)

        with following_resets(config) as resets:
            compile_detectors(config)
            gc.freeze()
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            try:
                asyncio.run(run(folder, resets))
            finally:
                impatience.cancel()


def compile_detectors(config: Config) -> None:
    """The first use compiles for seconds, which inside the group could look like a dead worker."""
    for stream in config.streams:
        detector = stream.new_detector()
        rows = np.arange(8.0 * detector.settings.training).reshape(-1, 2) % 5
        rows[-len(rows) // 4 :] += 100
        detector.update_many(rows)


async def _run(
    context: Context, done: Callable[[], bool], listening: Callable[[str], None], stopping: Callable[[], None]
) -> None:
    app, loop, stop = context.app, asyncio.get_running_loop(), asyncio.Event()
    owner = app.owner = PartitionOwner(context)
    add_agents(app, context.config, owner.apply)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)

    async def live() -> None:
        await app.start()
        await app.wait_until_stopped()

    async with serving(context, owner) as address:
        listening(address)
        admission = asyncio.create_task(refuse_second_deployment(context.config, app.identity, context.view))
        while not admission.done():
            if stop.is_set() or done():
                return
            await asyncio.wait([admission], timeout=0.1)
        admission.result()
        with context.watchdog.watching():
            living, keeping = asyncio.create_task(live()), asyncio.create_task(Housekeeping(context, owner).run())
            while not (living.done() or app.crashed or stop.is_set() or done() or (app.plan and app.plan.rival)):
                await asyncio.sleep(0.1)
            if living.done() or app.crashed:
                cause = app.crash_reason or living.exception() or "it stopped unasked"
                log.critical("stopping without a checkpoint, after a failure in the Kafka client: %r", cause)
                os._exit(1)
            stopping()
            keeping.cancel()
            await owner.stop()
            await app.stop()
    if app.plan and app.plan.rival:
        raise app.plan.rival.refusal(context.config.kafka)


def _give_up() -> None:
    log.warning("gave up on an orderly stop; records since the last checkpoint will be read again")
    os._exit(0)
