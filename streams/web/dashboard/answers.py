"""One worker's answers, about the partitions that it holds. All of this runs on the worker's event loop."""

import asyncio
import heapq
import os
import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Protocol

from detectors.history import recent
from streams.incidents.table import IncidentTable, worst_first
from streams.pipeline.pipeline import Pipeline
from streams.records.times import format_time
from streams.web.dashboard.activity import Activity
from streams.web.dashboard.questions import (
    MOST_INCIDENTS,
    MOST_MATCHES,
    Answer,
    IncidentQuestion,
    KeyState,
    Match,
    Mute,
    Question,
    StreamStatus,
)
from streams.web.series import MOST_LINES, bucket_starts, column_names, make_series, split_at_gaps, style_of

# A search lets the worker get on with its records after each so many keys.
_KEYS_AT_A_TIME = 50_000
_MOST_POINTS = 256
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


class Figures(Protocol):
    lag: int | None
    warming: int
    watched: int


class Holdings(Protocol):
    """What the worker holds now."""

    def pipelines(self) -> Mapping[tuple[str, int], Pipeline]:
        """By topic and partition."""

    def incident_table(self, stream: str) -> IncidentTable | None: ...

    def mutes(self) -> Iterable[Mute]: ...


class Answers:
    """`figures` and `activity` go by stream."""

    def __init__(self, held: Holdings, figures: Mapping[str, Figures], activity: Mapping[str, Activity]) -> None:
        self._held, self._figures, self._activity = held, figures, activity
        self._worker = f"{socket.gethostname()}/{os.getpid()}"

    async def to(self, question: Question | IncidentQuestion) -> Answer:
        held = self._held.pipelines()
        answer = Answer(self._worker, list(held))
        if isinstance(question, IncidentQuestion):
            return self._incidents(question, answer)
        pipelines = [pipeline for pipeline in held.values() if question.stream in (None, pipeline.stream.name)]
        if question.key is None:
            answer.streams = {name: self._status(name) for name in self._figures}
            answer.mutes = list(set(self._held.mutes()))
        elif question.search:
            for pipeline in pipelines:
                await _search(pipeline, question.key.lower(), answer)
        else:
            for pipeline, key in product(pipelines, _spellings(question.key)):
                if key in pipeline:
                    answer.states.append(self._state(pipeline, key, question.fields))
        return answer

    def _status(self, stream: str) -> StreamStatus:
        activity, it, table = self._activity[stream], self._figures[stream], self._held.incident_table(stream)
        count = sum(incident.stream == stream for incident in table.open.values()) if table else None
        return StreamStatus(activity.rate(time.time()), it.lag, it.warming, it.watched, activity.hints, count)

    def _incidents(self, question: IncidentQuestion, answer: Answer) -> Answer:
        part, found = question.key.lower(), []
        for stream in [question.stream] if question.stream else self._figures:
            if table := self._held.incident_table(stream):
                own = (it for it in table.open.values() if it.stream == stream)
                found += [it for it in own if (part in it.key.lower() if part else it.storm == question.storm)]
                storms = [it for it in table.storms.values() if it.first.stream == stream and not part]
                answer.storms += [it.notice() for it in storms if question.storm in (None, it.id)]
        answer.incidents, answer.matched = worst_first(found)[:MOST_INCIDENTS], len(found)
        return answer

    def _state(self, pipeline: Pipeline, key: bytes, fields: Sequence[str]) -> KeyState:
        rows = pipeline.roster.rows(pipeline.roster.devices[key])
        state = KeyState(self._worker, pipeline.partition, rows)
        # A key that was reset, or saved under other settings, has no detector until its next record.
        if found := pipeline.peek(key):
            shape, bank, slot = found
            (values, stamps), state.watched = recent(bank.history, slot), not bank.is_warming(slot)
            if len(values):
                style = style_of(pipeline.stream.row_kind, pipeline.roster.detector.name)
                state.time = format_time(stamps[-1])
                places = {name: column for column, name in enumerate(column_names(shape))}
                columns = [places[name] for name in dict.fromkeys([*fields, *places]) if name in places][:MOST_LINES]
                starts = split_at_gaps(bucket_starts(len(values), _MOST_POINTS), stamps)
                state.series = make_series(style, shape, values, stamps, rows - len(values), starts, columns)
        return state


async def _search(pipeline: Pipeline, part: str, answer: Answer) -> None:
    keys, stream = pipeline.keys(), pipeline.stream.name
    for start in range(0, len(keys), _KEYS_AT_A_TIME):
        if start:
            await asyncio.sleep(0)
        names = [key.decode(errors="backslashreplace") for key in keys[start : start + _KEYS_AT_A_TIME]]
        found = [name for name in names if part in name.lower()]
        shortest = [Match(len(name), name, stream) for name in heapq.nsmallest(MOST_MATCHES, found, key=len)]
        answer.matches = sorted(answer.matches + shortest)[:MOST_MATCHES]
        answer.matched += len(found)


def _spellings(key: str) -> set[bytes]:
    r"""The keys that are shown as this text.

    >>> sorted(_spellings("pump")), sorted(_spellings(r"pump\xff"))
    ([b'pump'], [b'pump\\xff', b'pump\xff'])
    """
    plain = key.encode()
    return {plain, _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), plain)}
