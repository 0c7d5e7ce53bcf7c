"""What the parts of one worker share."""

import time
from dataclasses import dataclass, field

from streams.config import Config
from streams.kafka.topics import Topics
from streams.web.dashboard.activity import Activity
from streams.worker.cluster_view import ClusterView, Place
from streams.worker.faust_internals import BatchApp
from streams.worker.limits import Limits
from streams.worker.membership import unowned
from streams.worker.metrics import Metrics
from streams.worker.resets import Requests
from streams.worker.topics import consumed_topics
from streams.worker.watchdog import Watchdog


@dataclass
class Context:
    config: Config
    app: BatchApp
    topics: Topics
    partition_counts: dict[str, int]
    view: ClusterView
    limits: Limits
    resets: Requests
    metrics: Metrics
    watchdog: Watchdog
    activity: dict[str, Activity] = field(init=False)

    def __post_init__(self) -> None:
        self.activity = {stream.name: Activity(time.time()) for stream in self.config.streams}

    @property
    def missing_sources(self) -> list[str]:
        return [stream.topic for stream in self.config.streams if stream.topic not in self.view.leaders]

    @property
    def unowned(self) -> list[Place]:
        """The partitions that the group's latest assignment gave to nobody."""
        partitions = {topic: self.view.leaders.get(topic, {}) for topic in consumed_topics(self.config)}
        return unowned(partitions, self.app.plan.owned) if self.app.plan else []
