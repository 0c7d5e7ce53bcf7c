"""The dashboard's two requests that change anything: mute and accept."""

import asyncio
import glob
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streams.config import Config, StreamConfig
from streams.errors import ClusterError
from streams.names import LONGEST_DURATION
from streams.records.limits import LONGEST_KEY

Action = Literal["mute", "accept"]
# It is given the streams, the action, the pattern and the seconds, and returns once workers can have the request.
Send = Callable[[Sequence[StreamConfig], Action, str, float], object]

_Text = Annotated[str, msgspec.Meta(max_length=4 * LONGEST_KEY)]


class _Asked(msgspec.Struct, forbid_unknown_fields=True):
    """It has one `key`, or a `pattern`."""

    stream: str
    key: _Text | None = None
    pattern: _Text | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_DURATION)] = 0


def action_handler(config: Config, action: Action, send: Send) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            asked = msgspec.json.decode(await request.read(), type=_Asked)
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        streams = [stream for stream in config.streams if stream.name == asked.stream]
        pattern = asked.pattern if asked.key is None else glob.escape(asked.key)
        if not streams or pattern is None:
            raise web.HTTPBadRequest(text="Name a stream of the config, and a key or a pattern.")
        try:
            await asyncio.to_thread(send, streams, action, pattern, asked.seconds)
        except ClusterError as error:
            raise web.HTTPBadGateway(text=f"It was not done: {error}.") from error
        return web.json_response({})

    return handle
