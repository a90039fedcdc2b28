import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from tests.helpers.solutions import make_fix, make_passing_ship, make_two_sided_source
from tests.helpers.synthetic_recordings import (
    FAULTS_DIRECTORY,
    format_csv,
    format_rep,
    make_scenario,
    run_solve_command,
)
from tma.api.recording_solver import export_scenario, read_recording, solve, solve_each_label
from tma.api.solution_outputs import SolutionOutputs
from tma.cli.solution_text import format_contacts, format_solution
from tma.cli.solve import solve as solve_command
from tma.errors import Refusal, build_refusal
from tma.recordings.answers import ContactSolutions
from tma.recordings.projection import MapProjection
from tma.recordings.scenarios import build_scenarios
from tma.recordings.solution_export import encode_contacts, encode_solution
from tma.tracking.batch.least_squares import LeastSquares
from tma.tracking.truth import Scenarios

SCENARIO = make_scenario()
EXAMPLE = Path(__file__).parents[2] / "examples" / "turning-target.rep"


def test_the_example_is_solved_within_its_interval():
    solution = json.loads(run_solve_command(EXAMPLE, "--json"))
    assert solution["range_interval_m"][0] < solution["truth"]["range_m"] < solution["range_interval_m"][1]
    assert {"observable", "range_m", "bearing_deg", "course_deg", "speed_kt", "cuts_used"} <= solution.keys()
    assert f"{solution['range_m'] / 1000:.2f} km" in run_solve_command(EXAMPLE)


def test_the_command_forwards_columns_and_settings(write_file):
    path = write_file(format_csv(SCENARIO).replace("bearing_deg", "Peilung"))
    output = run_solve_command(
        path, "--column", "bearing=Peilung", "--setting", "manoeuvres.per_hour=0", "--to", "1500", "--json"
    )
    options = {"columns": {"bearing": "Peilung"}, "settings": {"manoeuvres": {"per_hour": 0}}, "end": 1500}
    assert json.loads(output)["range_m"] == solve(path, **options).range_m


@pytest.mark.parametrize("history", [False, True])
def test_the_csv_track_ends_at_the_solution_and_only_smoothing_gives_a_range_before_the_turn(
    write_file, tmp_path, history
):
    solution = solve(
        write_file(format_csv(SCENARIO)), output=tmp_path / "track.csv", history=history, settings={"effort": 0.5}
    )
    track = pd.read_csv(tmp_path / "track.csv")
    assert track.time_s.tolist() == SCENARIO.time_s.tolist()
    assert (track.range_m[track.time_s <= 600].isna() == history).all()
    assert track.range_m[track.time_s >= 1400].notna().all()
    last = track.iloc[-1]
    expected = solution.range_m, *solution.range_interval_m
    assert (last.range_m, last.range_low_m, last.range_high_m) == pytest.approx(expected)


def test_the_rep_track_reads_back_at_the_solution(write_file, tmp_path):
    path, output = write_file(format_rep(SCENARIO), "a.rep"), tmp_path / "solution.rep"
    solve(path, output=output)
    errors = solve([path, output], truth="SOLUTION").errors
    assert (errors.range_pct, errors.bearing_deg) == pytest.approx((0, 0), abs=0.001)


def test_a_plot_is_drawn_when_the_estimator_name_is_invalid_mathtext(write_file, tmp_path):
    def estimator(observations, *, rng):
        return LeastSquares(max_range_km=100, max_speed_kt=50).estimate(observations)

    estimator.__name__ = r"$\broken$"
    solve(write_file(format_rep(SCENARIO), "a.rep"), estimator=estimator, plot=tmp_path / "plot.svg")
    assert r"by $\broken$ " in (tmp_path / "plot.svg").read_text()


def test_an_output_never_overwrites_an_input(write_file, tmp_path):
    path = write_file(format_csv(SCENARIO))
    (tmp_path / "link.csv").hardlink_to(path)
    for output in path, tmp_path / "link.csv":
        with pytest.raises(Refusal, match="overwrites-input"):
            solve(read_recording(path), output=output)
    assert path.read_text() == format_csv(SCENARIO)


