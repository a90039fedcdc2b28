"""`derived`: `raw`, with the bearing rate and ownship's offset across the line of sight."""

import numpy as np

from tma.arrays import Flags, Float32s, Floats, Ints
from tma.engine.canonical import Json
from tma.stats.samples import compute_nearest_rank
from tma.studies.bearings.features import raw
from tma.studies.bearings.features.trends import fit_trends
from tma.studies.bearings.network_inputs import NetworkInputs
from tma.studies.bearings.protocols import Normalisation
from tma.studies.bearings.storage import iter_chunks
from tma.tracking.observations import Observations

CHANNELS = raw.CHANNELS + 3
RATE_ROWS = 18
MIN_BEARINGS = 3
MAX_RATE_SAMPLES = 20_000_000  # Above this row count, the scale is fitted to an evenly spaced subsample.


def fit_normalisation(train: Observations) -> Json:
    stride = 1 + len(train.time_s) // MAX_RATE_SAMPLES
    chunk_rates = (_compute_bearing_rates(train.take(indices)) for _, indices in iter_chunks(train))
    magnitudes = np.concatenate([abs(rate[has_rate][::stride]) for rate, has_rate in chunk_rates])
    return {"bearing_rate_rad_s": (len(magnitudes) and compute_nearest_rank(magnitudes, 0.9)) or 1.0}


def count_steps(observations: Observations) -> Ints:
    return observations.lengths


def build_inputs(observations: Observations, scales: Normalisation) -> NetworkInputs:
    return NetworkInputs(observations, compute_features(observations, scales))


def compute_features(observations: Observations, scales: Normalisation) -> Float32s:
    raw_features, (rate, has_rate) = raw.compute_features(observations, scales), _compute_bearing_rates(observations)
    sin, cos, x, y = raw_features[:, :4].T
    extra_channels = np.where(has_rate, rate / scales.bearing_rate_rad_s, 0), has_rate, x * cos - y * sin
    return np.concatenate([raw_features, np.stack(extra_channels, axis=1, dtype=np.float32)], axis=1)


def _compute_bearing_rates(observations: Observations) -> tuple[Floats, Flags]:
    counts, rates, _ = fit_trends(observations, RATE_ROWS)
    return rates, (counts >= MIN_BEARINGS) & ~np.isnan(observations.bearing_rad)
