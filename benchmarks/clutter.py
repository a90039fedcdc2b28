"""Unlabelled bearings: the tracker's time, its false tracks, the baselines against Stone Soup's, and real recordings.

Run `tma prepare ships` first. The real recordings are skipped unless TMA_REAL_BEARINGS names their directory. The
accuracy on `ships-clutter` comes from applying `plans/clutter/ships-test.yaml`. Arguments select tables by name.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from stonesoup.functions import gm_reduce_single
from stonesoup.types.array import StateVectors
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track

import tma
from benchmarks.timing import print_table
from tests.helpers.clutter_scenes import build_clutter_scene
from tests.helpers.stone_soup_trackers import build_associator, build_detections, build_state
from tma.recordings.unlabelled import label_recording
from tma.tracking import association
from tma.tracking.association import Scene, SmoothingTracker, compute_association_accuracy
from tma.tracking.association.scans import group_scans

SEED, TRACKER = 2901, SmoothingTracker()
BASELINES = {"gnn": association.GnnTracker(), "pda": association.PdaTracker(), "jpda": association.JpdaTracker()}
CASE_S, MIN_CASE_BEARINGS = 120, 40


def measure_cpu_seconds(function: Callable[[], object]) -> tuple[float, object]:
    start_s = time.process_time()
    result = function()
    return time.process_time() - start_s, result


def simulate_scenes(count: int, **settings: object) -> list[Scene]:
    return tma.simulate_scenes({"extends": "ships-clutter", **settings}, count, SEED)


def print_scaling() -> None:
    cases = {
        "`ships-clutter`": simulate_scenes(8),
        "Ten times the clutter": simulate_scenes(3, sensors=[{"clutter_per_scan": 20}]),
        "20 targets": simulate_scenes(1, target_count=20),
        "`fixed-sensors-clutter`": tma.simulate_scenes("fixed-sensors-clutter", 3, SEED),
    }
    slow_targets = [(6000, 0.3j), (7000 + 3500j, -0.4j), (-6000, 0.2 - 0.3j), (9000j, 0.3)]
    for minutes in (80, 320):
        cases[f"Four steady targets for {minutes} minutes"] = [build_clutter_scene(slow_targets, 6 * minutes)]
    TRACKER.track_targets(build_clutter_scene(scan_count=30).observations)  # Load the kernels.
    rows = []
    for name, scenes in cases.items():
        results = []
        for observations, truth in scenes:
            seconds, result = measure_cpu_seconds(partial(TRACKER.associate_bearings, observations))
            fit = partial(association.reconstruct_tracks, observations, result.labels, result.alternatives)
            accuracy = compute_association_accuracy(truth.labels, result.labels)
            results.append((seconds, seconds + measure_cpu_seconds(fit)[0], result.labels.max() + 1, 100 * accuracy))
        rows.append([name, len(scenes), *np.mean(results, axis=0)])
    print_table(["Problem", "Scenes", "Association, s", "With the fits, s", "Tracks", "On the right track %"], rows)


def print_false_tracks() -> None:
    rows = []
    for name, sensor in {
        "2": {},
        "20": {"clutter_per_scan": 20},
        "2, within 90°": {"field_of_view_deg": [0, 90]},
    }.items():
        scenes = simulate_scenes(100, target_count=0, sensors=[sensor])
        rows.append(
            [name, len(scenes), sum(TRACKER.associate_bearings(s.observations).labels.max() >= 0 for s in scenes)]
        )
    print_table(["False bearings a scan", "Scenes of pure clutter", "Scenes with a track"], rows)


def run_stone_soup(kind: str, scene: Scene) -> float:
    """Return its CPU time. It starts from the true states and manages no tracks, which is less work than ours."""
    scans, settings = group_scans(scene.observations), BASELINES[kind]
    associator, updater = build_associator(kind, settings, math.erf(settings.gate_sigmas / math.sqrt(2)))
    means = (np.array([t.x_m[0], t.y_m[0], np.diff(t.x_m)[0] / 10, np.diff(t.y_m)[0] / 10]) for t in scene.truth.tracks)
    tracks = {Track([build_state(mean, np.diag([100.0, 100, 1, 1]) ** 2)]) for mean in means}
    bearings_rad = np.split(scans.bearing_rad, scans.starts[1:-1])
    inputs = list(map(build_detections, scans.time_s, scans.sensor_m, scans.sigma_rad, bearings_rad))
    start_s = time.process_time()
    for timestamp, detections in inputs:
        for track, hypotheses in associator.associate(tracks, set(detections), timestamp).items():
            if kind == "gnn":
                track.append(updater.update(hypotheses) if hypotheses else hypotheses.prediction)
                continue
            states = [updater.update(each) if each else each.prediction for each in hypotheses]
            means, covariances = StateVectors([s.state_vector for s in states]), np.stack([s.covar for s in states], 2)
            weights = np.array([float(each.probability) for each in hypotheses])
            track.append(GaussianState(*gm_reduce_single(means, covariances, weights), timestamp))
    return time.process_time() - start_s


def print_stone_soup() -> None:
    (scene,), rows = simulate_scenes(1), []
    for kind, tracker in BASELINES.items():
        seconds = np.median(
            [measure_cpu_seconds(partial(tracker.associate_bearings, scene.observations))[0] for _ in range(5)]
        )
        peer_s = run_stone_soup(kind, scene)
        rows.append([f"`{kind}`", 1e3 * seconds, 1e3 * peer_s, peer_s / seconds])
    print_table(["Association of one scene", "tma, ms", "Stone Soup, ms", "Ratio"], rows)


def build_recording(table: pd.DataFrame) -> tma.Recording:
    return tma.Recording(
        table.time_s, table.x, table.y, table.bearing, sensor=table.sensor, sensor_x_m=table.x, sensor_y_m=table.y
    )


def label_table(table: pd.DataFrame) -> np.ndarray:
    """Return each row's track, as `tma solve --unlabelled` finds it."""
    labelled, labels = label_recording(build_recording(table)), np.full(len(table), association.CLUTTER)
    labels[labelled.measurements.row] = labelled.association.labels
    return labels