@pytest.mark.parametrize("suffix", [".rep", ".csv"])
def test_recordings_become_scenarios_which_export_and_read_back(write_file, tmp_path, suffix):
    scenarios = build_scenarios(
        [read_recording(EXAMPLE), read_recording(write_file(format_rep(SCENARIO), "a.rep"))], sigma_deg=0.3
    )
    second = scenarios.take(np.array([1]))
    assert 600 < second.observations.time_s[second.observations.zig_index[0]] <= 660
    export_scenario(scenarios, 1, tmp_path / f"exported{suffix}")
    reloaded = build_scenarios([read_recording(tmp_path / f"exported{suffix}")])
    assert reloaded.range_m == pytest.approx(np.abs(SCENARIO.target - SCENARIO.own), abs=0.1)
    assert np.sin(reloaded.observations.bearing_rad - second.observations.bearing_rad) == pytest.approx(0, abs=1e-4)
    assert np.hypot(reloaded.truth.vx_mps, reloaded.truth.vy_mps) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("suffix", [".rep", ".csv"])
def test_a_scenario_exports_its_buoy_and_its_frequency(tmp_path, suffix):
    observations, truth = build_scenarios([read_recording(FAULTS_DIRECTORY / "small-scale.csv")])
    buoy = np.arange(46) % 2
    positions = {"x_m": np.where(buoy, 3000, observations.own_x_m), "y_m": np.where(buoy, 0, observations.own_y_m)}
    observations = observations.with_sensors(
        number=buoy, vx_mps=0, vy_mps=0, frequency_hz=np.where(buoy, np.nan, 400.125 + np.arange(46) / 100), **positions
    )
    export_scenario(Scenarios(observations, truth), 0, tmp_path / f"run{suffix}")
    reloaded = read_recording(tmp_path / f"run{suffix}", sensor="*")
    assert reloaded.sensor_names == ("OWNSHIP SONAR1", "PLATFORM2 SONAR2") and reloaded.metadata.observer == "OWNSHIP"
    assert reloaded.sensor_x_m - reloaded.sensor_x_m[0] == pytest.approx(positions["x_m"], abs=0.1)
    assert reloaded.frequency_hz == pytest.approx(observations.sensors.frequency_hz, nan_ok=True)


def test_a_recording_without_truth_is_rejected_as_a_scenario():
    with pytest.raises(Refusal, match="no-truth"):
        build_scenarios([SCENARIO.to_recording()])


def test_an_output_replaces_an_earlier_solution_but_never_another_recording(write_file, tmp_path):
    for name in "clean.rep", "plain.csv":
        other = write_file((FAULTS_DIRECTORY / name).read_bytes(), name)
        with pytest.raises(Refusal, match="overwrites-data"):
            solve(FAULTS_DIRECTORY / "sensor3.rep", output=other)
        assert other.read_bytes() == (FAULTS_DIRECTORY / name).read_bytes()
    for suffix in ".rep", ".csv", ".geojson":
        for end in 2400, 2700:
            solve(
                FAULTS_DIRECTORY / "plain.csv",
                end=end,
                estimator="least_squares",
                output=tmp_path / f"solution{suffix}",
            )
    assert "10:45:00" in (tmp_path / "solution.csv").read_text()


def test_the_solution_is_printed_on_an_ascii_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(content := io.BytesIO(), "ascii", write_through=True))
    solve_command([FAULTS_DIRECTORY / "plain.csv"], estimator="least_squares")
    assert b"078." in content.getvalue() and b"?" not in content.getvalue()


def test_geojson_is_georeferenced_and_splits_lines_at_the_antimeridian(write_file, tmp_path):
    solution = solve(write_file(format_rep(SCENARIO, longitude=179.97), "a.rep"), output=tmp_path / "a.geojson")
    features = {
        part["properties"]["name"]: part for part in json.loads((tmp_path / "a.geojson").read_text())["features"]
    }
    parts = features["ownship"]["geometry"]["coordinates"]
    assert len(parts) > 1 and all(np.ptp(np.array(part)[:, 0]) < 1 for part in parts)
    bearing_deg, _, range_m = Geod(ellps="WGS84").inv(*parts[-1][-1], *features["solution"]["geometry"]["coordinates"])
    assert (bearing_deg % 360, range_m) == pytest.approx((solution.bearing_deg, solution.range_m), rel=1e-3)
    assert features["solution"]["properties"]["range_interval_m"] == list(solution.range_interval_m)
    with pytest.raises(Refusal, match="no-place"):
        solve(SCENARIO.to_recording(), estimator="least_squares", output=tmp_path / "flat.geojson")


