"""The dashboard's page, and the JSON that it polls."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web

from streams.config import Config
from streams.web.dashboard.access import guard
from streams.web.dashboard.activity import merged
from streams.web.dashboard.alarm_log import AlarmLog
from streams.web.dashboard.fleet import Fleet, Reply
from streams.web.dashboard.questions import MOST_MATCHES, Question, StreamStatus
from streams.web.page import packed_library, served_page
from streams.web.series import excerpt_series, style_of

RECENT_SECONDS = 3600
# However many people watch, the workers are asked for their status no more often than this.
_FRESH_SECONDS = 1.5
_LISTED_ALARMS = 100
_WAIT_FOR_ALARMS_SECONDS = 1.5


class Dashboard:
    def __init__(self, config: Config, workers: Fleet) -> None:
        self._config, self._workers, self._alarms = config, workers, AlarmLog(config)
        self._streams = {stream.name: stream for stream in config.streams}
        self._status: tuple[float, asyncio.Task[dict[str, Any]]] | None = None

    def mount(self, site: web.Application) -> None:
        """From the site's set-up to its clean-up, this worker also answers the others' dashboards."""
        views = {"fleet": self._fleet, "alarms": self._list, "alarm": self._alarm, "keys": self._keys, "key": self._key}
        json_routes = [web.get(f"/api/{name}", _as_json(view)) for name, view in views.items()]
        site.add_routes([web.get("/", _page), web.get("/plotly.js", _library), *json_routes])
        site.middlewares.append(guard(self._config.web))
        site.cleanup_ctx.append(self._lifetime)

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        self._workers.start()
        yield
        await asyncio.gather(asyncio.to_thread(self._workers.close), asyncio.to_thread(self._alarms.close))

    async def _fleet(self, _: Mapping[str, str]) -> object:
        now = time.monotonic()
        if not self._status or (self._status[1].done() and now - self._status[0] > _FRESH_SECONDS):
            self._status = now, asyncio.create_task(self._gather_status())
        return await asyncio.shield(self._status[1])

    async def _gather_status(self) -> dict[str, Any]:
        await self._open_alarms()
        reply = await self._workers.ask(Question())
        since = time.time() - RECENT_SECONDS
        changed = self._alarms.changed_since(since)
        streams = [
            {
                "name": name,
                "kind": stream.kind,
                "changed": changed[name],
                **_summed([answer.streams[name] for answer in reply.answers if name in answer.streams]),
            }
            for name, stream in self._streams.items()
        ]
        return {
            "group": self._config.kafka.group,
            "now": time.time(),
            "workers": sorted(answer.worker for answer in reply.answers),
            "streams": streams,
            "more_changed": self._alarms.forgotten_until > since,
            "problems": [*_gaps(reply), *filter(None, [self._alarms.problem]), *_hints(reply)],
        }

    async def _open_alarms(self) -> bool:
        # On a busy worker, each trip to a thread and back waits for a batch of records.
        return self._alarms.open(0) or await asyncio.to_thread(self._alarms.open, _WAIT_FOR_ALARMS_SECONDS)

    async def _list(self, query: Mapping[str, str]) -> object:
        complete = await self._open_alarms()
        stream, key = query.get("stream", ""), query.get("key", "")
        entries, matches = self._alarms.latest(_LISTED_ALARMS, stream, key, exact="exact" in query)
        return {"alarms": entries, "matches": matches, "complete": complete, "now": time.time()}

    async def _alarm(self, query: Mapping[str, str]) -> object:
        await self._open_alarms()
        if (alarm := self._alarms.find(query.get("id", ""))) is None:
            raise web.HTTPNotFound(text="This alarm is not among the latest on the alarm topic.")
        series = excerpt_series(style_of(self._streams[alarm.stream].row_kind, alarm.detector), alarm)
        return {"alarm": msgspec.structs.replace(alarm, excerpt=None), "series": series}

    async def _keys(self, query: Mapping[str, str]) -> object:
        reply = await self._workers.ask(Question(query.get("stream") or None, query.get("key", ""), search=True))
        keys = sorted(match for answer in reply.answers for match in answer.matches)
        return {"keys": keys[:MOST_MATCHES], "matches": sum(answer.matched for answer in reply.answers)}

    async def _key(self, query: Mapping[str, str]) -> object:
        reply = await self._workers.ask(Question(query.get("stream", ""), query.get("key", "")))
        if states := [state for answer in reply.answers for state in answer.states]:
            return states
        raise web.HTTPNotFound(text=" ".join(["No worker has this key.", *_gaps(reply)]))


def _summed(parts: list[StreamStatus]) -> dict[str, Any]:
    figures = ("rate", "lag", "warming", "watched", "dead_letters")
    values = {name: [getattr(part, name) for part in parts] for name in figures}
    sums = {name: None if None in its else sum(its) for name, its in values.items()}
    return {**sums, "refusals": merged([refusal for part in parts for refusal in part.refusals])}


def _hints(reply: Reply) -> list[str]:
    streams = (item for answer in reply.answers for item in answer.streams.items())
    return sorted({f"{name}: {hint}." for name, status in streams for hint in status.hints})


def _gaps(reply: Reply) -> list[str]:
    if reply.problem:
        return [f"Only this worker's keys and figures are shown: {reply.problem}."]
    if not reply.unanswered:
        return []
    where = ", ".join(f"{count} of {name}" for name, count in reply.unanswered.items())
    return [f"No worker answered for some partitions ({where}). One may be starting, busy or down."]


def _as_json(
    view: Callable[[Mapping[str, str]], Awaitable[object]],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handler(request: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await view(request.query)), content_type="application/json")

    return handler


async def _page(_: web.Request) -> web.Response:
    return web.Response(text=served_page("dashboard.js", "shiftwatch"), content_type="text/html")


async def _library(_: web.Request) -> web.Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=86400"}
    return web.Response(
        body=await asyncio.to_thread(packed_library), content_type="text/javascript", charset="utf-8", headers=headers
    )
