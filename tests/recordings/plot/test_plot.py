from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.helpers.solutions import make_fix, make_passing_ship, make_two_sided_source
from tests.helpers.synthetic_recordings import FAULTS_DIRECTORY, make_scenario
from tma.api.recording_solver import Recording, solve
from tma.recordings.plot.figure import build_figure, render_figure


def build_panels(solution):
    return {axes.get_label(): axes for axes in build_figure({solution.label: solution}).axes}


def test_bearings_are_unwrapped_at_north_and_axis_limits_ignore_an_outlier():
    crossing = make_scenario()
    crossing.bearing_deg[40] += 120
    panels = build_panels(solve(crossing.to_recording()))
    assert np.ptp(panels["bearing"].get_ylim()) < 90 and max(panels["residual"].get_ylim()) < 2
    assert panels["bearing"].yaxis.get_major_formatter()(-10, 0) == "350"
    assert "outlier (1)" in panels["bearing"].get_legend_handles_labels()[1]


def test_excluded_data_are_shown_and_axis_limits_ignore_an_extreme_interval():
    solution = solve(FAULTS_DIRECTORY / "backjumps.rep", exclude=["10:05..10:06"])
    solution.track.range_interval_m[:10, 1] = 1e6
    panels = build_panels(solution)
    assert panels["range"].get_ylim()[1] < 25 and np.ptp(panels["chart"].get_xlim()) < 0.25
    assert "fixes left out (6)" in panels["chart"].get_legend_handles_labels()[1]
    assert "excluded (3)" in panels["bearing"].get_legend_handles_labels()[1]
    assert any(text.get_text().startswith("1: 34") for text in panels["chart"].texts)


@pytest.mark.parametrize("recording", [Recording([0], [0], [0], [45]), make_scenario(legs=[(1800, 80)]).to_recording()])
def test_a_recording_with_no_range_is_drawn_too(recording):
    assert build_panels(solve(recording))["range"].texts[0].get_text() == "unknown"


def test_a_plot_has_names_clock_times_coordinates_units_both_sides_and_warnings():
    label = r"_$\broken$ <b>"
    contacts = {label: make_passing_ship(fits=False, units="nm"), "whale": make_two_sided_source(units="nm")}
    texts = set(ElementTree.fromstring(render_figure(contacts, "svg")).itertext())
    assert {f"{label}: DO NOT TRUST", "whale", "whale (mirror)", "12:10", "50°N", "20°W", "range (nm)"} <= texts
    assert f"{label}: Do not trust this solution." in texts


def test_no_solid_line_crosses_a_gap():
    panels = build_panels(make_passing_ship(time_s=np.r_[0:400:20, 900:1201:20], plane=None, dated=False))
    (track,) = (line for line in panels["chart"].lines if line.get_linewidth() == 2)
    (bridge,) = (line for line in panels["chart"].lines if line.get_label() == "no bearings")
    assert np.nanmax(np.hypot(*np.diff(track.get_data()))) == pytest.approx(20 * 5)
    assert np.nansum(np.hypot(*np.diff(bridge.get_data()))) == pytest.approx((900 - 380) * 5)
    time_s, range_km = panels["range"].lines[0].get_data()
    assert np.isnan(range_km[(time_s > 380) & (time_s < 900)]).tolist() == [True]


def test_the_number_of_artists_does_not_grow_with_the_number_of_fixes():
    fix = make_fix()
    figures = [build_figure({f"F{n}": replace(fix, fits=n > 0) for n in range(count)}) for count in (61, 90)]
    assert [axes.get_label() for axes in figures[0].axes] == ["chart", "bearing", "residual"]
    assert len({sum(len(axes.get_children()) for axes in figure.axes) for figure in figures}) == 1
