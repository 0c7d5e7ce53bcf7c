"""What each format makes of a payload."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from streams.records.record import BadRecordError, Record


class Document(msgspec.Struct, gc=False):
    """One reading. A stream's paths begin at `body`; the other members are what applies where it gives none.

    `paths` has, for fields that the format has named, the path at which each lay. A pattern may match either.
    """

    body: Any
    values: Any
    time: Any = None
    device: str | None = None
    paths: dict[str, str] | None = None


# A part that cannot be read is given as its error, so that the rest of a batch is still used.
Documents = list[Document | BadRecordError]
Parser = Callable[[bytes, Record], Documents]


def gathered(documents: Iterable[Document | BadRecordError]) -> Documents:
    """Joins readings of one device and time that have different fields. Their `values` are dictionaries."""
    found: Documents = []
    latest: dict[tuple[str | None, Any], Document] = {}
    for document in documents:
        if isinstance(document, Document):
            earlier = latest.get(moment := (document.device, document.time))
            if earlier and earlier.values.keys().isdisjoint(document.values):
                earlier.values.update(document.values)
                continue
            latest[moment] = document
        found.append(document)
    return found
