"""`raw`: the scaled observations, in a north-up frame."""

import math

import numpy as np

from tma.arrays import Float32s, Ints
from tma.engine.canonical import Json
from tma.jit.decorator import kernel
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.protocols import Normalisation
from tma.tracking.observations import Observations

CHANNELS = 10


def fit_normalisation(train: Observations) -> Json:
    return {}


def count_steps(observations: Observations) -> Ints:
    return observations.lengths


def build_inputs(observations: Observations, scales: Normalisation) -> NetworkInputs:
    return NetworkInputs(observations, compute_features(observations, scales))


def compute_features(observations: Observations, scales: Normalisation) -> Float32s:
    """Return 10 channels: the bearing's sine and cosine; ownship's x, y, course sine and cosine, and speed; time;
    a valid-bearing flag; and a constant 1 that distinguishes rows from padding.
    """
    return _compute_channels(observations, scales.position_m, scales.own_speed_mps, scales.time_s)


@kernel
def _compute_channels(observations: Observations, position_m: float, max_speed_mps: float, time_s: float) -> Float32s:
    out = np.empty((len(observations.time_s), CHANNELS), np.float32)
    for row in range(len(out)):
        bearing_rad = observations.bearing_rad[row]
        vx_mps = observations.own_vx_mps[row]
        vy_mps = observations.own_vy_mps[row]
        is_valid, speed_mps = not math.isnan(bearing_rad), math.sqrt(vx_mps**2 + vy_mps**2)
        bearing = (math.sin(bearing_rad), math.cos(bearing_rad)) if is_valid else (0.0, 0.0)
        position = observations.own_x_m[row] / position_m, observations.own_y_m[row] / position_m
        course = (vx_mps / speed_mps, vy_mps / speed_mps) if speed_mps else (0.0, 0.0)
        other_channels = speed_mps / max_speed_mps, observations.time_s[row] / time_s, 1.0 if is_valid else 0.0, 1.0
        for channel, value in enumerate(bearing + position + course + other_channels):
            out[row, channel] = value
    return out
