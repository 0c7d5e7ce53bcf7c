"""Compares the cluster's topics, rights and group with those that a config needs, through the worker's own client."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from streams.config import Config
from streams.errors import ClusterError
from streams.kafka.rights import DeniedError
from streams.kafka.topics import Topics
from streams.names import counted, listing
from streams.operating.findings import Finding
from streams.worker.cluster_view import ClusterView, Group, Topic
from streams.worker.membership import Identity, at_work, find_rival, owned_by, unowned
from streams.worker.preflight import missing_rights
from streams.worker.topics import Needed, consumed_topics, missing_source, needed_topics, open_topics, uncompacted

_WILL_BE_MADE = "will be made by the first worker"


@dataclass
class Facts:
    """What the cluster says of the topics that a config needs, and of its group."""

    leaders: dict[str, dict[int, int]]
    brokers: int
    hidden: set[str]
    topics: dict[str, Topic]
    settings: dict[str, dict[str, str]]
    group: Group | ClusterError

    @property
    def tells_rights(self) -> bool:
        """Kafka does. Some brokers that only speak its protocol do not, and they also take a dry run for real."""
        described = [*self.topics.values(), self.group]
        return any(it.rights is not None for it in described if not isinstance(it, ClusterError))


def gather_facts(config: Config) -> Facts:
    async def ask() -> Facts:
        async with ClusterView(config.kafka, [needed.name for needed in needed_topics(config)]) as view:
            await view.refresh()
            present = view.leaders.keys()
            topics, settings = await view.topics(present, with_rights=True), await view.settings(present)
            try:
                group: Group | ClusterError = await view.group()
            except ClusterError as error:
                group = error
            return Facts(view.leaders, len(view.brokers), view.hidden, topics, settings, group)

    return asyncio.run(ask())


def check_topics(config: Config, facts: Facts) -> Iterator[Finding]:
    admin, sources = open_topics(config), {stream.topic for stream in config.streams}
    if (replicas := config.faust.topic_replication_factor or 0) > facts.brokers:
        yield Finding("fail", f"topic_replication_factor is {replicas}, with {counted(facts.brokers, 'broker')}")
    for needed in needed_topics(config):
        if needed.name in facts.leaders:
            findings = [*_partitions(config, needed, facts), *_compaction(needed, facts, needed.name in sources)]
        elif needed.name in facts.hidden:
            findings = []
        elif needed.name in sources:
            findings = [Finding("fail", missing_source(needed.name, admin.names()))]
        elif config.faust.topic_allow_declare:
            findings = [_try_making(admin, needed) if facts.tells_rights else Finding("ok", _WILL_BE_MADE)]
        else:
            findings = [Finding("fail", f"is missing, and topic_allow_declare is off; make it{_recipe(needed)}")]
        yield from (Finding(level, f"topic {needed.name} {text}") for level, text in findings)
    yield from (Finding("fail", str(denial)) for denial in missing_rights(config, facts.topics, facts.hidden))


def check_group(config: Config, facts: Facts) -> Iterator[Finding]:
    name, group = config.kafka.group, facts.group
    if isinstance(group, ClusterError):
        yield Finding("fail", f"group {name}: {group}")
        return
    if group.rights is not None and "Read" not in group.rights:
        yield Finding("fail", str(DeniedError("Read", "group", name)))
    if group.members is None:
        yield Finding("warn", f"group {name} is rebalancing, so its partitions' owners are unchecked")
    elif rival := find_rival(Identity.of(config.kafka), consumed_topics(config), at_work(group.members)):
        yield Finding("fail", str(rival.refusal(config.kafka)))
    elif group.members:
        yield Finding("ok", f"group {name} has {counted(len(group.members), 'worker')}")
        owned = owned_by(member.partitions.items() for member in group.members)
        for topic in consumed_topics(config):
            if lacking := [str(at) for _, at in unowned({topic: facts.leaders.get(topic, {})}, owned)]:
                if any(topic in member.topics for member in group.members):
                    yield Finding("fail", f"topic {topic} has no owner for partition {listing(lacking)}")
                else:
                    yield Finding("warn", f"topic {topic} has no owner, as no running worker has it in its config")


def _try_making(admin: Topics, needed: Needed) -> Finding:
    try:
        taken = admin.rehearse(needed.name, needed.partitions, needed.required, needed.preferred)
    except ClusterError as error:
        return Finding("fail", f"is missing, and cannot be made: {error}")
    without = [setting for setting in needed.preferred if taken is not None and setting not in taken]
    return Finding("ok", _WILL_BE_MADE + "".join(f", without {setting}" for setting in without))


def _recipe(needed: Needed) -> str:
    parts = [f"{name}={value}" for name, value in needed.required.items()]
    if needed.follows or needed.partitions:
        parts.append(
            counted(needed.partitions, "partition") if needed.partitions else f"the partitions of {needed.follows}"
        )
    optional = ", ".join(f"{name}={values[0]}" for name, values in needed.preferred.items())
    return (f" with {', '.join(parts)}" if parts else "") + (f" (and if allowed, {optional})" if optional else "")


def _partitions(config: Config, needed: Needed, facts: Facts) -> Iterator[Finding]:
    leaders, wanted = facts.leaders[needed.name], len(facts.leaders.get(needed.follows or "", {}))
    has, rights = f"has {counted(len(leaders), 'partition')}", facts.topics.get(needed.name, Topic(None, None)).rights
    if len(leaders) >= wanted:
        yield Finding("ok", has)
    elif not config.faust.topic_allow_declare:
        yield Finding("fail", f"{has}, and needs the {wanted} of {needed.follows}")
    elif rights is not None and "Alter" not in rights:
        yield Finding("fail", f"{has}, and needs {wanted}, but {DeniedError('Alter', 'topic', needed.name)}")
    else:
        yield Finding("ok", f"{has}, and a worker will grow it to {wanted}")
    if leaderless := [at for at, leader in leaders.items() if leader < 0]:
        yield Finding("fail", f"has no leader for partition {leaderless[0]}")


def _compaction(needed: Needed, facts: Facts, is_source: bool) -> Iterator[Finding]:
    if (settings := facts.settings.get(needed.name)) is None:
        yield Finding(
            "warn", "does not show its compaction, retention or size limit; that takes the right DescribeConfigs"
        )
    elif needed.follows and (trouble := uncompacted({"cleanup.policy": "delete"} | settings)):
        yield Finding("fail", trouble)
    elif not needed.follows and "compact" in settings.get("cleanup.policy", ""):
        yield Finding("warn" if is_source else "fail", "is compacted, so a reader that falls behind will miss records")
