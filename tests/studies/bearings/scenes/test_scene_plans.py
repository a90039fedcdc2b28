import numpy as np
import pytest
import yaml

import tma
from tests.helpers.workspaces import get_error_codes, get_executed_stages
from tma.arrays import wrap_angle
from tma.tracking.association import SmoothingTracker

SCENE = {"ranges": {"extends": "iter3", "samples": [120, 120]}, "target_count": 2}
USER_CODE = """
import numpy as np
from tma.tracking.association import Track, TrackSet

def fit(train, validation, folder, *, rng, scale):
    tracks = [scene.truth.tracks[0] for scene in train]
    (folder / "range").write_text(str(np.mean([np.hypot(track.x_m[0], track.y_m[0]) for track in tracks])))

def track(observations, *, rng, folder, scale):
    y_m = np.full(2, scale * float((folder / "range").read_text()))
    return TrackSet([Track(observations.time_s[[0, -1]], 0 * y_m, y_m)], np.full(len(observations.time_s), -1))

def find_nothing(observations, *, rng):
    return np.full(len(observations.time_s), -1)

def return_too_few(observations, *, rng):
    return np.zeros(3, int)
"""
FITTED = {"kind": "python", "function": "mine.py:track", "fit": "mine.py:fit", "settings": {"scale": 1}}
NOTHING = {"kind": "python", "function": "mine.py:find_nothing"}


def write_plan(workspace, id_, splits, estimators, evaluations, scene=SCENE):
    workspace.write("plans/mine.py", USER_CODE)
    dataset = {"seed": 5, "scene": scene, "splits": splits}
    plan = {"schema_version": 1, "id": id_, "study": "scenes", "dataset": dataset}
    path = workspace.write(
        f"plans/{id_}.yaml", yaml.safe_dump(plan | {"estimators": estimators, "evaluations": evaluations})
    )
    tma.pin(path)
    return path


def get_values(result, estimator):
    return {row["metric"]: row["value"] for row in result.metrics if row["estimator"] == estimator}


def test_scenes_follow_their_settings(workspace):
    sensors = [
        {"bearing_sigma_deg": 2, "detection_probability": 0.6, "clutter_per_scan": 3},
        {"position_km": [0, -60], "field_of_view_deg": [330, 30], "detection_probability": 1},
        {"position_km": [0, -60], "field_of_view_deg": [90, 270], "clutter_per_scan": 0},
        {"position_km": [0, -60], "max_range_km": 10, "clutter_per_scan": 0},
    ]
    scene = SCENE | {"sensors": sensors, "spread_deg": 20, "disappear_at": 0.5}
    errors_deg, clutter_counts = [], []
    for observations, (tracks, labels) in tma.simulate_scenes(scene, 12, seed=5):
        number, bearing_rad = observations.sensors.number, observations.bearing_rad
        assert np.isnan(bearing_rad[number > 1]).all() and (number > 1).sum() == 2 * 120
        assert np.abs(bearing_rad[(number == 1) & (labels < 0) & np.isfinite(bearing_rad)]).max() < np.radians(30)
        assert ((number == 1) & (labels >= 0)).sum() == 2 * 61 and [track.time_s[-1] for track in tracks] == [600, 600]
        first_m, second_m = (track.y_m[0] + 1j * track.x_m[0] for track in tracks)
        assert abs(np.angle(first_m / second_m, deg=True)) < 20
        clutter_counts.append(((number == 0) & (labels < 0) & np.isfinite(bearing_rad)).sum())
        for label, track in enumerate(tracks):
            offset_m = (
                track.interpolate_positions(observations.time_s) - observations.own_y_m - 1j * observations.own_x_m
            )
            errors_deg += list(
                np.degrees(wrap_angle(bearing_rad - np.angle(offset_m)))[(number == 0) & (labels == label)]
            )
    measured = np.std(errors_deg), len(errors_deg) / (12 * 2 * 61), np.mean(clutter_counts) / 120
    assert measured == pytest.approx((2, 0.6, 3), rel=0.07)