def measure_error_m(rows: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Solve `rows`, and return the error at the last time of `truth`, or at the track's own end if that is earlier."""
    if rows.empty:
        return math.inf
    track = tma.solve(build_recording(rows)).track
    time_s = min(track.time_s[-1], truth.time_s.iloc[-1])
    estimate_m = np.interp(time_s, track.time_s, track.y_m + 1j * track.x_m)
    error_m = abs(estimate_m - np.interp(time_s, truth.time_s, truth.target_y + 1j * truth.target_x))
    return math.inf if np.isnan(error_m) else error_m


def print_robots(directory: Path) -> None:
    """A case is one robot for two minutes, with enough bearings from two observers or more."""
    table, errors_m, accuracies = pd.read_csv(directory / "robots.csv"), [], []
    for _, window in table.groupby(table.time_s // CASE_S):
        labels = label_table(window)
        accuracies.append(compute_association_accuracy(pd.factorize(window.label)[0], labels))
        for label, rows in window.groupby("label"):
            if len(rows) >= MIN_CASE_BEARINGS and rows.sensor.nunique() > 1:
                tracks = labels[(window.label == label) & (labels >= 0)]
                choices = (np.bincount(tracks).argmax(), tracks[-1]) if len(tracks) else (None, None)
                errors_m.append(
                    [measure_error_m(rows, rows), *(measure_error_m(window[labels == t], rows) for t in choices)]
                )
    names = "Labelled", "Unlabelled, with most of its bearings", "Unlabelled, with its last bearing"
    medians_m, no_position_counts = np.median(errors_m, axis=0), np.isinf(errors_m).sum(axis=0).tolist()
    header = ["The robot's track", "Median error, m", "Ratio", f"No position, of {len(errors_m)}"]
    print_table(header, zip(names, medians_m, medians_m / medians_m[0], no_position_counts, strict=True))
    print(f"\n{100 * np.mean(accuracies):.1f}% of the bearings are on the right track.", end=" ")
    seconds, labels = measure_cpu_seconds(partial(label_table, table))
    accuracy = compute_association_accuracy(pd.factorize(table.label)[0], labels)
    print(
        f"In the whole file at once, {accuracy:.1%} are, in {labels.max() + 1} tracks, after {seconds:.0f} CPU seconds."
    )


def print_ferry(directory: Path) -> None:
    rows = []
    for file in sorted(directory.glob("ferry/scenario*.csv")):
        table = pd.read_csv(file)
        seconds, labels = measure_cpu_seconds(partial(label_table, table))
        true_labels = table.label.map({"T1": 0, "T2": 1, "other": association.CLUTTER}).to_numpy()
        accuracy, count = compute_association_accuracy(true_labels, labels), labels.max() + 1
        rows.append([file.stem, len(table), count, 100 * accuracy, seconds])
    print_table(["Ferry", "Bearings", "Tracks", "On the right track %", "Association, s"], rows)


if __name__ == "__main__":
    tables = {
        "scaling": print_scaling,
        "false": print_false_tracks,
        "peer": print_stone_soup,
    }
    if real_directory := os.environ.get("TMA_REAL_BEARINGS"):
        tables |= {
            "robots": partial(print_robots, Path(real_directory)),
            "ferry": partial(print_ferry, Path(real_directory)),
        }
    for index, table_name in enumerate(sys.argv[1:] or tables):
        print(end="\n" * bool(index), flush=True)
        tables[table_name]()
