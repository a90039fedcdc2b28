import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tma
from tests.helpers.clutter_scenes import CROSSING, build_clutter_scene
from tests.helpers.workspaces import get_error_codes
from tma.recordings.association_doubt import add_association_doubt
from tma.tracking.association import Alternative, compute_association_accuracy

TARGETS = CROSSING[:2]


def write_scene(path, targets=TARGETS, **columns):
    observations, truth = build_clutter_scene(targets, sigma_deg=0.5, clutter=1)
    table = pd.DataFrame({"time_s": observations.time_s, "x": observations.own_x_m, "y": observations.own_y_m})
    table.assign(bearing_deg=np.degrees(observations.bearing_rad) % 360, **columns).dropna().to_csv(path, index=False)
    return truth


def test_each_target_is_solved_and_the_labelled_file_gives_the_same_solutions(tmp_path):
    truth, labelled = write_scene(tmp_path / "in.csv"), tmp_path / "labelled.csv"
    solutions = tma.solve_unlabelled(tmp_path / "in.csv", labelled_output=labelled, jobs=1)
    assert list(solutions) == ["T1", "T2"] and set(solutions.cuts.label) == {"T1", "T2", "clutter"}
    for solution, track in zip(sorted(solutions.values(), key=lambda s: -s.track.x_m[-1]), truth.tracks, strict=True):
        error_m = abs(
            track.interpolate_positions(solution.track.time_s)[-1]
            - solution.track.y_m[-1]
            - 1j * solution.track.x_m[-1]
        )
        assert solution.fits and error_m < 0.15 * solution.range_m
        assert solution.cuts_used + sum(solution.cuts_left_out.values()) == len(solutions.cuts)
    again = tma.solve(labelled, label="T2")
    assert again.cuts_used == solutions["T2"].cuts_used and again.range_m == pytest.approx(
        solutions["T2"].range_m, rel=0.1
    )


def test_a_plain_solve_of_several_targets_names_the_option(tmp_path):
    write_scene(tmp_path / "in.csv")
    solution = tma.solve(tmp_path / "in.csv")
    assert not solution.fits and "2 targets at once" in solution.notes[-1] and "--unlabelled" in solution.notes[-1]


def test_doubt_widens_the_intervals_and_the_region_and_says_so(tmp_path):
    write_scene(tmp_path / "in.csv", TARGETS[:1])
    (solution,) = tma.solve_unlabelled(tmp_path / "in.csv", jobs=1).values()
    other = replace(
        solution,
        range_interval_m=(20e3, 30e3),
        speed_interval_kt=(30, 40),
        position_draws_m=solution.position_draws_m + 20e3,
    )
    widened = add_association_doubt(solution, other, Alternative(0, 1, 600.0, 0.3, np.arange(5)), "T2")
    assert widened.range_interval_m == (solution.range_interval_m[0], 30e3) == tuple(widened.track.range_interval_m[-1])
    assert widened.speed_interval_kt[1] == 40 and widened.range_m == solution.range_m
    assert np.ptp(widened.position.region.boundary, axis=0)[1] > 15e3
    assert "this contact and T2 may have been confused at 600 s (probability 30%)" in widened.notes[-1]


def test_pure_clutter_has_no_contacts(tmp_path):
    write_scene(tmp_path / "in.csv", [], sensor="=A1")
    assert not tma.solve_unlabelled(
        tmp_path / "in.csv", labelled_output=tmp_path / "out.csv", output=tmp_path / "all.csv"
    )
    table = pd.read_csv(tmp_path / "out.csv")
    assert set(table.label) == {"clutter"} and set(table.sensor) == {"'=A1"}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"labelled_output": "in.csv"}, "overwrites-input"),
        ({"labelled_output": "other.csv"}, "overwrites-data"),
        ({"labelled_output": "out.csv", "output": "out.csv"}, "bad-option"),
        ({"line_array": True}, "bad-option"),
    ],
)
def test_bad_options_are_refused_and_lose_nothing(tmp_path, monkeypatch, options, code):
    monkeypatch.chdir(tmp_path)
    write_scene("in.csv"), write_scene("other.csv")
    with pytest.raises(tma.Refusal) as exc_info:
        tma.solve_unlabelled("in.csv", **options)
    assert get_error_codes(exc_info) == [code] and Path("in.csv").read_text() == Path("other.csv").read_text()


@pytest.mark.slow
def test_the_command_ignores_wrong_labels_and_writes_every_output(workspace):
    write_scene("metres.csv")
    table = pd.read_csv("metres.csv")
    table = table.assign(
        latitude=50 + table.pop("y") / 111_229, longitude=table.pop("x") / 71_696, label=table.index % 3
    )
    table.assign(time=pd.to_datetime(table.pop("time_s") + 1.7e9, unit="s")).drop(
        columns="time_s", errors="ignore"
    ).to_csv("in.csv", index=False)
    outputs = "--output", "out.geojson", "--plot", "out.png", "--report", "out.html", "--labelled-output", "out.csv"
    contacts = workspace.run_json("solve", "in.csv", "--unlabelled", *outputs)["contacts"]
    assert [(contact["label"], contact["fits"]) for contact in contacts] == [("T1", True), ("T2", True)]
    assert json.loads(Path("out.geojson").read_text())["features"] and "T2" in Path("out.html").read_text()
    assert np.sort(pd.read_csv("out.csv").bearing_deg) == pytest.approx(np.sort(table.bearing_deg), abs=1e-5)
    assert tma.solve("out.csv", label="T1").range_m == pytest.approx(contacts[0]["range_m"], rel=0.1)
    assert "with --labelled-output" in workspace.run("solve", "in.csv", "--labelled-output", "out.csv", status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif("TMA_REAL_BEARINGS" not in os.environ, reason="needs the real recordings")
def test_most_bearings_of_real_robots_are_on_the_right_track():
    file = Path(os.environ["TMA_REAL_BEARINGS"]) / "robots.csv"
    cuts = tma.solve_unlabelled(file, start=240, end=360).cuts
    table = pd.read_csv(file).merge(cuts.round(6), left_on=["time_s", "bearing"], right_on=["time_s", "bearing_deg"])
    labels = pd.factorize(table.label_y.where(table.label_y != "clutter"))[0]
    assert len(table) > 200 and compute_association_accuracy(pd.factorize(table.label_x)[0], labels) > 0.7
