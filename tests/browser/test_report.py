import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.browser.charts import MARKUP, drawn, is_too_wide, rules
from tests.support import noise, replay, stepped, write_csv


@pytest.fixture
def report(page, tmp_path):
    """Replays a file, opens its report with no network, and returns the alarms."""
    fetched = []
    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("file:") or fetched.append(request.url))

    def run(*arguments):
        alarms = replay(*arguments, "--report", tmp_path / "out.html")
        page.goto((tmp_path / "out.html").as_uri())
        return alarms

    yield run
    assert not fetched


def test_an_alarm_is_marked_scored_and_explained(page, report, tmp_path):
    pressure, flow = stepped(600, 2, 400, size=-5, column=1).T + 30
    fault = np.arange(600) >= 400
    rows = {"pump": ["calm"] * 600 + ["leaky"] * 600, "pressure": [*pressure, *pressure], "flow": [*pressure, *flow]}
    file = write_csv(tmp_path / "pumps.csv", **rows, fault=[*fault * 1, *fault * 1])
    (alarm,) = report(file, "--key", "pump", "--labels", "FAULT")
    raised = alarm["detected"]["index"]

    expect(page.locator("h1")).to_have_text("1 alarm in 1,200 rows from 2 keys")
    expect(page.locator(".tile strong")).to_have_text(["1 of 2", "1", "0", f"{raised - 400} rows"])
    overview = drawn(page.locator("#overview .chart"))
    assert [rules(overview, name) for name in ("good", "after", "alarm")] == [["400"], ["399.5"], [str(raised)]]
    assert overview["traces"][1]["y"] == pytest.approx(flow, abs=0.01)
    shares = overview["traces"][-1]["y"]
    assert [row for row, share in enumerate(shares) if share and share > 1] == [raised]

    card = page.locator("article.alarm")
    expect(card.locator("h2")).to_have_text(alarm["summary"])
    name, before, after, _ = card.locator("tbody tr").first.locator("td").all_inner_texts()
    assert (name, float(before.split()[0]), float(after.split()[0])) == pytest.approx(("flow", 30, 25), abs=1)
    assert rules(drawn(card.locator(".chart")), "alarm") == [str(raised)]

    page.get_by_label("Filter by key").fill("CAL")
    expect(page.locator("#alarms")).to_contain_text("No alarms.")
    page.locator("#keys a").click()
    expect(page.locator("#overview h3")).to_have_text("calm 600 rows, no alarms")


def test_a_spectrogram_shows_a_new_tone_at_its_pitch(page, report, tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.02, 8000 * 8)
    sound[8000 * 5 :] += 0.2 * np.sin(2 * np.pi * 1400 / 8000 * np.arange(8000 * 3))
    soundfile.write(tmp_path / "mic.wav", sound, 8000)
    report(tmp_path / "mic.wav")
    picture = drawn(page.locator("#overview .chart"))
    seconds, levels = np.array(picture["traces"][0]["x"]), np.array(picture["traces"][0]["z"])
    loudest = (levels[:, seconds > 5].mean(1) - levels[:, seconds < 5].mean(1)).argmax()
    hertz = [float(text.split()[0]) * (1000 if "k" in text else 1) for text in picture["yaxis"]["ticktext"]]
    assert np.interp(loudest, picture["yaxis"]["tickvals"], hertz) == pytest.approx(1400, abs=150)
    assert [trace["name"] for trace in drawn(page.locator("article .chart").nth(1))["traces"]] == ["before", "after"]


def test_mean_curves_are_shaded_where_they_differ(page, report, tmp_path):
    curves = noise(200, 24)
    curves[120:, 17:22] += 4
    report(
        write_csv(tmp_path / "load.csv", **{f"{hour:02}:00": curves[:, hour] for hour in range(24)}),
        "--kind",
        "curve",
        "--header",
        "--arl",
        1e9,
    )
    picture = drawn(page.locator("article .chart").first)
    assert [(shape["x0"], shape["x1"]) for shape in picture["shapes"]] == [(16.5, 21.5)]
    expect(page.locator("article .chart").first.locator(".xtick")).to_have_text(["00:00", "06:00", "12:00", "18:00"])
    before, after = (np.array(trace["y"]) for trace in picture["traces"])
    assert (after - before)[17:22].mean() == pytest.approx(4, abs=1)


def test_users_text_stays_text_in_the_dark_on_a_narrow_screen(page, report, tmp_path):
    page.set_viewport_size({"width": 360, "height": 1600})
    page.emulate_media(color_scheme="dark")
    report(write_csv(tmp_path / "x.csv", id=[MARKUP] * 300, **{MARKUP: stepped(300, 1, 200)[:, 0]}), "--key", "id")
    drawn(page.locator("article .chart"))
    expect(page.locator("article .key")).to_have_text(MARKUP)
    expect(page.locator("article .annotation").first).to_have_text(MARKUP)
    assert page.locator("img, a[href=x], svg a").count() == 0
    assert not is_too_wide(page)
    expect(page.locator("body")).to_have_css("color-scheme", "dark")
    page.get_by_label("Light or dark").click()
    expect(page.locator("body")).to_have_css("color-scheme", "light")


@pytest.mark.parametrize(
    ("rows", "headline"), [(1, "Too few rows to judge"), (40, "Too few rows to judge"), (300, "No alarms in 300 rows")]
)
def test_a_report_with_no_alarms_says_why(page, report, tmp_path, rows, headline):
    report(write_csv(tmp_path / "x.csv", flow=noise(rows, 1)[:, 0], idle=[""] * rows))
    expect(page.locator("h1")).to_have_text(headline)
    assert len(drawn(page.locator("#overview .chart"))["traces"][0]["y"]) == rows


