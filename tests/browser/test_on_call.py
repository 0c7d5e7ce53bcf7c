"""The dashboard as someone on call uses it."""

import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from tests.broker.cluster import Deployment, tansu, wait_for
from tests.browser.charts import MARKUP, drawn, is_too_wide
from tests.servers import serving
from tests.support import noise, readings, records, stepped

STREAM = "arl = 1e9\nlabels = ['site']\n[[streams.rules]]\nfields = ['temp']\nabove = 90\nseverity = 'warning'"
FIELDS = [f"f{number}" for number in range(12)]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with tansu() as brokers, Deployment(brokers, tmp_path_factory.mktemp("on-call")) as running:
        running.worker = running.start(more=STREAM)
        yield running


def visit(page, deployment, fragment=""):
    page.goto(f"http://127.0.0.1:{deployment.worker.port}/#{fragment}")


def send_temperatures(deployment, keys, *values, start=0):
    rows = [{"temp": value, "site": MARKUP} for value in values]
    deployment.produce([record for key in keys for record in records(rows, key.encode(), start)])


def test_a_key_is_watched_as_it_alarms_and_is_accepted(page, deployment):
    log = records(readings(stepped(260, 12, 200, size=40, column=10), FIELDS), b"wide")
    deployment.produce(log[:200])
    visit(page, deployment, f"stream={deployment.topic('sensor')}&key=wide")
    expect(page.locator("#alarm")).to_have_text("wide has no recent alarm.")
    deployment.produce(log[200:])
    expect(page.locator("#alarm h2")).to_contain_text("f10 rose")
    expect(page.locator("#alarm .state")).to_have_text("open")
    expect(page.locator("#open a", has_text="wide")).to_contain_text("critical")
    expect(page.locator("#key .annotation")).to_have_text(["f10"])

    page.get_by_role("button", name="Mute").click()
    expect(page.locator("#mutes")).to_contain_text("wide")
    page.get_by_role("button", name="Lift").click()
    expect(page.locator("#mutes")).to_be_empty()
    page.get_by_role("button", name="Accept").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#alarm .state")).to_have_text("accepted")
    expect(page.locator("#open a", has_text="wide")).to_have_count(0)


def test_a_storm_is_one_line_and_a_link_opens_on_a_phone_after_a_restart(page, deployment):
    keys = [f"oven-{number}" for number in range(20)]
    send_temperatures(deployment, keys, 99)
    visit(page, deployment)
    expect(page.locator("#open a", has_text="Storm, 20 open")).to_have_count(1)
    expect(page.locator("#open a", has_text="oven")).to_have_count(0)
    page.locator("#open a", has_text="Storm").click()
    expect(page.locator("#alarm .members a")).to_have_count(20)
    assert page.locator("img, a[href=x]").count() == 0

    opening = next(alarm for alarm in deployment.alarms() if alarm["key"] == "oven-3")
    send_temperatures(deployment, ["oven-3"], *(20 + noise(30, 1)[:, 0]).tolist(), start=1)
    deployment.catch_up()
    deployment.worker.kill()
    deployment.worker = deployment.start(more=STREAM, ready=False)
    wait_for(lambda: deployment.worker.page("/healthz"))
    page.set_viewport_size({"width": 360, "height": 640})
    page.route("**/api/alarm?*", lambda route: route.fulfill(status=503, body="Reading the alarm topic…"), times=1)
    visit(page, deployment, f"alarm={opening['id']}")
    expect(page.locator("#alarm h2")).to_have_text("temp is 99, above its limit of 90")
    expect(page.locator("#alarm .state")).to_have_text("ended")
    expect(page.locator("#timeline a")).to_have_count(2)
    expect(page.locator("#open a", has_text="Storm, 19 open")).to_have_count(1)
    expect(page.locator("#alarm h2")).to_be_in_viewport(ratio=1)
    assert drawn(page.locator("#key .chart").last)["traces"][0]["y"][0] == 99
    assert not is_too_wide(page)


def test_another_site_cannot_mute(page, deployment):
    address = f"http://127.0.0.1:{deployment.worker.port}/api/mute"
    body = json.dumps({"stream": deployment.topic("sensor"), "pattern": "*", "seconds": 60})
    before = len(deployment.read(f"{deployment.group}-resets"))
    with serving(lambda _: (200, {})) as other_site:
        page.goto(other_site)
        for options in ({"mode": "no-cors"}, {"headers": {"Content-Type": "application/json"}}):
            request = [address, {"method": "POST", "body": body, **options}]
            page.evaluate("([address, options]) => fetch(address, options).then(() => 0, () => 0)", request)
    as_json = {"Content-Type": "application/json"}
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(address, body.encode(), as_json | {"Origin": other_site}))
    with pytest.raises(HTTPError, match="400"):
        urlopen(Request(address, b'{"stream": "none", "key": "a"}', as_json))
    assert len(deployment.read(f"{deployment.group}-resets")) == before
    urlopen(Request(address, body.replace("60}", "0}").encode(), as_json))
    assert len(deployment.read(f"{deployment.group}-resets")) == before + 1
