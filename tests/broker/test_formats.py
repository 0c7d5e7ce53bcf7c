import json

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streams.config import StreamConfig
from streams.pipeline.pipeline import Pipeline
from tests.broker.cluster import wait_for
from tests.servers import SchemaRegistry, serving
from tests.support import json_lines, noise, readings, records, shiftwatch, stepped

FIELDS = {"pump": "string", "pressure": "double", "flow": "double"}
SCHEMA = {"type": "record", "name": "Pump", "fields": [{"name": name, "type": it} for name, it in FIELDS.items()]}


def test_avro_with_no_kafka_key_waits_out_a_registry_outage(deployment, monkeypatch):
    rows = readings(stepped(400, 2, 300))
    with serving(registry := SchemaRegistry()) as url:
        conf = {"subject.name.strategy": lambda *_: "t"}
        write = AvroSerializer(SchemaRegistryClient({"url": url}), json.dumps(SCHEMA), conf=conf)
        values = [write(row | {"pump": "p7"}, SerializationContext("t", MessageField.VALUE)) for row in rows]
        sent = records([*values, b"not Avro"], key=None)
        for record in sent:
            record.partition = 1
        deployment.produce(sent)
        registry.status = 503
        monkeypatch.setenv("SHIFTWATCH_REGISTRY__URL", url)
        worker = deployment.start(more='format = "schema-registry"\nkey = "field:pump"')
        wait_for(lambda: worker.metric("registry_waiting"))
        assert worker.metric("dead_letters_total") == 0
        assert worker.page("/healthz")
        registry.status = None
        wait_for(lambda: deployment.saved_rows(repartitioned=True) == {b"p7": 400})
    (expected,) = Pipeline(StreamConfig(topic="t")).process(records(rows)).alarms
    (alarm,) = deployment.alarms()
    assert (alarm["key"], alarm["summary"]) == ("p7", expected.alarm.summary)
    assert alarm["detected"]["offset"] == alarm["detected"]["index"] == expected.alarm.detected.index
    assert [letter.value() for letter in deployment.read(deployment.topic("dead"))] == [b"not Avro"]


def test_odd_records_are_counted_or_pointed_out_and_stop_nothing(deployment):
    rows = [{"id": "ab"[at % 2], "time": 1_700_000_000 + at, "flow": at % 5 or "???"} for at in range(1, 41)]
    sent = records([*rows, rows[25]], key=None)
    sent[3].headers = [(b"gr\xf6\xdfe", b"1")]
    for record in sent:
        record.partition = 1
    deployment.produce(sent)
    worker = deployment.start()
    wait_for(lambda: deployment.saved_rows() == {b"": 40})
    assert worker.metrics("late_readings_total", "unreadable_values_total", "dead_letters_total") == [1, 8, 0]
    assert 'set key = "field:id"' in worker.log()
    wait_for(lambda: 'set key = "field:id"' in "".join(json.loads(worker.page("/api/fleet"))["problems"]))
    assert 'set key = "field:id"' in shiftwatch("check", deployment.folder / "a.toml", check=False).stdout


def test_wide_keys_in_one_record_do_not_all_come_into_memory(deployment):
    rows = [{"id": n % 40, "m": row} for n, row in enumerate(noise(80, 1000).round(1).tolist())]
    deployment.produce(records([rows, rows[:40]]))
    more = 'key = "field:id"\nfields = "m"\nrepartition = false'
    worker = deployment.start(more=more, state="cache_megabytes = 20")
    wait_for(lambda: deployment.saved_rows() == {b"%d" % n: 3 for n in range(40)})
    deployment.catch_up()
    assert worker.metric("cache_bytes") <= 20e6


def test_two_streams_read_one_topic_across_a_crash(deployment):
    rows = {"pump": readings(stepped(400, 2, 300)), "fan": readings(stepped(400, 2, 305, seed=1), ["rpm", "amps"])}
    sent = records([rows[kind][at] | {"is": kind} for at in range(400) for kind in rows] + [b"{"], b"hall-1")
    more = f'match.is = "pump"\n[[streams]]\ntopic = "{deployment.topic("sensor")}"\nname = "fans"\nmatch.is = "fan"'
    worker = deployment.start(more=more)

    def saved():
        return sorted(
            found["rows"] for found in json_lines(shiftwatch("keys", deployment.folder / "a.toml", "--json").stdout)
        )

    deployment.produce(sent[:590])
    wait_for(lambda: saved() == [295, 295])
    worker.kill()
    deployment.produce(sent[590:])
    deployment.start(more=more)
    wait_for(lambda: saved() == [400, 400])
    expected = {
        kind: Pipeline(StreamConfig(topic="t")).process(records(its)).alarms[0].alarm for kind, its in rows.items()
    }
    assert {alarm["stream"]: alarm["summary"] for alarm in deployment.alarms()} == {
        deployment.topic("sensor"): expected["pump"].summary,
        "fans": expected["fan"].summary,
    }
    deployment.catch_up()
    letters = deployment.read(deployment.topic("dead"))
    assert {dict(it.headers())["shiftwatch.stream"].decode() for it in letters} == {deployment.topic("sensor"), "fans"}
