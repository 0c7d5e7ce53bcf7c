"""Who may use the dashboard."""

from base64 import b64decode
from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from streams.config import WebConfig
from streams.config.secrets import reveal
from streams.config.web import is_loopback

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics"})
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "no-referrer"}


def guard(config: WebConfig) -> Middleware:
    """All but the probes and metrics needs the token. With none set, it is served on loopback only."""
    token = reveal(config.token).encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in OPEN_PATHS:
            return await handler(request)
        if token:
            if not compare_digest(_offered(request.headers.get("Authorization", "")), token):
                challenge = {"WWW-Authenticate": 'Basic realm="shiftwatch", charset="UTF-8"'}
                raise web.HTTPUnauthorized(text="Give web.token as the password, with any name.\n", headers=challenge)
        # The name matters too: a site can point its own at 127.0.0.1, and have a visitor's browser read this.
        elif not (is_loopback(config.host) and is_loopback(_named_host(request.host))):
            raise web.HTTPForbidden(text="The dashboard is served beyond loopback only when web.token is set.\n")
        if request.method not in ("GET", "HEAD") and _may_be_cross_site(request):
            raise web.HTTPForbidden(text="This takes application/json, from the dashboard's own page.\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return check


def _may_be_cross_site(request: web.Request) -> bool:
    """A browser adds the password by itself, even to another site's request.

    That site can send JSON only after a preflight, which is never granted here. Most browsers also say who is asking.
    """
    site = request.headers.get("Sec-Fetch-Site")
    origin = request.headers.get("Origin", f"//{request.host}").partition("//")[2]
    is_own = site == "same-origin" if site else origin == request.host
    return not is_own or request.content_type != "application/json"


def _named_host(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


def _offered(authorization: str) -> bytes:
    """A bearer token, or the password that a browser asked for."""
    scheme, _, credentials = authorization.encode(errors="surrogateescape").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
