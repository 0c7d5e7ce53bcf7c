"""One pair of workers serves every step, because starting them takes most of the time."""

import re
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from streams.audio import mfcc
from tests.broker.cluster import Deployment, tansu, wait_for
from tests.browser.charts import MARKUP, drawn, is_too_wide, rules
from tests.support import noise, readings, records, stepped

KINDS = ("sensor", "audio", "curve")
TOKEN = "0123456789abcdef"
CALM = [f"calm-{number}" for number in range(8)]


def send_changes(deployment):
    leak = stepped(400, 2, 300, size=-8, column=1) + 30
    deployment.produce(records(readings(leak, ("pressure", MARKUP)), MARKUP.encode()))
    for key in CALM:
        deployment.produce(records([1, 2, 3], key.encode()))
    deployment.produce(records([b"{oops", b"{again"], b"broken\xff") + records([5], b"broken\xff"))
    sound = noise(8000 * 4, 1)[:, 0] / 50
    sound[8000 * 3 :] *= 5
    deployment.produce(records([{"hop_seconds": 0.02, "features": mfcc(sound, 8000).tolist()}], b"mic"), "audio")
    curves = noise(100, 24)
    curves[70:, 17:22] += 8
    deployment.produce(records([{"values": curve} for curve in curves.tolist()], b"meter"), "curve")


def test_two_workers_show_one_fleet(page, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTWATCH_WEB__TOKEN", TOKEN)
    with tansu() as brokers, Deployment(brokers, tmp_path) as deployment:
        first, second = (deployment.start(disk, KINDS, ready=False, more="arl = 1e9") for disk in "ab")
        first.await_ready()
        with pytest.raises(HTTPError, match="401"):
            first.page("/api/alarms")
        page.goto(f"http://anyone:{TOKEN}@127.0.0.1:{first.port}")
        expect(page.locator("#feed")).to_have_text("No alarms yet.")
        expect(page.locator(".subject")).to_contain_text("2 workers")
        send_changes(deployment)

        expect(page.locator("#feed a")).to_have_count(3)
        figures = page.locator("#tiles strong")
        for at, figure in {0: "3", 4: "0", 5: "2"}.items():
            expect(figures.nth(at)).to_have_text(figure)
        expect(page.locator("#streams tbody tr").first.locator("td").nth(4)).to_have_text("9")
        expect(page.locator("#refusals tbody td")).to_contain_text(["broken\\xff", "2", "not JSON"])

        opens_each_kind_of_alarm(page, deployment)
        finds_keys_on_both_workers(page)
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request(f"http://127.0.0.1:{first.port}/api/key", b"", {"Authorization": f"Bearer {TOKEN}"}))

        page.set_viewport_size({"width": 360, "height": 1600})
        wait_for(lambda: not is_too_wide(page), 10)
        second.kill()
        page.get_by_label("Find a key").fill("no such")
        expect(page.locator("#matches")).to_contain_text(re.compile(r"some partitions \(\d.* of .*sensor"))
        expect(page.locator(".problems")).to_contain_text("No worker answered for some partitions")
        first.kill()
        expect(page.locator(".problems")).to_contain_text("The worker is not answering.")


def opens_each_kind_of_alarm(page, deployment):
    def open_alarm(kind, key):
        page.get_by_label("Stream").select_option(deployment.topic(kind))
        expect(page.locator("#feed .key")).to_have_text([key])
        page.locator("#feed a").click()
        expect(page.locator("#alarm .key")).to_have_text(key)
        return drawn(page.locator("#alarm .chart").first)

    assert open_alarm("audio", "mic")["traces"][0]["type"] == "heatmap"
    assert [(shape["x0"], shape["x1"]) for shape in open_alarm("curve", "meter")["shapes"]] == [(16.5, 21.5)]
    picture = open_alarm("sensor", MARKUP)
    assert rules(picture, "after") == ["2023-11-14_22:18:19.500"]
    assert picture["traces"][0]["y"][-1] == pytest.approx(22, abs=3)
    expect(page.locator("#key")).to_contain_text("400 rows")
    expect(page.locator("#key .annotation").first).to_have_text(MARKUP)
    assert page.locator("img, a[href=x], svg a").count() == 0


def finds_keys_on_both_workers(page):
    page.get_by_label("Find a key").fill("CALM")
    expect(page.locator("#matches a")).to_have_text(CALM)
    expect(page.locator("#feed")).to_have_text("No alarm matches.")
    workers = set()
    for key in CALM:
        page.locator("#matches a", has_text=key).click()
        expect(page.locator("#key h3")).to_have_text(f"{key} now warming up")
        workers.add(page.locator("#key .note").first.inner_text().rpartition(" on ")[2])
    assert len(workers) == 2
    assert np.array_equal(drawn(page.locator("#key .chart"))["traces"][0]["y"], [1, 2, 3])

    page.get_by_label("Find a key").fill("broken")
    page.locator("#matches a", has_text="broken\\xff").click()
    expect(page.locator("#key")).to_contain_text("1 row ·")
    page.evaluate("location.hash = 'alarm=unknown'")
    expect(page.locator("#alarm")).to_contain_text("not among the latest")
