"""A user's estimator function in three dimensions."""

import numpy as np
import pytest

import tma
from tma.studies.bearings.estimator_factory import build_estimator
from tma.tracking import Estimates3D, TrackerHybrid

SOURCE = """
import numpy as np
import tma

def estimate(observations, *, rng, height_m, is_planar=False):
    states = np.tile([0, 1000, 1, 1, height_m, height_m / 100], (len(observations.time_s), 1))
    if is_planar:
        return tma.Estimates.from_states(observations._replace(heights=None), states[:, :4])
    return tma.Estimates.from_states(observations, states)._replace(converged=observations.scored_rows > 0)
"""


def test_a_function_that_reads_height_must_return_three_dimensional_estimates(workspace):
    workspace.write("height.py", SOURCE)
    observations = tma.simulate("iter3", 2, seed=25).observations.with_heights(own_z_m=10)

    def run_function(reads=("height",), **settings):
        plan_settings = {"function": "height.py:estimate", "reads": reads, "settings": settings}
        return build_estimator("python", plan_settings).estimate(observations)

    high, low = run_function(height_m=300), run_function(height_m=100)
    assert isinstance(high, Estimates3D) and high.converged.all() and (high.up_m == 290).all()
    assert not run_function(height_m=np.nan).converged.any()
    hybrid = TrackerHybrid().estimate(observations, tracker=high, network=low)
    assert (hybrid.up_m == 90).all() and (hybrid.vz_mps == 3).all()
    with pytest.raises(tma.Failure, match=r"to return tma\.tracking\.Estimates3D, found Estimates"):
        run_function(height_m=0, is_planar=True)
    with pytest.raises(tma.Refusal, match="unread-measurements"):
        run_function(reads=(), height_m=0)
