"""Puts a page together from `static/` and the chart library."""

import gzip
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from string import Template

_STATIC = Path(__file__).with_name("static")
_SHARED_SCRIPTS = ("dom.js", "axes.js", "lanes.js", "charts.js", "alarm.js")


def _library() -> bytes:
    # Found without importing the package, none of whose Python is used.
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


@cache
def packed_library() -> bytes:
    """plotly.js, gzipped from 4.7 MB to 1.4."""
    return gzip.compress(_library(), 6, mtime=0)


def served_page(scripts: Sequence[str], title: str) -> str:
    """A page that fetches the library and its data from where it came."""
    return _page(scripts, title, "", "'self'", "'self'")


def offline_page(script: str, title: str, packed_data: bytes, fallback: str) -> str:
    """A page that holds all it needs, and may fetch nothing. `fallback` is HTML for viewers that run no scripts."""
    parts = [
        f'<script type="application/gzip" id="{name}">{b64encode(packed).decode()}</script>'
        for name, packed in (("packed-data", packed_data), ("packed-library", packed_library()))
    ]
    return _page(
        [script], title, "\n".join([f"<noscript>{fallback}</noscript>", *parts]), _digest(_library()), "'none'"
    )


def _page(scripts: Sequence[str], title: str, body: str, library_source: str, data_source: str) -> str:
    code = "\n".join((_STATIC / name).read_text("utf-8") for name in (*_SHARED_SCRIPTS, *scripts))
    # A second line of defence for users' text: no other script can run, and nothing can be sent elsewhere.
    policy = (
        f"default-src 'none'; script-src {_digest(code.encode())} {library_source}; connect-src {data_source}; "
        "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    style = (_STATIC / "style.css").read_text("utf-8")
    template = Template((_STATIC / "page.html").read_text("utf-8"))
    return template.substitute(policy=policy, title=escape(title), style=style, body=body, code=code)


def _digest(script: bytes) -> str:
    return f"'sha256-{b64encode(sha256(script).digest()).decode()}'"
