"""The published descriptions of alarms and records are true of the code."""

import json

import jsonschema
import msgspec
import pytest
import yaml

from streams.alarms.dead_letter import origin_headers
from streams.alarms.incident import make_closed
from streams.alarms.notice import Point, cloud_event_headers
from streams.alarms.schema import alarm_schema
from streams.alarms.silence import make_silence
from streams.config import StreamConfig
from streams.formats.reader import Reader
from streams.pipeline.pipeline import Pipeline
from tests.support import ROOT, readings, records, stepped

SCHEMA = json.loads((ROOT / "deploy/alarm.schema.json").read_text())
API = yaml.safe_load((ROOT / "deploy/asyncapi.yaml").read_text())
ROWS = stepped(400, 2, 300)
VALUES = {
    "sensor": readings(ROWS),
    "audio": [{"features": row} for row in ROWS.tolist()],
    "curve": [{"values": [*row, None]} for row in ROWS.tolist()],
}


def assert_described(headers, channel, message):
    described = API["channels"][channel]["messages"][message]["headers"]
    jsonschema.validate({name: value.decode() for name, value in headers}, described | {"additionalProperties": False})


def test_the_schema_file_is_current():
    def in_order(part):
        """Versions of msgspec list a member's alternatives in different orders."""
        return part | {"anyOf": sorted(part["anyOf"], key=str)} if "anyOf" in part else part

    made, kept = (json.loads(json.dumps(schema), object_hook=in_order) for schema in (alarm_schema(), SCHEMA))
    assert made == kept, "run: python -m streams.alarms.schema > deploy/alarm.schema.json"


@pytest.mark.parametrize("kind", VALUES)
def test_alarms_and_dead_letters_are_as_described(kind):
    outcome = Pipeline(StreamConfig(topic="t", kind=kind)).process(records([*VALUES[kind], b"?"]))
    alarm = outcome.alarms[0].alarm
    published = json.loads(msgspec.json.encode(alarm))
    jsonschema.validate(published, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(published | {"onset": {}}, SCHEMA)
    assert_described(cloud_event_headers(alarm), "alarms", "change")
    assert_described(origin_headers(outcome.dead_letters[0], "t", "t", 0), "deadLetters", "deadLetter")


@pytest.mark.parametrize(
    "notice", [make_silence("s", b"k", Point(5, None), 60, {"site": "a"}), make_closed("s", b"k", "1", "accepted")]
)
def test_other_notices_are_as_described(notice):
    described = API["channels"]["alarms"]["messages"][notice.type]["payload"] | {"additionalProperties": False}
    jsonschema.validate(json.loads(msgspec.json.encode(notice)), described)


@pytest.mark.parametrize("kind", VALUES)
def test_the_example_records_are_read(kind):
    message = API["channels"]["readings"]["messages"][kind]
    record = message["examples"][0]["payload"]
    jsonschema.validate(record, message["payload"] | {"components": API["components"]})
    (reading,), problems = Reader(StreamConfig(topic="t"), kind).read(records([record]))
    assert (reading.seconds > 1.79e9, problems) == (True, {})
