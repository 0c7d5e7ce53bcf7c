"""What the parts of one worker share."""

import time
from dataclasses import dataclass, field

from streams.config import Config
from streams.kafka.topics import Topics
from streams.web.dashboard.activity import Activity
from streams.worker.faust_internals import BatchApp
from streams.worker.identity import TopicIds
from streams.worker.limits import Limits
from streams.worker.metrics import Metrics
from streams.worker.resets import Requests
from streams.worker.watchdog import Watchdog


@dataclass
class Context:
    config: Config
    app: BatchApp
    topics: Topics
    partition_counts: dict[str, int]
    topic_ids: TopicIds
    resets: Requests
    metrics: Metrics
    watchdog: Watchdog
    limits: Limits = field(init=False)
    activity: dict[str, Activity] = field(init=False)

    def __post_init__(self) -> None:
        self.limits = Limits(self.config.kafka)
        self.activity = {stream.name: Activity(time.time()) for stream in self.config.streams}
