"""One worker's answers, about the partitions that it holds. All of this runs on the worker's event loop."""

import asyncio
import heapq
import os
import re
import socket
import time
from collections.abc import Callable, Mapping
from itertools import product
from typing import Protocol

from detectors.history import recent
from streams.pipeline.pipeline import Pipeline
from streams.records.times import format_time
from streams.web.dashboard.activity import Activity
from streams.web.dashboard.questions import MOST_MATCHES, Answer, KeyState, Match, Question, StreamStatus
from streams.web.series import make_series, style_of

# A search lets the worker get on with its records after each so many keys.
_KEYS_AT_A_TIME = 50_000
_MOST_POINTS = 256
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


class Figures(Protocol):
    lag: int | None
    warming: int
    watched: int
    dead_letters: int


class Answers:
    """`held` gives the pipeline of each topic and partition that the worker holds now. The rest go by stream."""

    def __init__(
        self,
        held: Callable[[], Mapping[tuple[str, int], Pipeline]],
        figures: Mapping[str, Figures],
        activity: Mapping[str, Activity],
    ) -> None:
        self._held, self._figures, self._activity = held, figures, activity
        self._worker = f"{socket.gethostname()}/{os.getpid()}"

    async def to(self, question: Question) -> Answer:
        held = self._held()
        answer = Answer(self._worker, list(held))
        pipelines = [pipeline for pipeline in held.values() if question.stream in (None, pipeline.stream.name)]
        if question.key is None:
            answer.streams = {name: self._status(name) for name in self._figures}
        elif question.search:
            for pipeline in pipelines:
                await _search(pipeline, question.key.lower(), answer)
        else:
            for pipeline, key in product(pipelines, _spellings(question.key)):
                if key in pipeline:
                    answer.states.append(self._state(pipeline, key))
        return answer

    def _status(self, stream: str) -> StreamStatus:
        activity, it = self._activity[stream], self._figures[stream]
        rate = activity.rate(time.time())
        return StreamStatus(rate, it.lag, it.warming, it.watched, it.dead_letters, activity.refusals(), activity.hints)

    def _state(self, pipeline: Pipeline, key: bytes) -> KeyState:
        rows = pipeline.roster.rows(pipeline.roster.devices[key])
        state = KeyState(self._worker, pipeline.partition, rows)
        # A key that was reset, or saved under other settings, has no detector until its next record.
        if found := pipeline.peek(key):
            shape, bank, slot = found
            (values, stamps), state.watched = recent(bank.history, slot), not bank.is_warming(slot)
            if len(values):
                style = style_of(pipeline.stream.row_kind, pipeline.roster.detector.name)
                state.time = format_time(stamps[-1])
                state.series = make_series(style, shape, values, stamps, rows - len(values), _MOST_POINTS)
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
