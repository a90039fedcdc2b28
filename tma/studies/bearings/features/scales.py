"""The normalisation constants that every model stores. They use exact arithmetic, so they are equal on every CPU."""

import numpy as np

from tma.engine.canonical import Json
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.truth import Scenarios


def compute_training_scales(train: Scenarios) -> Json:
    """Return the maximum absolute values in `train`, and the medians of initial range and ownship speed."""
    maxima = np.zeros(4)
    for _, indices in iter_chunks(train.observations):
        observations, truth = train.take(indices)
        position_m = max(abs(observations.own_x_m).max(), abs(observations.own_y_m).max())
        squared_speeds = (
            (observations.own_vx_mps**2 + observations.own_vy_mps**2).max(),
            (truth.vx_mps**2 + truth.vy_mps**2).max(),
        )
        maxima = np.maximum(maxima, [position_m, observations.time_s.max(), *np.sqrt(squared_speeds)])
    scenario_count = train.observations.scenarios
    first_rows = train.take(np.arange(scenario_count), np.ones(scenario_count, np.int64))
    own_speed_mps = np.sqrt(first_rows.observations.own_vx_mps**2 + first_rows.observations.own_vy_mps**2)
    scales = dict(zip(("position_m", "time_s", "own_speed_mps", "target_speed_mps"), maxima, strict=True))
    scales |= {"typical_range_m": np.median(first_rows.range_m), "typical_speed_mps": np.median(own_speed_mps)}
    scales |= {"sigma_rad": train.observations.sigma_rad.max()}
    return {name: float(value) or 1.0 for name, value in scales.items()}
