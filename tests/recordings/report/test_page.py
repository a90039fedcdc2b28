"""The report in headless Chromium, with the network off."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers.solutions import make_fix, make_passing_ship, make_two_sided_source
from tests.helpers.synthetic_recordings import run_solve_command
from tma.recordings.report.page import render_report

EXERCISE_FILES = sorted((Path(__file__).parents[3] / "examples" / "exercise").iterdir())
MARKUP = '</script><img src=x onerror="alert(1)"><a href="x">b</a> &lt; %{x} {{ 1 }}'
TIMEOUT_MS = 60_000
READ_RANGE = "document.getElementById('chart').layout.xaxis.range"
# It returns the finite points of the traces that have a name, after any pending frame is drawn.
READ_POINTS = """async ([id, name]) => {
  await new Promise(requestAnimationFrame);
  const traces = document.getElementById(id).data.filter((trace) => trace.name === name);
  return traces.flatMap(({ x, y }) => x.map((value, row) => [value, y[row]])).filter(([x, y]) => isFinite(x + y));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("neither chromium-headless-shell nor chromium is on the PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_report(browser, path):
    """Yield the loaded page. Fail if it logs or raises anything, opens a dialog, or requests another file."""
    events = []
    with browser.new_context(
        offline=True, timezone_id="Asia/Tokyo", viewport={"width": 1366, "height": 768}
    ) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        for event in "pageerror", "dialog":
            page.on(event, events.append)
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: request.url.startswith((path.as_uri(), "blob:")) or events.append(request))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-state=ready]")
        yield page
    assert events == []


def read_points(page, name, plot_id="chart"):
    return np.array(page.evaluate(READ_POINTS, [plot_id, name])).reshape(-1, 2)


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "exercise.html"
    output = run_solve_command(*EXERCISE_FILES, "--each-label", "--report", path, "--json", "--jobs", 1)
    return path, {contact["label"]: contact for contact in json.loads(output)["contacts"]}


def test_the_tankers_closest_approach_holds_the_truth(exercise):
    approach = exercise[1]["TANKER"]["closest_approach"]
    assert approach["true_range_m"] == pytest.approx(7200, abs=50) and approach["limit"] is None
    assert approach["range_interval_m"][0] < approach["true_range_m"] < approach["range_interval_m"][1]


def test_a_contact_of_the_exercise_can_be_chosen_and_the_page_fits_a_phone(browser, exercise):
    path, contacts = exercise
    tanker = contacts["TANKER"]
    with open_report(browser, path) as page:
        expect(page.locator("#closest-approaches tbody tr:visible")).to_have_count(4)
        expect(page.locator("#distrust")).to_have_count(0)
        page.select_option("#contact", label="TANKER")
        expect(page.locator("#clock")).to_have_text("2025-06-10 15:20:00Z")
        expect(page.locator("#closest-approaches tbody tr:visible")).to_contain_text(["TANKER"])
        expect(page.locator("#closest-approaches tbody tr:visible")).to_have_count(1)
        expect(page.locator("#readout")).to_contain_text(f"{tanker['range_m'] / 1000:.2f} km")
        expected_deg = tanker["position"]["longitude_deg"], tanker["position"]["latitude_deg"]
        assert read_points(page, "positions")[0] == pytest.approx(expected_deg, abs=1e-5)
        assert len(read_points(page, "bearing", "panels")) == tanker["cuts_used"]

        page.select_option("#contact", label="SUB")
        page.locator("#time").fill("7200")
        expect(page.locator("#readout")).to_contain_text("no bearings")
        assert len(read_points(page, "bearing lines")) == 0 < len(read_points(page, "gaps"))

        page.set_viewport_size({"width": 360, "height": 740})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_the_slider_zoom_distrust_and_markup(browser, tmp_path):
    options = {"plane": None, "units": "m"}
    ship = make_passing_ship(np.arange(0, 1200.1, 0.5), fits=False, notes=[MARKUP], **options)
    (path := tmp_path / "a.html").write_text(
        render_report({MARKUP: ship, "W": make_two_sided_source(**options)}), "utf-8"
    )
    with open_report(browser, path) as page:
        expect(page.locator("#distrust")).to_contain_text(f"DO NOT TRUST: {MARKUP}")
        expect(page.locator("#chart .textpoint")).to_contain_text([f"{MARKUP}: DO NOT TRUST"])
        expect(page.locator("#solutions tr.distrusted td").first).to_have_text(MARKUP)
        page.select_option("#contact", label="W")
        assert read_points(page, "positions").tolist() == [[2500, 2000], [2500, -2000]]

        page.select_option("#contact", "0")
        page.evaluate(
            "Plotly.relayout('chart', {'xaxis.range': [0, 3000], 'yaxis.range': [2000, 4000]}).then(() => null)"
        )
        zoomed_range = page.evaluate(READ_RANGE)
        for time_s in 200, 900:
            page.locator("#time").fill(str(time_s))
            own_m, target_m = np.array([5 * time_s, 0]), np.array([6100 - 5 * time_s, 3000])
            assert read_points(page, "positions")[0] == pytest.approx(target_m)
            assert read_points(page, "observer positions")[0] == pytest.approx(own_m)
            expected_region_m = np.subtract(ship.position.region.boundary, [100, 3000]) + target_m
            assert read_points(page, "regions") == pytest.approx(expected_region_m, abs=0.2)
            expected_line_m = np.array([own_m, own_m + 1.08 * (target_m - own_m)])
            assert read_points(page, "bearing lines") == pytest.approx(expected_line_m, abs=10)
        expect(page.locator("#clock")).to_have_text("2024-03-20 12:15:00Z")
        assert page.evaluate(READ_RANGE) == pytest.approx(zoomed_range) and np.ptp(zoomed_range) < 4000
        page.evaluate("Plotly.Fx.hover('chart', {xval: 1600, yval: 3000})")
        expect(page.locator("#chart .hovertext")).to_contain_text(MARKUP)
        assert page.locator("main img, main a").count() == 0

        assert page.locator("#panels image").count() == 2
        page.evaluate("Plotly.relayout('panels', {'xaxis.range': [100, 110]}).then(() => null)")
        assert read_points(page, "bearing", "panels")[:, 0].tolist() == np.arange(100, 110.1, 0.5).tolist()
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#clock")).not_to_have_text("2024-03-20 12:15:00Z")


def test_many_fixes_without_times_share_their_traces_and_any_can_be_chosen(browser, tmp_path):
    fix = make_fix()
    (path := tmp_path / "a.html").write_text(render_report({f"F{n}": fix for n in range(120)}), "utf-8")
    with open_report(browser, path) as page:
        assert len(read_points(page, "last positions")) == 120 and page.locator("#chart .trace").count() < 10
        expect(page.locator("#timeline")).to_be_hidden()
        expect(page.locator("#positions tbody tr:visible")).to_have_count(100)
        page.locator("#positions button").click()
        page.locator("#positions tbody tr").last.click()
        expect(page.locator("#answer h2")).to_have_text("F119")
        assert len(read_points(page, "bearing lines")) == 3 * 2
        element_ids = page.locator("body > :not(main) [id], main section, .key [id]").evaluate_all(
            "all => all.map(e => e.id)"
        )
        assert len(set(element_ids)) == len(element_ids)
