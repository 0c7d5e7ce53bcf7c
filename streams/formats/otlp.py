"""OpenTelemetry metrics (OTLP), in JSON or Protobuf. A resource is a device, and each series of it is a field."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from streams.formats.binary_scan import FRAME_BYTES
from streams.formats.document import Document, Documents
from streams.formats.scan import Scan, scan_each
from streams.formats.text_scan import TextScanner
from streams.records import limits
from streams.records.record import BadRecordError, Record, convert, parse

_CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")
# These tell one device from another. Others, such as a process id or a version, change while the device stays.
_IDENTIFYING = ("service.namespace", "service.name", "service.instance.id", "host.name", "host.id", "device.id")
# Each member of a message takes at least this many bytes.
_LARGEST_PROTOBUF = 2 * limits.MOST_VALUES


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Attribute(_Message):
    key: str = ""
    value: dict[str, Any] = {}


class _Attributed(_Message):
    attributes: list[_Attribute] = []

    def pairs(self) -> dict[str, str]:
        return dict(sorted((one.key, str(next(iter(one.value.values()), ""))) for one in self.attributes))


class _Point(_Attributed):
    time_unix_nano: int | str = 0
    as_double: float | str | None = None
    as_int: int | str | None = None


class _Series(_Message):
    data_points: list[_Point] = []
    is_monotonic: bool = False
    aggregation_temporality: int | str = 0


class _Metric(_Message):
    name: str = ""
    gauge: _Series | None = None
    sum: _Series | None = None


class _Scope(_Message):
    metrics: list[_Metric] = []


class _Resource(_Message):
    resource: _Attributed | None = None
    scope_metrics: list[_Scope] = []


class _ProtobufScanner:
    """OTLP has no registry's frame and message path, so it is given empty ones."""

    _FRAME = bytes(FRAME_BYTES + 1)

    def __init__(self) -> None:
        from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

        from streams.formats.protobuf_scan import protobuf_scanner

        self._framed = protobuf_scanner({b"\0": MetricsData.DESCRIPTOR})

    def scan(self, values: list[bytes]) -> Scan:
        return self._framed.scan([self._FRAME + value for value in values])

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        return self._framed.marked(self._FRAME + value, markers).removeprefix(self._FRAME)


class OtlpScanner:
    def __init__(self) -> None:
        self._scanners = _ProtobufScanner(), TextScanner()

    def scan(self, values: list[bytes]) -> Scan:
        return scan_each(values, self._scanners, np.array(list(map(_is_json, values)), np.int64))

    def marked(self, value: bytes, markers: Sequence[int | None]) -> bytes:
        return self._scanners[_is_json(value)].marked(value, markers)


def _is_json(value: bytes) -> bool:
    return value.startswith(b"{")


def is_otlp(body: Any) -> bool:
    return type(body) is dict and type(body.get("resourceMetrics")) is list


def parse_otlp(value: bytes, _: Record) -> Documents:
    if not is_otlp(body := parse(value) if _is_json(value) else _from_protobuf(value)):
        raise BadRecordError("not OTLP metrics: there is no resourceMetrics")
    return otlp_documents(body, names_devices=True)


def _from_protobuf(value: bytes) -> Any:
    from google.protobuf.json_format import Error, MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

    if len(value) > _LARGEST_PROTOBUF:
        raise BadRecordError(f"{len(value):,} bytes, and OTLP in Protobuf may have {_LARGEST_PROTOBUF:,}")
    try:
        message = MetricsData.FromString(value)
        _check_points(len(it.gauge.data_points) + len(it.sum.data_points) for it in _metrics(message.resource_metrics))
        return MessageToDict(message)
    except (DecodeError, Error, ValueError) as error:
        raise BadRecordError(f"not OTLP metrics: {error}") from error


def _metrics(resources: Iterable[Any]) -> Iterator[Any]:
    return (metric for resource in resources for scope in resource.scope_metrics for metric in scope.metrics)


def _check_points(counts: Iterable[int]) -> None:
    if any(total > limits.MOST_READINGS for total in accumulate(counts)):
        raise BadRecordError(f"more than {limits.MOST_READINGS:,} data points")


def otlp_documents(body: Any, names_devices: bool) -> Documents:
    """Each body holds one resource, so that a path through `resourceMetrics.0` reaches the reading's own."""
    documents: Documents = []
    for member in body["resourceMetrics"][: limits.MOST_READINGS + 1]:
        try:
            documents += _resource_documents(member, names_devices)
        except BadRecordError as error:
            documents.append(error)
    return documents


def _resource_documents(member: Any, names_devices: bool) -> list[Document]:
    """The n-th reading has the n-th point of each series, since one scrape's times differ a little."""
    resource = convert(member, _Resource)
    _check_points(len(series.data_points) for it in _metrics([resource]) if (series := it.gauge or it.sum))
    attributes = resource.resource.pairs() if resource.resource else {}
    identity = {name: attributes[name] for name in _IDENTIFYING if name in attributes} or attributes
    device = ",".join(map("=".join, identity.items())) if names_devices and identity else None
    body = {"resourceMetrics": [member], "resource": attributes}
    documents: list[Document] = []
    seen: Counter[str] = Counter()
    for name, path, value, time in _points(resource):
        if seen[name] == len(documents):
            documents.append(Document(body, {}, time, device, {}))
        document = documents[seen[name]]
        document.values[name], document.paths[name] = value, path  # type: ignore[index]
        seen[name] += 1
    return documents


def _points(resource: _Resource) -> Iterator[tuple[str, str, Any, Any]]:
    """Running totals and histograms are left out."""
    for number, scope in enumerate(resource.scope_metrics):
        for place, metric in enumerate(scope.metrics):
            series = metric.gauge or metric.sum
            if not series or (series.is_monotonic and series.aggregation_temporality in _CUMULATIVE):
                continue
            if len(metric.name) > limits.LONGEST_NAME:
                raise BadRecordError(limits.TOO_LONG_A_NAME)
            stem = f"resourceMetrics.0.scopeMetrics.{number}.metrics.{place}.{'gauge' if metric.gauge else 'sum'}"
            for at, point in enumerate(series.data_points):
                labels = ",".join(map("=".join, point.pairs().items()))
                leaf, value = ("asInt", point.as_int) if point.as_double is None else ("asDouble", point.as_double)
                if type(value) is str and value.removeprefix("-").isdecimal() and value.isascii():
                    value = float(value)
                name = f"{metric.name}{{{labels}}}" if labels else metric.name
                yield name, f"{stem}.dataPoints.{at}.{leaf}", value, point.time_unix_nano or None
