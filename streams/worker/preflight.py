"""What a worker makes sure of before it joins its group."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterator, Mapping

from streams.config import Config
from streams.errors import ClusterError
from streams.kafka.rights import DeniedError
from streams.worker.cluster_view import ClusterView, Topic
from streams.worker.membership import Identity, at_work, find_rival
from streams.worker.topics import consumed_topics, needed_topics, uncompacted

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1
# Members are not shown during a rebalance, which may itself be waiting for this worker.
_REBALANCE_SECONDS = 5


def missing_rights(config: Config, topics: Mapping[str, Topic], hidden: Collection[str]) -> Iterator[DeniedError]:
    for needed in needed_topics(config):
        held = set() if needed.name in hidden else needed.name in topics and topics[needed.name].rights
        if isinstance(held, set):
            yield from (DeniedError(right, "topic", needed.name) for right in needed.rights if right not in held)


async def check_topics(config: Config, view: ClusterView) -> dict[str, dict[str, str]]:
    """Returns the settings that the topics show. Raises ClusterError if a changelog would lose state."""
    await view.refresh()
    settings = await view.settings(view.leaders)
    for needed in needed_topics(config):
        if needed.follows and (trouble := uncompacted(settings.get(needed.name, {}))):
            raise ClusterError(f"topic {needed.name} {trouble}")
    # Only told, because a service's own authorizer may list rights wrongly. A real refusal ends the worker.
    for denial in missing_rights(config, await view.topics(view.leaders, with_rights=True), view.hidden):
        log.error("%s, which the worker needs", denial)
    return settings


async def refuse_second_deployment(config: Config, identity: Identity, view: ClusterView) -> None:
    """Raises InputError if workers that send their alarms elsewhere hold partitions of this config's topics.

    The group's leader refuses them too, but by then one with the same static id would have taken over a member's
    partitions. Workers that have just been stopped stay in the group for a session, so that long is waited.
    """
    session = config.faust.broker_session_timeout
    began, rival = time.monotonic(), None
    while (waited := time.monotonic() - began) < session + 2 * _LOOK_SECONDS:
        try:
            members = (await view.group()).members
        except DeniedError:
            raise
        except ClusterError:
            members = None
        if (
            members is None
            and not rival
            and waited >= _REBALANCE_SECONDS * bool(config.faust.consumer_group_instance_id)
        ):
            return
        if members is not None:
            if not (found := find_rival(identity, consumed_topics(config), at_work(members))):
                return
            if not rival:
                log.warning("%s; waiting %g s, in case they have stopped", found.refusal(config.kafka), session)
            rival = found
        await asyncio.sleep(_LOOK_SECONDS)
    if rival and members is not None:
        raise rival.refusal(config.kafka)
