"""A regularised particle filter for a steady target."""

import numpy as np

import tma

KNOT = 1852 / 3600


def particle_filter(observations, *, rng, particles, range_km, speed_kt):
    seen, sigma = observations, observations.sigma_rad[0]
    own = np.stack([seen.own_x_m, seen.own_y_m], axis=1)
    states, covariances = np.full((len(own), 4), np.nan), np.full((len(own), 4, 4), np.nan)
    cloud, weights = None, np.full(particles, 1 / particles)
    for row, bearing in enumerate(seen.bearing_rad):
        if cloud is not None:
            cloud[:, :2] += cloud[:, 2:] * (seen.time_s[row] - seen.time_s[row - 1])
            if not np.isnan(bearing):
                miss = (bearing - np.arctan2(*(cloud[:, :2] - own[row]).T) + np.pi) % (2 * np.pi) - np.pi
                weights *= np.exp(-0.5 * (miss / sigma) ** 2) + 1e-300
                weights /= weights.sum()
        elif np.isnan(bearing):
            continue
        else:
            position = polar(
                1000 * np.exp(rng.uniform(*np.log(range_km), particles)), rng.normal(bearing, sigma, particles)
            )
            velocity = polar(KNOT * rng.uniform(*speed_kt, particles), rng.uniform(0, 2 * np.pi, particles))
            cloud = np.hstack([own[row] + position, velocity])
        states[row] = weights @ cloud
        covariances[row] = (cloud - states[row]).T * weights @ (cloud - states[row]) + 1e-9 * np.eye(4)
        if weights @ weights > 3 / particles:  # Resample, and jitter without changing the mean or the covariance.
            jitter = rng.standard_normal((particles, 4)) @ np.linalg.cholesky(covariances[row]).T
            cloud = states[row] + 0.98 * (rng.choice(cloud, particles, p=weights) - states[row]) + 0.199 * jitter
            weights = np.full(particles, 1 / particles)
    return tma.Estimates.from_states(observations, states, covariances)


def polar(size, angle):
    return np.stack([size * np.sin(angle), size * np.cos(angle)], axis=1)
