"""The scenario of the repository MatthewDegtyar/bearings-only-tracking: a steady target, and an ownship that weaves."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

import tma


def simulate_weave(rng):
    time_s = np.arange(601.0)
    own_velocity = 12 * np.exp(1j * np.radians(35) * np.sin(2 * np.pi * time_s / 600))  # East + i north.
    own = cumulative_trapezoid(own_velocity, time_s, initial=0)
    target = 6000 + 4000j + (-3 + 1.5j) * time_s
    return tma.Engagement(time_s, own.real, own.imag, target.real, target.imag, score_from_s=0)
