"""Two requests in versions that aiokafka lacks: those that give topic ids and the rights of this login."""

from aiokafka.protocol.admin import DescribeGroupsRequest_v2, DescribeGroupsResponse_v2
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
    TaggedFields,
)

_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_TOPIC_ID = ("id_high", Int64), ("id_low", Int64)
_BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
_PARTITIONS = CompactArray(
    *(("error_code", Int16), ("partition", Int32), ("leader", Int32), ("leader_epoch", Int32)),
    *((name, CompactArray(Int32)) for name in ("replicas", "in_sync", "offline")),
    _TAGS,
)
_TOPICS = CompactArray(
    *(("error_code", Int16), ("name", _TEXT), *_TOPIC_ID, ("is_internal", Boolean)),
    *(("partitions", _PARTITIONS), ("rights", Int32), _TAGS),
)
_GROUP = DescribeGroupsResponse_v2.SCHEMA.fields[1].array_of


class MetadataResponse10(Response):
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        *(("throttle_ms", Int32), ("brokers", _BROKERS), ("cluster_id", _TEXT), ("controller_id", Int32)),
        *(("topics", _TOPICS), ("cluster_rights", Int32), _TAGS),
    )


class MetadataRequest10(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 3, 10, MetadataResponse10, True
    SCHEMA = Schema(
        ("topics", CompactArray(*_TOPIC_ID, ("name", _TEXT), _TAGS)),
        *(("allow_auto_topic_creation", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean), _TAGS),
    )


class DescribeTopics(Request[MetadataRequest10]):
    """Sending it raises NotImplementedError on a broker before Kafka 2.8."""

    API_KEY = 3

    def __init__(self, topics: list[str], with_rights: bool) -> None:
        self._topics, self._with_rights = topics, with_rights

    def build(self, version: type[MetadataRequest10]) -> MetadataRequest10:
        return version([(0, 0, topic, {}) for topic in self._topics], False, False, self._with_rights, {})


class DescribeGroupsResponse3(Response):
    API_KEY, API_VERSION = 15, 3
    SCHEMA = Schema(
        ("throttle_ms", Int32), ("groups", Array(*zip(_GROUP.names, _GROUP.fields, strict=True), ("rights", Int32)))
    )


class DescribeGroupsRequest3(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 15, 3, DescribeGroupsResponse3
    SCHEMA = Schema(("groups", Array(String("utf-8"))), ("with_rights", Boolean))


class DescribeGroup(Request[DescribeGroupsRequest_v2 | DescribeGroupsRequest3]):
    API_KEY = 15

    def __init__(self, group: str) -> None:
        self._group = group

    def build(self, version: type[RequestStruct]) -> RequestStruct:
        return version([self._group], True) if version is DescribeGroupsRequest3 else version([self._group])
