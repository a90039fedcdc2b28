import numpy as np
import pytest

import tma
from tests.helpers.clutter_scenes import CROSSING, build_clutter_scene
from tma.tracking.association import CLUTTER, SmoothingTracker, compute_association_accuracy, score_scene
from tma.tracking.association.scans import MAX_DETECTIONS_PER_SCAN
from tma.tracking.association.tracker import reconstruct_tracks

TRACKER = SmoothingTracker()


def measure_association(scene):
    association = TRACKER.associate_bearings(scene.observations)
    return (
        association,
        association.labels.max() + 1,
        compute_association_accuracy(scene.truth.labels, association.labels),
    )


@pytest.mark.parametrize(("sigma_deg", "detection", "clutter"), [(1, 0.8, 2), (0.2, 0.5, 6)])
def test_it_follows_crossing_targets_and_learns_the_sensor(sigma_deg, detection, clutter):
    scene = build_clutter_scene(sigma_deg=sigma_deg, detection=detection, clutter=clutter)
    scene = scene._replace(observations=scene.observations.with_sensors(sigma_rad=np.nan))
    association, track_count, accuracy = measure_association(scene)
    assert track_count == 3 and accuracy > 0.93
    learned = np.degrees(association.sigma_rad), association.detection_probability, association.clutter_per_scan
    assert np.ravel(learned) == pytest.approx([sigma_deg, detection, clutter], rel=0.15)
    assert association.probabilities[association.labels != CLUTTER].mean() == pytest.approx(accuracy, abs=0.05)


@pytest.mark.slow
def test_fixed_sensors_give_no_ghosts_as_targets_appear_and_disappear():
    lifetimes = [range(80), range(20, 80), range(60)]
    scene = build_clutter_scene(scan_count=80, clutter=1, fixed_m=[-8000j, 9000j, 14000], lifetimes=lifetimes)
    _, track_count, accuracy = measure_association(scene)
    assert track_count == 3 and accuracy > 0.93


@pytest.mark.slow
def test_tracks_continue_across_blocks():
    _, track_count, accuracy = measure_association(build_clutter_scene([(6000, 1j), (-7000, 1 - 1j)], scan_count=900))
    assert track_count == 2 and accuracy > 0.97


def test_the_labels_do_not_depend_on_the_unit_of_length_or_the_order_within_a_scan():
    observations = build_clutter_scene().observations._replace(sensors=None)
    expected = TRACKER.associate_bearings(observations).labels
    order = np.lexsort((-observations.bearing_rad, observations.time_s))
    scaled = observations._replace(**{name: getattr(observations, name) / 1024 for name in observations._fields[4:8]})
    assert (TRACKER.associate_bearings(scaled.select_rows(order)).labels == expected[order]).all()


def test_pure_clutter_and_empty_scans_give_no_track():
    scenes = [build_clutter_scene([], seed=seed) for seed in range(5)]
    scenes += [build_clutter_scene([], clutter=0), build_clutter_scene(scan_count=1)]
    assert [measure_association(scene)[1] for scene in scenes] == [0] * 7


def test_an_ambiguous_encounter_is_reported_and_a_clear_crossing_is_not():
    # Two targets converge, keep company and part. Either could have taken either way out.
    observations, truth = build_clutter_scene([(8000, 0), (8000, 0)], scan_count=150, fixed_m=[0j], clutter=0.5)
    offset_rad = np.radians(np.maximum(np.abs(observations.time_s - 750) - 250, 0) / 30)
    bearing_rad = observations.bearing_rad + np.select(
        [truth.labels == 0, truth.labels == 1], [offset_rad, -offset_rad]
    )
    first, second = TRACKER.associate_bearings(observations._replace(bearing_rad=bearing_rad)).alternatives
    assert (first.track, first.other_track) == (second.other_track, second.track)
    assert 450 < first.time_s < 1050 and 0.2 < first.probability <= 0.5
    assert not TRACKER.associate_bearings(build_clutter_scene(CROSSING).observations).alternatives


def test_a_crowded_scan_and_several_scenarios_are_refused():
    observations = build_clutter_scene(scan_count=3, clutter=2 * MAX_DETECTIONS_PER_SCAN).observations
    with pytest.raises(tma.Refusal, match=f"at most {MAX_DETECTIONS_PER_SCAN} detections in a scan"):
        TRACKER.associate_bearings(observations)
    with pytest.raises(ValueError, match="one scenario, found 2"):
        TRACKER.associate_bearings(observations.take(np.array([0, 0])))


@pytest.mark.slow
def test_its_tracks_are_nearly_as_good_as_with_the_true_labels():
    scene, time_s = build_clutter_scene(), np.arange(300.0, 1100, 60)
    actual = score_scene(scene, TRACKER.track_targets(scene.observations), time_s, 2000)
    expected = score_scene(scene, reconstruct_tracks(scene.observations, scene.truth.labels), time_s, 2000)
    assert actual.gospa_m < 1.5 * expected.gospa_m < 2000 and actual.cover90_pct > 70