def test_each_label_is_solved_independently_into_one_table(write_file, tmp_path):
    other = format_rep(make_scenario(target_course_deg=200), truth="").replace("contact one", "=2+2")
    path = write_file(format_rep(SCENARIO) + other + ";SENSOR: 240320 180000 OWN @A NULL 45 NULL SONAR late", "a.rep")
    solutions = solve_each_label(path, output=tmp_path / "table.csv", jobs=2)
    assert list(solutions) == ["=2+2", "contact one", "late"] and "outside ownship's track" in str(solutions["late"])
    assert solutions["=2+2"].truth is None and solutions["=2+2"].range_m == solve(path, label="=2+2").range_m
    table = pd.read_csv(tmp_path / "table.csv")
    assert table.label.tolist() == ["'=2+2", "contact one", "late"]
    assert table.range_m[1] == pytest.approx(solutions["contact one"].range_m)
    assert f"{solutions['contact one'].range_m / 1000:.2f} km" in run_solve_command(
        path, "--each-label", "--label", "c*"
    )


def read_csv(content):
    return pd.read_csv(io.BytesIO(content))


def list_features(content, name):
    return [feature for feature in json.loads(content)["features"] if feature["properties"]["name"] == name]


def list_rep_tracks(content):
    return list(dict.fromkeys(line.split()[2] for line in content.decode().splitlines() if line[:1].isdigit()))


def test_every_format_marks_a_distrusted_solution_and_no_other():
    contacts = {"bad": make_passing_ship(fits=False), "good": make_passing_ship()}
    for solution in contacts.values():
        assert set(read_csv(encode_solution(solution, ".csv")).fits) == {solution.fits}
        assert (b"DO NOT TRUST" not in encode_solution(solution, ".rep")) == solution.fits
        features = json.loads(encode_solution(solution, ".geojson"))["features"]
        assert {feature["properties"]["fits"] for feature in features} == {solution.fits}
    table = read_csv(encode_contacts(contacts, ".csv"))
    assert table.fits.tolist() == [False, True] and table.remark.isna().tolist() == [False, True]
    assert list(format_contacts(contacts))[-1] == "bad: Do not trust this solution."


def test_both_sides_are_in_every_format():
    solution = make_two_sided_source(label="W1")
    contacts, latitudes_deg = {"W1": solution}, [side.position.latitude_deg for side in (solution, solution.mirror)]
    for lines in format_solution(solution), format_contacts(contacts):
        text = "\n".join(lines)
        assert all(f"{latitude_deg:.5f}°N" in text for latitude_deg in latitudes_deg) and text.count("Both sides") == 1
    for content in encode_solution(solution, ".csv"), encode_contacts(contacts, ".csv"):
        table = read_csv(content)
        assert table.side.tolist() == ["first", "mirror"] and table.latitude_deg.tolist() == latitudes_deg
    points = list_features(encode_contacts(contacts, ".geojson"), "solution")
    assert [point["geometry"]["coordinates"][1] for point in points] == latitudes_deg
    assert list_rep_tracks(encode_contacts(contacts, ".rep")) == ["W1_TMA", "W1_TMA_MIRROR"]
    assert solution.as_json()["mirror"]["closest_approach"]["perpendicular_side"] == "starboard"


def test_rep_tracks_have_distinct_names_and_a_label_cannot_add_a_record(write_file):
    injection = 'x" //\n240320 120000 FAKE @A 1 0 0 N 1 0 0 E 0 0 0\n'
    ship = make_passing_ship(notes=[injection])
    content = encode_contacts({"a b": ship, "a/b": ship, injection: ship}, ".rep")
    assert list_rep_tracks(content)[:2] == ["a_b_TMA", "a_b_TMA_2"] and len(list_rep_tracks(content)) == 3
    assert content.count(b"\n;POLY: ") == 3
    recording = read_recording(
        [write_file(format_rep(SCENARIO), "a.rep"), write_file(content, "b.rep")], truth="a_b_TMA_2"
    )
    assert np.hypot(recording.truth.vx_mps, recording.truth.vy_mps)[1:60] == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(("units", "metres", "text"), [("yd", 0.9144, "3,281 yd"), ("nm", 1852, "1.62 nm")])
