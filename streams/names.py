"""Checks names and addresses, for the config and the command line, and words them in messages."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

# A login before a host, and a setting that names itself a secret.
_LOGIN = re.compile(r"""(?<![^\s'"(,=/])([^\s'"(,=/:@]*+:)(?!//)[^\s]{1,256}@""")
_SECRET = re.compile(
    r"""(?i)((?:password|passwd|pwd|secret|token|api_?key|accesskey)=)(?:"[^"]*"|'[^']*'|[^\s&;'"]+)"""
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])"
LONGEST_DURATION = 366 * _SECONDS["d"]


def without_secrets(message: str) -> str:
    """For errors and the log, which may repeat what was typed in the wrong place.

    >>> without_secrets("no file sasl_ssl://ann:p@ss/1@host:9092, nor https://h/?password=x&a=1")
    'no file sasl_ssl://ann:***@host:9092, nor https://h/?password=***&a=1'
    """
    return _SECRET.sub(r"\1***", _LOGIN.sub(r"\1***@", message))


def topic(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text):
        raise ValueError(f"expected letters, digits, '.', '_' or '-', not {text!r}")
    return text


def address(text: str) -> str:
    """The text is not repeated in an error, since it may hold a password."""
    match = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\]|[0-9a-fA-F:]+):([0-9]{1,5})", text.strip())
    if not match or int(match[1]) > 65535:
        hint = "; a login belongs in [kafka.security]" * ("@" in text) + ", with no scheme" * (
            "://" in text and "@" not in text
        )
        raise ValueError(f"expected host:port{hint}")
    return text.strip()


def addresses(text: str) -> str:
    return ",".join(map(address, text.split(",")))


def url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message repeats the text, which may hold a password
        is_url = False
    if not is_url:
        raise ValueError("expected a URL that begins with https:// or http://")
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("a URL's spaces and letters beyond ASCII must be percent-encoded")
    if "@" in parts.netloc:
        raise ValueError("a URL's host is shown in logs, so it may not hold a name or password")
    return text


def duration(text: str) -> str:
    if not re.fullmatch(rf"0|(?:{_SPAN} ?)+", text.strip(), re.IGNORECASE) or seconds_in(text) > LONGEST_DURATION:
        raise ValueError(f"expected a time such as 45s, 90m, 2h or 1d12h, up to a year, not {text!r}")
    return text


def seconds_in(duration: str) -> float:
    """
    >>> seconds_in("1h30m"), seconds_in("0.5d"), seconds_in("0")
    (5400.0, 43200.0, 0)
    """
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, duration.lower()))


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = names if len(names) <= most else [*names[:3], "…", *names[-2:]]
    return ", ".join(shown) + (f" ({len(names)} in all)" if len(shown) < len(names) else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
