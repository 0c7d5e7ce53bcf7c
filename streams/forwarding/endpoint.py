"""Posts to a receiver's URL, and reads from its answer whether and when to try again."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlsplit

from streams.config.forward import ForwardConfig
from streams.config.secrets import reveal
from streams.errors import InputError
from streams.forwarding.receivers import Post, receiver_for
from streams.https import post
from streams.records.times import to_seconds

_LONGEST_RETRY_AFTER, _ANSWER_BYTES = 3600, 2000


class Refusal(NamedTuple):
    reason: str
    is_final: bool = False
    retry_after: float = 0


class Endpoint:
    """Only the URL's host is ever logged, since a webhook's path is often its secret. Nor is an answer's text."""

    def __init__(self, url: str, config: ForwardConfig) -> None:
        parts = urlsplit(url)
        self.url, self.host, self.config, self.receiver = url, parts.netloc, config, receiver_for(url, config)
        self._headers = {"Content-Type": "application/json", "User-Agent": "shiftwatch"}
        try:
            self._context = config.ssl_context()
            if (config.authorization or config.routing_key) and parts.scheme != "https":
                config.refuse_plain_text("the URL is not https")
            if login := reveal(config.authorization):
                if not (login.isascii() and login.isprintable()):
                    raise ValueError("authorization must be one line of ASCII")
                self._headers["Authorization"] = login
        except ValueError as error:
            raise InputError(f"forward: {error}") from None

    def send(self, request: Post) -> Refusal | None:
        try:
            post(self.url, request.body, request.headers | self._headers, self._context)
        except HTTPError as error:
            answer = ""
            with error, suppress(OSError, HTTPException):
                answer = error.read(_ANSWER_BYTES).decode(errors="replace")
            is_final = self.receiver.is_refused_for_good(error.code, answer)
            return Refusal(f"HTTP {error.code}", is_final, retry_after(error.headers.get("Retry-After", "")))
        except (OSError, HTTPException) as error:
            return Refusal(str(getattr(error, "reason", type(error).__name__)))
        return None


def retry_after(header: str) -> float:
    """
    >>> retry_after("30"), retry_after("Fri, 31 Dec 9999 23:59:59 GMT"), retry_after("soon")
    (30.0, 3600, 0)
    """
    try:
        seconds = (
            float(header) if header.strip().isdecimal() else to_seconds(parsedate_to_datetime(header)) - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return max(0, min(_LONGEST_RETRY_AFTER, seconds))
