"""The time from files to a report, and the size and the response times of large reports in headless Chromium."""

import shutil
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Browser, Page, sync_playwright

import tma
from benchmarks.timing import (
    REPOSITORY,
    build_tma_command,
    create_workspace,
    measure_median_seconds,
    measure_seconds,
    print_table,
    run_command,
)
from tma.cli.solution_text import format_contacts
from tma.recordings.answers import Contacts
from tma.recordings.report.page import render_report
from tma.recordings.solution_export import encode_contacts

ROUNDS = 3
# It sets a control, and returns after the browser has painted the result.
SET_CONTROL = """async ([id, event, value]) => {
  const control = document.getElementById(id);
  control.value = value;
  control.dispatchEvent(new Event(event));
  for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
}"""


def write_ships(count: int, bearing_count: int) -> str:
    """Write bearings every 5 s from a zigzagging ownship to `count` steady targets, and return the file's name."""
    rng, time_s = np.random.default_rng(0), 5.0 * np.arange(bearing_count)
    own_m = np.cumsum(5 * 7 * np.exp(1j * np.radians(np.where(time_s // 1200 % 2, 100, 350))))
    starts_m, velocities_mps = rng.uniform([8000, 2], [30_000, 8], (count, 2)).T * np.exp(
        2j * np.pi * rng.random((2, count))
    )
    offsets_m = starts_m[:, None] + velocities_mps[:, None] * time_s - own_m
    bearing_deg = np.angle(offsets_m, deg=True) + rng.normal(0, 0.5, offsets_m.shape)
    return _write_table("ships.csv", np.tile(time_s, count), np.tile(own_m, count), bearing_deg)


def write_fixes(count: int) -> str:
    """Write three bearings from separate stations to each of `count` stationary sources."""
    rng = np.random.default_rng(0)
    sources_m = rng.uniform(0, 20_000, (count, 1)) + 1j * rng.uniform(0, 20_000, (count, 1))
    offsets_m = 400 * np.exp(1j * (rng.uniform(0, 7, (count, 1)) + np.array([0, 1.2, 2.4])))
    bearing_deg = np.angle(offsets_m, deg=True) + rng.normal(0, 2, offsets_m.shape)
    return _write_table("fixes.csv", 900.0 * np.arange(3 * count), (sources_m - offsets_m).ravel(), bearing_deg)


def _write_table(name: str, time_s: np.ndarray, own_m: np.ndarray, bearing_deg: np.ndarray) -> str:
    """`bearing_deg` has one row for each contact."""
    labels = np.repeat([f"C{index}" for index in range(len(bearing_deg))], bearing_deg.shape[1])
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(time_s, unit="s")
    columns = {"time": times, "latitude": 50 + own_m.real / 111_229, "longitude": -20 + own_m.imag / 71_696}
    pd.DataFrame(columns | {"bearing_deg": bearing_deg.ravel() % 360, "label": labels}).to_csv(name, index=False)
    return name


def open_page(page: Page, path: Path) -> None:
    page.goto(path.absolute().as_uri())
    page.wait_for_selector("body[data-state=ready]", state="attached")
    page.evaluate("new Promise(requestAnimationFrame)")


def measure_page(browser: Browser, name: str, contacts: Contacts) -> Iterator[tuple[str, str, str]]:
    path = Path("page.html")
    yield name, "Write the page", f"{measure_seconds(lambda: path.write_text(render_report(contacts), 'utf-8')):.2f} s"
    yield name, "Size of the page", f"{path.stat().st_size / 1e6:.1f} MB"
    rounds = []
    for _ in range(ROUNDS):
        with browser.new_context(offline=True, viewport={"width": 1366, "height": 768}) as context:
            page = context.new_page()
            timings = {"Open it": measure_seconds(partial(open_page, page, path))}
            middle = float(page.locator("#time").get_attribute("max")) / 2
            for action, arguments in {
                "Move the slider": ["time", "input", middle],
                "Choose a contact": ["contact", "change", "1"],
                "Show all contacts again": ["contact", "change", ""],
            }.items():
                timings[action] = measure_seconds(partial(page.evaluate, SET_CONTROL, arguments))
            rounds.append(timings)
    for action in rounds[0]:
        yield name, action, f"{statistics.median(timings[action] for timings in rounds):.2f} s"


def measure_reports(browser: Browser, ships: Contacts, fixes: Contacts) -> Iterator[tuple[str, str, str]]:
    files = sorted((REPOSITORY / "examples/exercise").iterdir())
    command = build_tma_command("solve", *files, "--each-label", "--report", "exercise.html")
    (seconds,) = measure_median_seconds(partial(run_command, *command), rounds=ROUNDS)
    yield "`examples/exercise`", "From the files to the page, in one command", f"{seconds:.1f} s"
    yield from measure_page(browser, "50 ships, 100,000 bearings", ships)
    seconds = measure_seconds(lambda: (list(format_contacts(fixes)), encode_contacts(fixes, ".csv")))
    yield "1,000 fixes", "The terminal's tables and the CSV file, for each fix", f"{1000 * seconds / len(fixes):.2f} ms"
    yield from measure_page(browser, "1,000 fixes", fixes)


if __name__ == "__main__":
    with create_workspace():
        ships = tma.solve_each_label(write_ships(50, 2000))
        fixes = tma.solve_each_label(write_fixes(1000), stationary=True)
        with sync_playwright() as playwright:
            chromium = playwright.chromium.launch(
                executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium")
            )
            print_table(["Recording", "Measure", "Result"], list(measure_reports(chromium, ships, fixes)))
