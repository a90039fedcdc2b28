"""The parameters of the naive baseline, fitted to the training split."""

import math

import numpy as np

from tma.engine.canonical import Json
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.truth import Scenarios


def compute_training_means(train: Scenarios) -> Json:
    """Return the geometric mean range, circular mean course and mean speed over the scored rows of `train`."""
    sums = np.zeros(4)
    for _, indices in iter_chunks(train.observations):
        chunk = train.take(indices)
        rows = chunk.observations.scored_rows
        vx_mps, vy_mps = chunk.truth.vx_mps[rows], chunk.truth.vy_mps[rows]
        speed_mps = np.maximum(np.sqrt(vx_mps**2 + vy_mps**2), 1e-12)
        sums += [
            terms.sum() for terms in (np.log(chunk.range_m[rows]), vx_mps / speed_mps, vy_mps / speed_mps, speed_mps)
        ]
    log_range, sin, cos, speed = sums / train.observations.scored_starts[-1]
    return {"range_m": math.exp(log_range), "course_rad": math.atan2(sin, cos), "speed_mps": float(speed)}
