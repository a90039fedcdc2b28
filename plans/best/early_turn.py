"""A `phase4` scenario whose target makes one more turn, before ownship's first."""

import numpy as np

import tma

TURN_DEG, TURN_RATE_DEG_S = (30, 120), (0.5, 3)  # As in phase4.


def early_turn(rng):
    """The track before the new turn is swung round. It starts where it did, so the first range keeps its band."""
    seen, truth = tma.simulate("phase4", 1, seed=int(rng.integers(10**6, 10**9)))
    time_s, zig_s = seen.time_s, seen.time_s[seen.zig_index[0]]
    turn_deg, rate_deg_s = rng.uniform(*TURN_DEG), rng.uniform(*TURN_RATE_DEG_S)
    done = np.clip(0.5 + (time_s - rng.uniform(0.2, 0.8) * zig_s) * rate_deg_s / turn_deg, 0, 1)
    velocity = (truth.vy_mps + 1j * truth.vx_mps) * np.exp(1j * rng.choice([-1, 1]) * np.radians(turn_deg) * (1 - done))
    steps = np.diff(time_s) * (velocity[1:] + velocity[:-1]) / 2
    place = truth.y_m[0] + 1j * truth.x_m[0] + np.append(0, np.cumsum(steps))
    velocities = seen.own_vx_mps, seen.own_vy_mps, velocity.imag, velocity.real
    return tma.Engagement(time_s, seen.own_x_m, seen.own_y_m, place.imag, place.real, zig_s + 1, *velocities)
