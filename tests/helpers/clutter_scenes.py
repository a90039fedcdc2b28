"""Scenes of targets on straight courses, built with NumPy alone."""

import numpy as np

import tma
from tma.tracking.association import CLUTTER, Scene, Track, TrackSet

# Each target is its first position and its velocity, as north + i east.
CROSSING = [(5000 - 1500j, 4j), (7000 + 3500j, -5j), (-6000 + 1000j, 2 - 3j)]


def build_clutter_scene(
    targets=CROSSING, scan_count=120, clutter=2.0, sigma_deg=1.0, detection=0.8, fixed_m=None, lifetimes=None, seed=0
):
    """Scan every 10 s from a weaving ownship, or from the sensors at `fixed_m`."""
    rng, time_s = np.random.default_rng(seed), 10.0 * np.arange(scan_count)
    own_mps = 6 * np.exp(1j * np.where(time_s // 300 % 2, 1.4, -1.4))
    platforms = (
        [(10 * np.cumsum(own_mps), own_mps)] if fixed_m is None else [(m + 0 * own_mps, 0 * own_mps) for m in fixed_m]
    )
    positions_m = [start + velocity * time_s for start, velocity in targets]
    lifetimes, rows = lifetimes or [range(scan_count)] * len(targets), []
    for scan in range(scan_count):
        for number, (sensor_m, sensor_mps) in enumerate(platforms):
            detections = [(rng.uniform(-np.pi, np.pi), CLUTTER) for _ in range(rng.poisson(clutter))]
            for label, position_m in enumerate(positions_m):
                if rng.random() < detection and scan in lifetimes[label]:
                    detections.append(
                        (np.angle(position_m[scan] - sensor_m[scan]) + np.radians(sigma_deg) * rng.normal(), label)
                    )
            state = sensor_m[scan].imag, sensor_m[scan].real, sensor_mps[scan].imag, sensor_mps[scan].real
            rows += [(time_s[scan], *state, *each, number) for each in sorted(detections) or [(np.nan, CLUTTER)]]
    *columns, labels, numbers = np.transpose(rows)
    observations = tma.Observations([0, len(rows)], [-1], [np.radians(sigma_deg)], *columns).validate_columns()
    tracks = [Track(time_s[life], p.imag[life], p.real[life]) for p, life in zip(positions_m, lifetimes, strict=True)]
    return Scene(observations.with_sensors(number=numbers), TrackSet(tracks, labels.astype(int)))
