"""aiokafka's errors that no retry will mend, in words that say what to change."""

from aiokafka import errors

from streams.errors import ClusterError
from streams.kafka.rights import DeniedError


def explained(error: errors.KafkaError, group: str, topic: str | None = None) -> ClusterError:
    """For an error met in reading, or in the group's work. `topic` is blamed if the error itself names none."""
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return DeniedError("Read", "group", group)
    if isinstance(error, errors.TopicAuthorizationFailedError):
        named = error.args[0] if error.args else topic
        return DeniedError("Read", "topic", min(named) if isinstance(named, set) else str(named))
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return ClusterError(
            "faust.broker_session_timeout is outside the broker's range, which is usually 6 s to 30 min"
        )
    if isinstance(error, errors.InconsistentGroupProtocolError):
        return ClusterError(f"kafka.group: another program uses group {group}; give shiftwatch a group of its own")
    return ClusterError(repr(error))
