"""The filters share their noise settings, which by default are the problem's."""

import numpy as np
import pytest

import tma
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.kinds import ESTIMATORS
from tma.studies.bearings.planning.estimators import DECLARED_NOISE_KINDS
from tma.tracking.filters.settings import NoiseSettings


def test_claims_resolve_the_noise_of_every_kind_that_has_the_shared_settings():
    kinds = [kind for kind, reference in ESTIMATORS.items() if reference.startswith("tma.tracking.filters.")]
    assert {kind for kind in kinds if isinstance(build_estimator(kind, {}), NoiseSettings)} == {*DECLARED_NOISE_KINDS}


@pytest.mark.parametrize("kind", DECLARED_NOISE_KINDS)
def test_a_filter_assumes_the_declared_noise_unless_its_settings_differ(kind):
    observations = tma.simulate({"extends": "leong-1", "process_noise_m2_s3": 1e-6}, 2, seed=1).observations
    actual = tma.estimate(observations.take(np.arange(2)), kind)
    misstated = observations._replace(sigma_rad=observations.sigma_rad / 2, process_noise_m2_s3=1.0)
    expected = tma.estimate(misstated, kind, process_noise_m2_s3=1e-6, noise_inflation=4)
    np.testing.assert_allclose(actual.range_m, expected.range_m, rtol=1e-6)


def test_the_default_ekf_has_the_error_of_a_matched_ekf_on_leong_1():
    observations, truth = tma.simulate("leong-1", 500, seed=501)
    final = tma.estimate(observations, "ekf").select_rows(observations.scored_starts[1:] - 1)
    offsets = (truth.x_m - observations.own_x_m + 1j * (truth.y_m - observations.own_y_m))[observations.starts[1:] - 1]
    errors_m = abs(final.east_m + 1j * final.north_m - offsets)
    assert np.sqrt(np.mean(errors_m**2)) == pytest.approx(219, rel=0.05)


def test_invalid_process_noise_is_refused_by_name():
    observations = tma.simulate("leong-1", 1, seed=1).observations
    with pytest.raises(tma.Refusal, match="either acceleration_mps2 or process_noise_m2_s3"):
        tma.estimate(observations, "ekf", acceleration_mps2=1, process_noise_m2_s3=1)
    with pytest.raises(ValueError, match="process_noise_m2_s3 >= 0, found -1"):
        tma.estimate(observations._replace(process_noise_m2_s3=-1), "ekf")
