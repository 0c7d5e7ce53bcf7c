"""The dashboard's page, and the JSON that it polls."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, get_args

import msgspec
from aiohttp import web
from multidict import MultiMapping

from streams.alarms.alarm import Alarm
from streams.alarms.storm import Storm
from streams.config import Config
from streams.incidents.table import OpenIncident, worst_first
from streams.kafka.tail import Tail
from streams.names import listing
from streams.web.dashboard.access import guard
from streams.web.dashboard.actions import Action, Send, action_handler
from streams.web.dashboard.alarm_log import AlarmLog
from streams.web.dashboard.dead_letters import DeadLetterLog
from streams.web.dashboard.fleet import Fleet, Reply
from streams.web.dashboard.questions import MOST_INCIDENTS, MOST_MATCHES, IncidentQuestion, Question, StreamStatus
from streams.web.page import packed_library, served_page
from streams.web.series import MOST_LINES, excerpt_series, style_of

# However many people watch, the workers are asked for their status no more often than this.
_FRESH_SECONDS = 1.5
_LISTED = 100
_WAIT_FOR_TOPIC_SECONDS = 1.5

Query = MultiMapping[str]


class Dashboard:
    def __init__(self, config: Config, workers: Fleet, send: Send) -> None:
        self._config, self._workers, self._send = config, workers, send
        self._alarms, self._letters = AlarmLog(config), DeadLetterLog(config)
        self._streams = {stream.name: stream for stream in config.streams}
        self._status: tuple[float, asyncio.Task[dict[str, Any]]] | None = None

    def mount(self, site: web.Application) -> None:
        """From the site's set-up to its clean-up, this worker also answers the others' dashboards."""
        views = {
            "fleet": self._fleet,
            "incidents": self._incidents,
            "storm": self._storm,
            "alarms": self._list,
            "alarm": self._alarm,
            "timeline": self._timeline,
            "keys": self._keys,
            "key": self._key,
            "dead-letters": self._dead_letters,
        }
        site.add_routes([web.get("/", _page), web.get("/plotly.js", _library)])
        site.add_routes(web.get(f"/api/{name}", _as_json(view)) for name, view in views.items())
        site.add_routes(web.post(f"/api/{it}", action_handler(self._config, it, self._send)) for it in get_args(Action))
        site.middlewares.append(guard(self._config.web))
        site.cleanup_ctx.append(self._lifetime)

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        self._workers.start()
        yield
        tails = self._workers, self._alarms.tail, self._letters.tail
        await asyncio.gather(*(asyncio.to_thread(tail.close) for tail in tails))

    async def _fleet(self, _: Query) -> object:
        now = time.monotonic()
        if not self._status or (self._status[1].done() and now - self._status[0] > _FRESH_SECONDS):
            self._status = now, asyncio.create_task(self._gather_status())
        return await asyncio.shield(self._status[1])

    async def _gather_status(self) -> dict[str, Any]:
        reply, has_letters = await self._workers.ask(Question()), self._letters.tail.open(0)
        streams = [
            {
                "name": name,
                "kind": stream.kind,
                "dead_letters": self._letters.totals[name] if has_letters else None,
                **_summed([answer.streams[name] for answer in reply.answers if name in answer.streams]),
            }
            for name, stream in self._streams.items()
        ]
        mutes = {mute for answer in reply.answers for mute in answer.mutes}
        return {
            "group": self._config.kafka.group,
            "now": time.time(),
            "workers": sorted(answer.worker for answer in reply.answers),
            "streams": streams,
            "mutes": sorted(mutes, key=lambda mute: (mute.until, mute.stream)),
            "problems": [*_gaps(reply), *filter(None, [self._alarms.tail.problem]), *_hints(reply)],
        }

    async def _incidents(self, query: Query) -> object:
        reply = await self._workers.ask(IncidentQuestion(query.get("stream") or None, query.get("key", "")))
        storms = [storm for answer in reply.answers for storm in answer.storms if storm.open]
        found: list[OpenIncident | Storm] = [*storms, *(it for answer in reply.answers for it in answer.incidents)]
        matches = len(storms) + sum(answer.matched for answer in reply.answers)
        return {"incidents": worst_first(found)[:MOST_INCIDENTS], "matches": matches, "problems": _gaps(reply)}

    async def _storm(self, query: Query) -> object:
        """Its worker has the latest of one that lasts, and the alarm topic of one that is over."""
        identity = query.get("id", "")
        reply = await self._workers.ask(IncidentQuestion(storm=identity))
        complete, timeline = await _opened(self._alarms.tail), self._alarms.timeline(identity)
        storm = next((storm for answer in reply.answers for storm in answer.storms), None)
        if (storm := storm or (self._alarms.find(timeline[-1].id, Storm) if timeline else None)) is None:
            raise _not_found("storm", complete)
        members = [it for answer in reply.answers for it in answer.incidents]
        return {"storm": storm, "timeline": timeline, "members": members}

    async def _list(self, query: Query) -> object:
        complete = await _opened(self._alarms.tail)
        stream, key = query.get("stream", ""), query.get("key", "")
        entries, matches = self._alarms.latest(_LISTED, stream, key, exact="exact" in query)
        return {"alarms": entries, "matches": matches, "complete": complete, "now": time.time()}

    async def _alarm(self, query: Query) -> object:
        complete = await _opened(self._alarms.tail)
        if (alarm := self._alarms.find(query.get("id", ""), Alarm)) is None:
            raise _not_found("alarm", complete)
        series = excerpt_series(style_of(self._streams[alarm.stream].row_kind, alarm.detector), alarm)
        return {"alarm": msgspec.structs.replace(alarm, excerpt=None), "series": series}

    async def _timeline(self, query: Query) -> object:
        return {"timeline": self._alarms.timeline(query.get("id", ""))[-_LISTED:], "now": time.time()}

    async def _keys(self, query: Query) -> object:
        reply = await self._workers.ask(Question(query.get("stream") or None, query.get("key", ""), search=True))
        keys = sorted(match for answer in reply.answers for match in answer.matches)
        matches = sum(answer.matched for answer in reply.answers)
        return {"keys": keys[:MOST_MATCHES], "matches": matches, "problems": _gaps(reply)}

    async def _key(self, query: Query) -> object:
        fields = tuple(query.getall("field", ()))[:MOST_LINES]
        reply = await self._workers.ask(Question(query.get("stream", ""), query.get("key", ""), fields=fields))
        if states := [state for answer in reply.answers for state in answer.states]:
            return states
        raise web.HTTPNotFound(text=" ".join(_gaps(reply)) or "No worker has this key.")

    async def _dead_letters(self, query: Query) -> object:
        letters, complete = self._letters, await _opened(self._letters.tail)
        rows, more = letters.commonest(_LISTED, query.get("stream", ""), query.get("key", ""))
        problem = f"The worker {letters.tail.problem}." if letters.tail.problem else None if complete else "Reading…"
        return {"rows": rows, "more": more, "partial": letters.is_partial, "problem": problem, "now": time.time()}


async def _opened(tail: Tail) -> bool:
    # On a busy worker, each trip to a thread and back waits for a batch of records.
    return tail.open(0) or await asyncio.to_thread(tail.open, _WAIT_FOR_TOPIC_SECONDS)


def _not_found(what: str, is_topic_read: bool) -> web.HTTPException:
    if is_topic_read:
        return web.HTTPNotFound(text=f"This {what} is not among the latest on the alarm topic.")
    return web.HTTPServiceUnavailable(text="Reading the alarm topic…")


def _summed(parts: list[StreamStatus]) -> dict[str, Any]:
    values = {name: [getattr(part, name) for part in parts] for name in ("rate", "lag", "warming", "watched")}
    sums = {name: None if None in its else sum(its) for name, its in values.items()}
    return {**sums, "open": max((part.open for part in parts if part.open is not None), default=None)}


def _hints(reply: Reply) -> list[str]:
    streams = (item for answer in reply.answers for item in answer.streams.items())
    return sorted({f"{name}: {hint}." for name, status in streams for hint in status.hints})


def _gaps(reply: Reply) -> list[str]:
    if reply.problem:
        return [f"Only this worker's keys and figures are shown: {reply.problem}."]
    missing = defaultdict(list)
    for topic, partition in reply.unanswered:
        missing[topic].append(str(partition))
    where = "; ".join(f"{listing(partitions)} of {topic}" for topic, partitions in missing.items())
    return [f"No worker answered for some partitions ({where}). One may be starting, busy or down."] * bool(missing)


def _as_json(view: Callable[[Query], Awaitable[object]]) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handler(request: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await view(request.query)), content_type="application/json")

    return handler


async def _page(_: web.Request) -> web.Response:
    return web.Response(text=served_page(["incidents.js", "dashboard.js"], "shiftwatch"), content_type="text/html")


async def _library(_: web.Request) -> web.Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=86400"}
    return web.Response(
        body=await asyncio.to_thread(packed_library), content_type="text/javascript", charset="utf-8", headers=headers
    )
