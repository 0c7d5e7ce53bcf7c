import json
from types import SimpleNamespace

import pytest

from streams.config.forward import ForwardConfig
from streams.errors import InputError
from streams.forwarding.alerts import Alerts
from streams.forwarding.endpoint import Endpoint
from streams.forwarding.item import read_item
from streams.forwarding.lookahead import Lookahead
from streams.forwarding.receivers import Post, receiver_for
from tests.servers import serving
from tests.streams.forwarding.notices import alarm, closed, storm

KEY = "0123456789abcdef" * 2
LIFE = [alarm("a"), alarm("a", 1), alarm("a", 2, severity="critical"), alarm("a", 3, cause="return"), closed("a")]


def message(notice):
    """Its member `at` is its timestamp."""
    parts = {"value": json.dumps(notice).encode(), "timestamp": (1, 1000 * notice.get("at", 0))}
    parts |= {"partition": 0, "offset": 0, "headers": []}
    return SimpleNamespace(**{name: lambda part=part: part for name, part in parts.items()})


def steps(notices, past=()):
    """As when the whole topic has been read ahead."""
    alerts = Alerts(ahead := Lookahead(), 10)
    for notice in (*past, *notices):
        ahead.take(message(notice))
    for notice in past:
        list(alerts.steps(read_item(message(notice)), is_past=True))
    return [step for notice in notices for step in alerts.steps(read_item(message(notice)))]


def actions(notices, past=()):
    return [(step.action, step.alert.first.key) for step in steps(notices, past)]


def posts(path, notices, **settings):
    receiver = receiver_for(f"https://127.0.0.1{path}", ForwardConfig(**settings))
    # Made one by one, since each step is about the alert as it then is.
    made = [receiver.post_for(steps(notices[: at + 1])[-1]) for at in range(len(notices))]
    return [json.loads(post.body) for post in made if post]


def test_suppressed_notices_and_repeats_are_left_out():
    notices = [alarm("m", suppressed="mute"), alarm("a", suppressed="rule"), alarm("a", 1), closed("a"), alarm("a", 1)]
    assert actions(notices) == [("fire", "a"), ("resolve", "a")]


@pytest.mark.parametrize("storm_first", [False, True])
def test_a_storm_stands_for_its_members_and_those_left_over_then_fire(storm_first):
    members = [alarm("mended"), alarm("left"), alarm("other", stream="t"), closed("mended")]
    notices = [storm(), storm(1, ends="*-0", at=50)]
    found = actions(notices + members if storm_first else members + notices)
    assert sorted(found) == [("fire", "*"), ("fire", "left"), ("fire", "other"), ("resolve", "*")]


def test_a_restart_knows_which_members_had_been_sent():
    past = [alarm("early", at=0), alarm("held", at=15), storm(at=20)]
    assert actions([closed("early"), closed("held")], past) == [("resolve", "early")]


def test_a_lone_incident_waits_less_than_one_in_company():
    alerts = Alerts(ahead := Lookahead(), 10)
    notices = [alarm("lone", at=0), alarm("a", at=60), alarm("b", at=62), closed("a"), {"type": "foreign", "id": 5}]
    for notice in notices:
        ahead.take(message(notice))
    assert [alerts.hold(read_item(message(notice))) for notice in notices] == [3, 10, 10, 0, 0]


def test_pagerduty_gets_one_alert_within_its_limits():
    events = posts("/v2/enqueue", LIFE, routing_key=KEY)
    assert [event["event_action"] for event in events] == ["trigger"] * 3 + ["resolve"]
    assert {(event["dedup_key"], event["routing_key"]) for event in events} == {("a-0", KEY)}
    assert [event["payload"]["severity"] for event in events[:3]] == ["warning", "warning", "critical"]
    (event,) = posts("/x", [alarm("", summary="é" * 5000)], routing_key=KEY, receiver="pagerduty")
    assert (len(event["payload"]["summary"]), event["payload"]["source"]) == (1024, "s")


def test_pagerduty_needs_a_key_over_https_and_a_wrong_one_loses_nothing():
    with pytest.raises(InputError, match="ROUTING_KEY"):
        Endpoint("https://127.0.0.1/v2/enqueue", ForwardConfig())
    with pytest.raises(InputError, match="not https"):
        Endpoint("http://127.0.0.1/v2/enqueue", ForwardConfig(routing_key=KEY))
    answers = ["Invalid routing key", {"errors": ["'summary' is missing"]}]
    with serving(lambda _: (400, answers.pop(0))) as url:
        endpoint = Endpoint(f"{url}/v2/enqueue", ForwardConfig(routing_key=KEY, send_secrets_in_plain_text=True))
        assert [endpoint.send(Post(b"{}")).is_final for _ in range(2)] == [False, True]


def test_slack_gets_news_only_and_a_key_stays_text():
    assert [post["text"].split()[0] for post in posts("/services/T1/B2/x", LIFE)] == [
        "[warning]",
        "[critical]",
        "[resolved]",
    ]
    (post,) = posts("/services/T1/B2/x", [alarm("<!channel> & *x*")])
    assert (post["text"].split(":")[0], post["mrkdwn"]) == ("[warning] s/&lt;!channel&gt; &amp; *x*", False)


def test_a_webhook_gets_every_notice():
    assert posts("/services/alarms", LIFE) == LIFE
