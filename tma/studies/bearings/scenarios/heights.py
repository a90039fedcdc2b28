"""Vertical motion, which extends the horizontal tracks of a three-dimensional problem."""

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.simulation.streams import draw_uniform, open_stream
from tma.studies.bearings.scenarios import stream_ids
from tma.studies.bearings.scenarios.route_settings import RouteSettings
from tma.studies.bearings.scenarios.simulated_settings import LegsRanges, SimulatedRanges
from tma.tracking.observations import Observations
from tma.tracking.truth import Scenarios, Truth3D
from tma.units import Span, to_span


def attach_heights(scenarios: Scenarios, ranges: SimulatedRanges, key: np.uint64, indices: Ints) -> Scenarios:
    """Return planar `scenarios` in three dimensions. Ownship and the target are at height 0 unless they have routes."""
    observations, truth = scenarios
    ownship, target = (ranges.ownship, ranges.target) if isinstance(ranges, LegsRanges) else (None, None)
    own_z_m, own_vz_mps = simulate_heights(ownship, observations, key, indices, stream_ids.OWNSHIP_HEIGHT)
    return Scenarios(
        observations.with_heights(own_z_m=own_z_m, own_vz_mps=own_vz_mps),
        Truth3D(*truth, *simulate_heights(target, observations, key, indices, stream_ids.TARGET_HEIGHT)),
    )


def simulate_heights(
    route: RouteSettings | None, observations: Observations, key: np.uint64, indices: Ints, stream_id: int
) -> tuple[Floats, Floats]:
    """Return the height and the upward velocity at each row."""
    spans = (route.height_m, route.vertical_speed_mps) if route else (None, None)
    height_m, speed_mps = (to_span(span or 0) for span in spans)
    return _propagate_heights(observations.starts, observations.time_s, height_m, speed_mps, key, indices, stream_id)


@kernel
def _propagate_heights(
    starts: Ints, time_s: Floats, height_m: Span, speed_mps: Span, key: np.uint64, indices: Ints, stream_id: int
) -> tuple[Floats, Floats]:
    z_m, vz_mps = np.empty(len(time_s)), np.empty(len(time_s))
    for i, index in enumerate(indices):
        stream = open_stream(key, index, stream_id)
        initial_m, climb_mps = draw_uniform(stream, height_m), draw_uniform(stream, speed_mps)
        for row in range(starts[i], starts[i + 1]):
            z_m[row], vz_mps[row] = initial_m + climb_mps * (time_s[row] - time_s[starts[i]]), climb_mps
    return z_m, vz_mps
