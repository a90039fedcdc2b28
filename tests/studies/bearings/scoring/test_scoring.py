import math

import numpy as np
import pytest

import tma
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.features import derived, raw
from tma.studies.bearings.features.scales import compute_training_scales
from tma.studies.bearings.protocols import Normalisation
from tma.studies.bearings.scoring.scorer import Scorer
from tma.studies.bearings.scoring.selection import Selector
from tma.studies.bearings.scoring.settings import build_scoring
from tma.units import KNOT

SCORING = build_scoring({})
TURNS_FROM_500_TO_590_S = {
    "kind": "legs",
    "duration_s": 1400,
    "score_from_s": 110,
    "bearing_sigma_deg": 1,
    "ownship": {"speed_kt": 10, "legs": [{"duration_s": 50, "turn_deg": 70}]},
    "target": {
        "range_km": 9,
        "course_deg": 359,
        "speed_kt": 10,
        "legs": [{"duration_s": 500, "turn_deg": 90, "turn_rate_deg_s": 1}],
    },
}


def test_points_and_slices_select_the_expected_rows():
    selector = Selector(tma.simulate(TURNS_FROM_500_TO_590_S, 2, seed=1), SCORING)

    def get_times(point, slice_="all"):
        selection = selector.select_point(point)
        return sorted(set(selector.observations.time_s[selection.rows[selector.compute_slice_mask(selection, slice_)]]))

    assert [get_times(point) for point in ("zig+300", "start+115", "turn+300", "final", "zig+1301")] == [
        [400],
        [120],
        [890],
        [1400],
        [],
    ]
    assert (get_times("tracking"), get_times("settled")) == ([400, 700, 1000, 1300], [400, 1000, 1300])
    assert (get_times("tracking", "before-manoeuvre"), get_times("tracking", "steady")) == ([400], [])
    assert get_times("final", "sigma=1&turn=60-90deg&dropout=0-5%&after-manoeuvre") == [1400]


def test_errors_have_known_values_and_a_failed_estimate_counts_as_infinite():
    scenarios = tma.simulate(TURNS_FROM_500_TO_590_S, 3, seed=1)
    observations, truth = scenarios
    ownship = observations.own_y_m + 1j * observations.own_x_m
    position = ownship + 1.1 * (truth.y_m + 1j * truth.x_m - ownship)
    velocity = 1.2 * np.exp(1j * math.radians(2)) * (truth.vy_mps + 1j * truth.vx_mps)
    states = np.stack([position.imag, position.real, velocity.imag, velocity.real], axis=1)
    states[observations.starts[2] :] = np.nan
    scorer = Scorer(Selector(scenarios, SCORING), {"it": tma.Estimates.from_states(observations, states).select_rows})

    def get_sample(measure):
        return scorer.get_sample("it", measure, "zig+300", "all")

    for measure, value in {"range_pct": 10, "course_deg": 2, "speed_kt": 2}.items():
        assert get_sample(measure).values == pytest.approx([value, value, math.inf])
    assert (get_sample("range_pct.p90").value, get_sample("gross_pct").value) == (math.inf, pytest.approx(100 / 3))
    assert (get_sample("range_bias_pct").value, get_sample("diverged_pct").value) == pytest.approx((10, 100 / 3))
    assert get_sample("velocity_mps.median").value == pytest.approx(
        10 * KNOT * abs(1.2 * np.exp(2j * math.pi / 180) - 1)
    )
    assert get_sample("velocity_mps.rms").value == math.inf and not len(get_sample("nees").valid_values)


def test_features_agree_with_numpy():
    scenarios = tma.simulate({"extends": "iter2", "dropout_share": 0.2}, 1, seed=2)
    observations = scenarios.observations
    scales = build_dataclass(
        Normalisation, compute_training_scales(scenarios) | derived.fit_normalisation(observations)
    )
    features, has_bearing = derived.compute_features(observations, scales), ~np.isnan(observations.bearing_rad)
    assert abs(features[:, 2:4]).max() == features[:, 6].max() == features[:, 7].max() == 1
    assert not features[~has_bearing][:, [0, 1, 8, 10, 11, 12]].any()
    assert np.quantile(abs(features[features[:, 11] == 1, raw.CHANNELS]), 0.9) == pytest.approx(1, rel=0.05)
    rows = np.flatnonzero(has_bearing)
    time_s, bearing_rad = observations.time_s[rows], np.unwrap(observations.bearing_rad[rows])
    recent = rows > rows[-1] - 18
    bearing_rate_rad_s = np.polyfit(time_s[recent], bearing_rad[recent], 1)[0]
    assert features[rows[-1], raw.CHANNELS] == pytest.approx(bearing_rate_rad_s / scales.bearing_rate_rad_s, rel=1e-5)


def test_samples_are_independent_of_block_size_and_coverage_requires_range_sd(monkeypatch):
    scenarios = tma.simulate("iter3", 60, seed=3)
    with_sd = tma.estimate(scenarios.observations, "least_squares")
    with_sd.converged[: scenarios.observations.scored_starts[20]] = False
    with_sd.range_sd_m[~with_sd.converged] = np.nan
    without_sd = with_sd._replace(range_sd_m=np.full_like(with_sd.range_sd_m, np.nan))
    scorer = Scorer(Selector(scenarios, SCORING), {"stated": with_sd.select_rows, "silent": without_sd.select_rows})
    expected = scorer.get_sample("stated", "cover90_pct", "final", "all").values
    monkeypatch.setattr("tma.studies.bearings.scoring.scorer.BLOCK_ROWS", 7)
    np.testing.assert_array_equal(scorer.get_sample("stated", "cover90_pct", "final", "all").values, expected)
    assert expected[:20].max() == 0 and expected[20:].mean() > 70
    assert not len(scorer.get_sample("silent", "cover90_pct", "final", "all").valid_values)
