"""Questions to every running worker, over a Kafka topic.

Workers need not reach one another, so each can keep to loopback, and a key is found whatever hashed it.
"""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException, Message, Producer

from streams.config import KafkaConfig
from streams.kafka.clients import client_settings
from streams.kafka.tail import Tail
from streams.web.dashboard.questions import Answer, IncidentQuestion, Question

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3


class _Letter(msgspec.Struct):
    id: str
    body: Question | IncidentQuestion | Answer


class Reply(NamedTuple):
    """`unanswered` has the topics and partitions that no worker spoke for. `problem` is why none could."""

    answers: list[Answer]
    unanswered: list[tuple[str, int]]
    problem: str | None


class Fleet(Tail):
    """Make it on the event loop. `answer` speaks for this worker, to it and to the others.

    `partitions` gives every topic and partition of a stream, or of all streams, that some worker should hold.
    """

    def __init__(
        self,
        kafka: KafkaConfig,
        topic: str,
        partitions: Callable[[str | None], set[tuple[str, int]]],
        answer: Callable[[Question | IncidentQuestion], Awaitable[Answer]],
    ) -> None:
        super().__init__(kafka, topic, 0, self._receive, "the dashboard")
        self._partitions, self._answer, self._loop = partitions, answer, asyncio.get_running_loop()
        self._waiting: dict[str, asyncio.Queue[Answer]] = {}
        self._producer: Producer | None = None

    def tend(self) -> None:
        if self._producer is None:
            timing = {"linger.ms": 0, "message.timeout.ms": 1000 * _PATIENCE_SECONDS}
            self._producer = Producer({**client_settings(self._kafka), **timing, "log_level": 0})
        self._producer.poll(0)  # which also renews an OAuth token

    async def ask(self, question: Question | IncidentQuestion) -> Reply:
        """Waits until every partition is spoken for, but only a few seconds. A lone worker sends nothing."""
        answers = [await self._answer(question)]
        missing = self._partitions(question.stream).difference(answers[0].partitions)
        if missing and self.caught_up.is_set():
            identity = uuid.uuid4().hex
            inbox = self._waiting[identity] = asyncio.Queue()
            self._send(identity, question)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        while missing:
                            answers.append(await inbox.get())
                            missing.difference_update(answers[-1].partitions)
            finally:
                del self._waiting[identity]
        return Reply(answers, sorted(missing), self.problem if missing else None)

    def _send(self, identity: str, body: Question | IncidentQuestion | Answer) -> None:
        assert self._producer is not None
        try:
            self._producer.produce(self._topic, msgspec.json.encode(_Letter(identity, body)), partition=0)
        except (KafkaException, BufferError) as error:
            log.debug("a message between workers was not sent: %s", error)

    def _receive(self, message: Message) -> None:
        with suppress(ValueError, RecursionError):
            letter = msgspec.json.decode(message.value() or b"", type=_Letter)
            # Only an answer that this worker awaits, or a question that it did not ask, is worth the loop's time.
            if isinstance(letter.body, Answer) == (letter.id in self._waiting):
                asyncio.run_coroutine_threadsafe(self._handle(letter), self._loop)

    async def _handle(self, letter: _Letter) -> None:
        if not isinstance(letter.body, Answer):
            self._send(letter.id, await self._answer(letter.body))
        elif inbox := self._waiting.get(letter.id):
            inbox.put_nowait(letter.body)