def test_clutter_in_a_view_that_turns_with_ownship_gives_no_track(workspace):
    scene = SCENE | {"target_count": 0, "sensors": [{"field_of_view_deg": [0, 60]}]}
    for observations, _ in tma.simulate_scenes(scene, 4, seed=5):
        assert SmoothingTracker().associate_bearings(observations).labels.max() == -1


@pytest.mark.slow
def test_a_plan_scores_trackers_and_reuses_its_work(workspace):
    estimators = {"labelled": {"kind": "true_labels"}, "ours": {"kind": "smoothing"}}
    gate = {"split": "validation", "gate": "near-labelled", "roles": {"candidate": "ours"}}
    path = write_plan(workspace, "scored", {"validation": 2}, estimators, [gate])
    result = tma.apply(path, jobs=1)
    ours, labelled = get_values(result, "ours"), get_values(result, "labelled")
    assert labelled["association_pct"] == 100 and ours["association_pct"] > 85 and ours["track_count"] == 2
    assert ours["gospa_m"] == pytest.approx(ours["localisation_m"] + ours["missed_m"] + ours["false_m"], rel=1e-4)
    (verdict,) = result.verdicts
    assert verdict["verdict"] == "inconclusive" and verdict["notes"] == ["labelled was told the true labels."]
    assert verdict["checks"][0]["value"] == pytest.approx(ours["gospa_m"] / labelled["gospa_m"], rel=1e-4)
    assert not get_executed_stages(tma.apply(path, jobs=1))


@pytest.mark.slow
def test_a_users_tracker_is_trained_and_a_test_split_decides_once(workspace):
    splits, roles = {"train": 3, "validation": 2, "test": 200}, {"candidate": "nothing", "reference": "mine"}
    evaluations = [{"split": "test", "gate": "better-tracks", "roles": roles}]
    broken = {"mine": FITTED, "nothing": NOTHING | {"function": "mine.py:return_too_few"}}
    with pytest.raises(tma.Failure, match="expected integer labels of shape"):
        tma.apply(write_plan(workspace, "mine", splits, broken, evaluations))
    assert not list(workspace.root.glob("registry/spent/*.json"))

    result = tma.apply(write_plan(workspace, "mine", splits, {"mine": FITTED, "nothing": NOTHING}, evaluations))
    assert get_values(result, "nothing")["gospa_m"] == 2000 and get_values(result, "mine")["track_count"] == 1
    assert result.verdicts[0]["verdict"] == "pass"
    workspace.run("verify", result.experiment)
    assert "GOSPA" in tma.write_report(result.experiment)[0].read_text()
    changed = {"mine": FITTED | {"settings": {"scale": 2}}, "nothing": NOTHING}
    with pytest.raises(tma.Refusal) as exc_info:
        tma.apply(write_plan(workspace, "again", splits, changed, evaluations))
    assert "test-spent" in get_error_codes(exc_info)


@pytest.mark.parametrize(
    ("scene", "gate", "code"),
    [
        ("ships-cluter", "better-tracks", "unknown-reference"),
        ({"target_count": 2}, "better-tracks", "missing-key"),
        (SCENE | {"appear_at": [0, 0.8], "disappear_at": 0.5}, "better-tracks", "ranges-impossible"),
        (SCENE, "better-with-hindsight", "gate-unanswerable"),
    ],
)
def test_a_bad_plan_is_refused(workspace, scene, gate, code):
    estimators = {"candidate": {"kind": "jpda"}, "reference": {"kind": "gnn"}}
    with pytest.raises(tma.Refusal) as exc_info:
        write_plan(workspace, "bad", {"validation": 2}, estimators, [{"split": "validation", "gate": gate}], scene)
    assert get_error_codes(exc_info) == [code]
