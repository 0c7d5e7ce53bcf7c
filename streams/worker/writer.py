"""Writes to one partition in an order that failures cannot disturb."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from aiokafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    MessageSizeTooLargeError,
    PolicyViolationError,
    RecordListTooLargeError,
    TopicAuthorizationFailedError,
)

from streams.errors import ClusterError
from streams.kafka.rights import DeniedError
from streams.records.record import Headers

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)
# Event Hubs answers a write with a policy violation when it has throttled it for too long.
_PASSING = (KafkaTimeoutError, PolicyViolationError)

Message = tuple[bytes | None, bytes | None, Headers]


class TooLargeError(ClusterError):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"Kafka refused a write to {topic} as too large; raise the topic's max.message.bytes, "
            "or set kafka.max_message_bytes to it"
        )


async def pause_or_raise(error: KafkaError, topic: str) -> None:
    """An outage is waited out. Anything else, such as a missing right, stops the worker before it commits."""
    if isinstance(error, TOO_LARGE):
        raise TooLargeError(topic) from error
    if not (error.retriable or isinstance(error, _PASSING)):
        cause = DeniedError("Write", "topic", topic) if isinstance(error, TopicAuthorizationFailedError) else error
        raise ClusterError(f"Kafka refused a write to {topic}: {cause}") from error
    log.debug("trying %s again after %r", topic, error)
    await asyncio.sleep(_PAUSE_SECONDS)


async def write_in_order(
    producer: Any, topic: str, partition: int, messages: Sequence[Message]
) -> AsyncGenerator[range, None]:
    """Yields the offsets of each batch once the broker has it, and only then sends the next.

    aiokafka goes on after a batch has failed, which would leave a hole. Here a message may be written twice, but
    never before all those ahead of it. Raises TooLargeError if the next message is refused even by itself.
    """
    done, most = 0, len(messages)
    while done < len(messages):
        batch, end = producer.create_batch(), done
        while end < min(len(messages), done + most):
            key, value, headers = messages[end]
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                break
            end += 1
        batch.close()
        try:
            first = (await (await producer.send_batch(batch, topic, partition=partition))).offset
        except KafkaError as error:
            if isinstance(error, TOO_LARGE) and end - done > 1:
                most = (end - done) // 2
            else:
                await pause_or_raise(error, topic)
            continue
        yield range(first, first + end - done)
        done = end


async def write_what_fits(
    producer: Any, topic: str, partition: int, messages: Sequence[Message], largest: int
) -> list[int]:
    """As `write_in_order`. Returns the places of those left out: values over `largest`, and any refused for size."""
    left_out = [at for at, (_, value, _) in enumerate(messages) if value and len(value) > largest]
    places = sorted(set(range(len(messages))).difference(left_out))
    while places:
        try:
            async for offsets in write_in_order(producer, topic, partition, [messages[at] for at in places]):
                del places[: len(offsets)]
        except TooLargeError:
            left_out.append(places.pop(0))
    return sorted(left_out)