def test_the_page_says_what_was_skipped_and_which_keys_are_too_short(page, report, tmp_path):
    keys, flow = ["long"] * 300 + ["brief"] * 40 + [""] * 7, [0, "ERR", *noise(345, 1)[:, 0]]
    report(write_csv(tmp_path / "x.csv", id=keys, flow=flow), "--key", "id")
    expect(page.locator(".notice")).to_contain_text(
        ["1 key had too few rows", "skipped 7 of its rows; line 342: it has no key", "count as missing: 1 in flow"]
    )
    assert [row.split("\t") for row in page.locator("#keys tbody tr").all_inner_texts()] == [
        ["long", "300", "0"],
        ["brief", "40", "too short to tell"],
    ]


def test_among_hundreds_of_devices_the_rows_around_an_alarm_are_drawn(page, report, tmp_path):
    flow = (noise(2000, 300) + 6 * (np.arange(2000) >= 1500)[:, None]).round(2)
    file = write_csv(tmp_path / "x.csv", id=[f"p{at}" for at in range(300)] * 2000, flow=flow.ravel())
    report(file, "--key", "id", "--arl", 1e9)
    its = flow[:, int(page.locator("#overview .key").inner_text()[1:])]
    for chart in (page.locator("#overview .chart"), page.locator("article .chart").first):
        line = next(trace for trace in drawn(chart)["traces"] if "fill" not in trace)
        points = dict(zip(line["x"], line["y"], strict=True))
        assert [points[row] for row in range(1460, 1530)] == pytest.approx(its[1460:1530], abs=0.01)
        assert len(points) < 1500


@pytest.mark.parametrize("rows", [300, 5000])
def test_seconds_from_zero_are_drawn_as_such_and_no_line_crosses_a_gap(page, report, tmp_path, rows):
    seconds = np.arange(rows) + rows * (np.arange(rows) >= 101)
    report(write_csv(tmp_path / "x.csv", time=seconds, flow=stepped(rows, 1, rows - 50, size=6)[:, 0]))
    picture = drawn(page.locator("#overview .chart"))
    assert (picture["xaxis"]["type"], picture["xaxis"]["title"]["text"]) == ("linear", "seconds")
    for trace in (trace for trace in picture["traces"] if trace["mode"] == "lines"):
        x, y = np.array(trace["x"], float), np.array(trace["y"], float)
        assert np.abs(np.diff(x)[~np.isnan(np.diff(y))]).max() < 50
        assert np.isnan(y[(x > 100) & (x < rows + 101)]).all()
    expect(page.locator(".timing b").first).to_have_text(f"{2 * rows - 50}.00 s")
    assert "1970" not in page.locator("main").inner_text()


def test_a_spectrum_before_takes_in_no_sound_from_before_the_last_change(page, report, tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.01, 8000 * 14)
    sound[8000 * 6 :] *= 30
    sound[8000 * 8 :] += 0.5 * np.sin(2 * np.pi * 1400 / 8000 * np.arange(8000 * 6))
    soundfile.write(tmp_path / "mic.wav", sound / 2, 8000)
    first, second, *_ = report(tmp_path / "mic.wav")
    pictures = [drawn(page.locator("article").nth(at).locator(".chart").nth(1))["traces"] for at in (0, 1)]
    assert np.mean(pictures[1][0]["y"]) == pytest.approx(np.mean(pictures[0][1]["y"]), abs=1.5)
    frames = drawn(page.locator("article").nth(1).locator(".chart").first)["traces"][0]["x"]
    assert first["onset"]["seconds"] - 0.01 <= frames[0] < second["onset"]["seconds"]


def test_each_before_and_after_agrees_with_the_rows(page, report, tmp_path):
    rows = noise(2400, 2) * [1, 0.01] + [50, 3]
    rows[600:, 0] += 8
    rows[1200:, 1] -= 0.1
    rows[1800:, 0] += 9
    alarms = report(write_csv(tmp_path / "x.csv", flow=rows[:, 0], level=rows[:, 1]))
    assert len(alarms) == 3
    for at, (alarm, since) in enumerate(zip(alarms, [0, 600, 1200], strict=True)):
        onset, end = alarm["onset"]["index"], alarm["detected"]["index"] + 1
        for row in page.locator("article").nth(at).locator("tbody tr").all():
            name, before, after, _ = row.locator("td").all_inner_texts()
            its = rows[:, ["flow", "level"].index(name)]
            for cell, part in ((before, its[since:onset]), (after, its[onset:end])):
                mean, std = map(float, cell.split("±"))
                assert (mean, std) == pytest.approx((part.mean(), part.std()), abs=0.3 * its[:600].std())


def test_long_keys_that_differ_at_their_ends_are_shown_whole(page, report, tmp_path):
    keys = [f"{'plant/line/cell/' * 12}{end}" for end in "AB"]
    report(write_csv(tmp_path / "x.csv", id=keys * 300, flow=stepped(300, 1, 200, 6)[:, 0].repeat(2)), "--key", "id")
    assert set(page.locator(".key").all_inner_texts()) == set(keys)
    is_cut = """key => {
        const range = new Range();
        range.setStart(key.firstChild, key.firstChild.length - 1);
        range.setEnd(key.firstChild, key.firstChild.length);
        return range.getBoundingClientRect().right > key.closest(".card").getBoundingClientRect().right;
    }"""
    assert [key.evaluate(is_cut) for key in page.locator(".key").all()] == [False] * 6
    assert not is_too_wide(page)
