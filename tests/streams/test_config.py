import pytest

from streams.config import load_config, load_connections
from streams.errors import InputError
from tests.support import ROOT

LEAST = '[kafka]\nbrokers = "127.0.0.1:9092"\n[[streams]]\ntopic = "pumps"\n'
SECURITY = LEAST + "[kafka.security]\n"
PLAIN = SECURITY + 'sasl = "plain"\nusername = "u"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml")

    return write_and_load


def test_defaults(load):
    config = load(LEAST)
    assert (config.kafka.group, config.kafka.start_from) == ("shiftwatch", "earliest")
    assert (config.kafka.alarm_topic, config.kafka.dead_letter_topic) == (
        "shiftwatch.alarms",
        "shiftwatch.dead-letters",
    )
    assert (str(config.state.dir), config.state.checkpoint_seconds, config.web.bind) == ("state", 30, "127.0.0.1:6066")
    stream = config.streams[0]
    assert (stream.name, stream.kind, stream.new_detector().settings.arl) == ("pumps", "sensor", 1e6)


def test_the_environment_overrides_any_value(load, monkeypatch):
    for name, value in {"KAFKA__BROKERS": "a:1,b:2", "STREAMS__0__ARL": "500", "STREAMS__1__TOPIC": "fans"}.items():
        monkeypatch.setenv(f"SHIFTWATCH_{name}", value)
    config = load(LEAST)
    assert config.kafka.brokers == "a:1,b:2"
    assert [(stream.topic, stream.arl) for stream in config.streams] == [("pumps", 500), ("fans", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[streams]]\ntopic = "t"', "kafka.brokers: Field required"),
        (LEAST.replace("brokers", "broker"), "kafka.broker: unknown name"),
        (LEAST.replace(":9092", ""), "host:port"),
        (LEAST + "alr = 5", "streams.0.alr: unknown name"),
        (LEAST + "[stat]", "stat: unknown name"),
        (LEAST + "arl = -1", "arl must be"),
        (LEAST + 'calibration = "bootstrap"', "setting of functional-cusum"),
        (LEAST + "false_alarms_per_day = 1", "go together"),
        (LEAST + "arl = 9\nfalse_alarms_per_day = 1\nexpected_rows_per_second = 1", "only one of"),
        (LEAST + '[[streams]]\ntopic = "pumps"', "used twice"),
        (LEAST + '[[streams]]\ntopic = "pumps"\nname = "a b"', "gives its name to a topic"),
        (LEAST + '[[streams]]\ntopic = "pumps"\nname = "a"\nrepartition = false', "must be repartitioned"),
        (LEAST + '[faust]\nprocessing_guarantee = "exactly_once"', "void the guarantees"),
        (LEAST + 'format = "schema-registry"', r"needs a \[registry\] table"),
        (LEAST + 'key = "device"', "expected kafka, field:PATH"),
        (LEAST + 'format = "influx"\nkind = "audio"', "readings of kind sensor"),
        (PLAIN, "needs password"),
        (PLAIN + 'password = "x"', "set SHIFTWATCH_KAFKA__SECURITY__PASSWORD or password_file"),
        (PLAIN + 'password_file = "nowhere"', "password_file cannot be read: No such file"),
        (SECURITY + 'username = "u"', "username is not used without sasl"),
        (SECURITY + 'tls = false\nca_file = "ca.pem"', "but tls = false"),
        (LEAST + '[registry]\nurl = "https://me:pw@registry.example"', "may not hold a name or password"),
        (LEAST + "kind =", "Invalid value"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "variable"),
    [
        (PLAIN + "tls = false\n", "KAFKA__SECURITY__PASSWORD"),
        (
            SECURITY + 'sasl = "oauthbearer"\nclient_id = "u"\ntoken_url = "http://issuer.example"\n',
            "KAFKA__SECURITY__CLIENT_SECRET",
        ),
        (LEAST + '[registry]\nurl = "http://registry.example"\nusername = "u"\n', "REGISTRY__PASSWORD"),
    ],
)
def test_a_secret_is_never_shown_nor_sent_in_plain_text_unasked(load, monkeypatch, text, variable):
    monkeypatch.setenv(f"SHIFTWATCH_{variable}", "12345678")
    with pytest.raises(InputError, match="set send_secrets_in_plain_text = true") as refusal:
        load(text)
    config = load(text + "send_secrets_in_plain_text = true")
    assert "12345678" not in f"{refusal.getrepr(style='native')} {config!r} {config.model_dump_json()}"


def test_brokers_on_the_command_line_keep_the_security_from_the_environment(monkeypatch):
    monkeypatch.setenv("SHIFTWATCH_KAFKA__BROKERS", "a:1")
    monkeypatch.setenv("SHIFTWATCH_KAFKA__SECURITY__TLS", "true")
    kafka = load_connections(None, "b:2").kafka
    assert (kafka.brokers, kafka.security.protocol) == ("b:2", "SSL")


@pytest.mark.parametrize("path", sorted((ROOT / "deploy").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_configs_load(path):
    assert {stream.kind for stream in load_config(path).streams} == {"sensor", "audio", "curve"}