def test_distances_are_written_in_the_requested_units(units, metres, text):
    solution = make_passing_ship(units=units)
    assert f"Closest approach: {text}" in "\n".join(format_solution(solution))
    last = read_csv(encode_solution(solution, ".csv")).iloc[-1]
    assert last[f"range_{units}"] * metres == pytest.approx(solution.range_m, abs=0.01)
    assert last[f"closest_range_{units}"] * metres == pytest.approx(3000, abs=0.01)
    assert last[f"region_area_{units}2"] * metres**2 == pytest.approx(solution.position.region.area_m2, rel=1e-4)


def test_height_other_measurements_and_what_was_ignored_are_presented():
    fix = make_fix(ignored=("the column 'Animal'",))
    position = replace(fix.position, height_m=-900.0, height_interval_m=(-950.0, -840.0))
    fix = replace(fix, position=position, sensors=[replace(fix.sensors[0], ranges_used=2, elevations_used=3)])
    for lines in format_solution(fix), format_contacts({"F": fix}):
        text = "\n".join(lines)
        assert "-950 to -840" in text and "Ignored: the column 'Animal'." in text and "speed" not in text
    assert fix.as_json()["ignored"] == ["the column 'Animal'"]
    row = read_csv(encode_contacts({"F": fix}, ".csv")).iloc[0]
    assert (row.height_low_m, row.ranges_used, row.elevations_used) == (-950, 2, 3) and "Animal" in row.notes
    assert b" 900\n" in encode_solution(fix, ".rep")


def test_a_region_that_crosses_the_antimeridian_is_two_closed_polygons():
    fix = make_fix(plane=MapProjection(179.98605, 50))
    (region,) = list_features(encode_solution(fix, ".geojson"), "region")
    rings = [np.array(ring) for (ring,) in region["geometry"]["coordinates"]]
    assert len(rings) == 2 and all((ring[0] == ring[-1]).all() and np.ptp(ring[:, 0]) < 0.1 for ring in rings)
    areas_m2 = [Geod(ellps="WGS84").polygon_area_perimeter(*ring.T)[0] for ring in rings]
    assert min(areas_m2) > 0 and sum(areas_m2) == pytest.approx(fix.position.region.area_m2, rel=1e-3)


def test_solutions_convert_to_dataframes_and_display_themselves():
    ship = make_passing_ship(label="<i>A</i>", fits=False)
    contacts = ContactSolutions({ship.label: ship, "B": build_refusal("no-cuts", "no bearings")})
    track, table = ship.to_dataframe(), contacts.to_dataframe()
    assert track.time.iloc[-1] == table.time[0] == pd.Timestamp("2024-03-20 12:20Z")
    assert track.range_m.to_numpy() == pytest.approx(ship.track.range_m, abs=1e-3)
    assert table.closest_time[0] == pd.Timestamp("2024-03-20 12:10:10Z") and table.remark[1] == "no bearings"
    html = ship._repr_html_()
    assert "&lt;i&gt;A" in html and "<i>" not in html and "DO NOT TRUST" in html and "3.00 km" in html


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"units": "furlong"}, "bad-option"),
        ({"report": "page.txt"}, "unknown-format"),
        ({"report": "theirs.html"}, "overwrites-data"),
        ({"plot": "theirs.png"}, "overwrites-data"),
        ({"plot": "theirs.png/plot.png"}, "unwritable"),
        ({"output": "tracks.rep"}, "no-place"),
    ],
)
@pytest.mark.parametrize("function", [solve, solve_each_label])
def test_a_bad_output_is_refused_before_solving(write_file, tmp_path, monkeypatch, function, options, code):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tma.api.recording_solver.solve_recording", lambda *_: pytest.fail("it was solved"))
    for name in "theirs.html", "theirs.png":
        write_file("someone else's", name)
    with pytest.raises(Refusal, match=code):
        function(write_file(format_csv(SCENARIO)), **options)


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf", ".jpg"])
def test_an_earlier_plot_report_and_table_in_other_units_may_be_replaced(tmp_path, suffix):
    outputs = SolutionOutputs(tmp_path / "a.csv", tmp_path / f"a{suffix}", tmp_path / "a.html")
    outputs.write_contacts({"A": build_refusal("no-cuts", "no bearings")})
    outputs._replace(plot=None, report=None).write_solution(make_fix(units="yd"))
    outputs.validate([], [])
    assert "Not solved: A" in outputs.report.read_text()


def test_the_command_loads_no_plotting_or_template_library():
    code = "import sys, tma.api.recording_solver, tma.cli.solution_text; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jinja2", "matplotlib", "plotly"} & set(modules)
