"""Motion models: how a target's state evolves (Bar-Shalom, Li and Kirubarajan, 2001).

A state is (x, y, vx, vy), then (z, vz) in three dimensions, and then any extra entries of the model.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.arithmetic import square
from tma.tracking.settings import Settings, declare_setting
from tma.units import DEGREE

X, Y, VX, VY, Z, VZ = range(6)
AXES = ((X, VX), (Y, VY), (Z, VZ))  # The indices of each axis's position and velocity.
OMEGA = 4  # The turn rate, in a plane. It is positive anticlockwise.
MAX_SERIES_ANGLE_RAD = 1e-2
RELATIVE_STEP = 1e-5  # Of a numerical derivative.
PROCESS_NOISE_DESCRIPTION = (
    "The intensity q of the white acceleration that the filter assumes: the variance that each axis of the velocity "
    "gains in a second."
)


@dataclass(frozen=True)
class MotionModel(Settings, ABC):
    """A transition x ← f(x, τ) + noise. A subclass is a frozen dataclass whose fields are numbers.

    `predict_state` and `compute_process_noise` are required. The methods are compiled with Numba, so they may use
    `math`, NumPy, the fields of `self` and functions in the same file, but not other methods.

    Attributes:
        dimensions: 2 or 3. The state has twice this many kinematic entries.
        extra_state_sds: The initial deviation of each further entry of the state. These entries start at 0.

    Example:
        >>> tracking.ConstantVelocity().predict_state(np.array([0.0, 0.0, 3.0, 4.0]), 10.0)
        array([30., 40.,  3.,  4.])
    """

    if TYPE_CHECKING:  # A subclass may define either as a constant, a field or a property.

        @property
        def dimensions(self) -> int: ...
        @property
        def extra_state_sds(self) -> tuple[float, ...]: ...
    else:
        dimensions, extra_state_sds = 2, ()

    @property
    def state_size(self) -> int:
        return 2 * self.dimensions + len(self.extra_state_sds)

    @abstractmethod
    def predict_state(self, state: Floats, step_s: float) -> Floats:
        """Return `state` as it is `step_s` later, without noise, as a new array."""

    @abstractmethod
    def compute_process_noise(self, state: Floats, step_s: float) -> Floats:
        """Return the covariance Q of the noise that is added to `state` over `step_s`."""

    def compute_jacobian(self, state: Floats, step_s: float) -> Floats:
        """Return F, the derivative of `predict_state` over `step_s` by `state`. By default, central differences."""
        return build_numerical_transition(type(self).predict_state)(self, state, step_s)


def build_numerical_transition(predict: Callable[[Any, Floats, float], Floats]) -> Callable[..., Floats]:
    """Return a `compute_jacobian` that runs both in Python and under Numba."""

    def compute_jacobian(model: Any, state: Floats, step_s: float) -> Floats:
        jacobian, shifted = np.empty((len(state), len(state))), state.copy()
        for k in range(len(state)):
            step = RELATIVE_STEP * (1 + abs(state[k]))
            shifted[k] = state[k] + step
            after = predict(model, shifted.copy(), step_s)
            shifted[k] = state[k] - step
            before = predict(model, shifted.copy(), step_s)
            shifted[k] = state[k]
            for j in range(len(state)):
                jacobian[j, k] = (after[j] - before[j]) / (2 * step)
        return jacobian

    return compute_jacobian


@dataclass(frozen=True)
class ConstantVelocity(MotionModel):
    """Constant velocity, with an acceleration that is white in continuous time.

    On each axis, Q = q [[τ³/3, τ²/2], [τ²/2, τ]] for a step τ.
    """

    process_noise_m2_s3: float = declare_setting(1e-5, PROCESS_NOISE_DESCRIPTION, minimum=0)
    dimensions: Literal[2, 3] = declare_setting(2, "3 adds the height and the vertical velocity to the state.")

    def predict_state(self, state: Floats, step_s: float) -> Floats:
        predicted = state.copy()
        for axis in range(len(state) // 2):
            predicted[AXES[axis][0]] += step_s * state[AXES[axis][1]]
        return predicted

    def compute_jacobian(self, state: Floats, step_s: float) -> Floats:
        jacobian = np.eye(len(state))
        for axis in range(len(state) // 2):
            jacobian[AXES[axis]] = step_s
        return jacobian

    def compute_process_noise(self, state: Floats, step_s: float) -> Floats:
        noise = np.zeros((len(state), len(state)))
        add_acceleration_noise(noise, len(state) // 2, step_s, self.process_noise_m2_s3, False)
        return noise


@dataclass(frozen=True)
class Stationary(MotionModel):
    """A target at rest. The prediction sets the velocity to zero, and the position may follow a random walk."""

    position_noise_m2_s: float = declare_setting(0, "The variance that each coordinate gains in a second.", minimum=0)
    dimensions: Literal[2, 3] = declare_setting(2, "3 adds the height to the state.")

    def predict_state(self, state: Floats, step_s: float) -> Floats:
        predicted = state.copy()
        for axis in range(len(state) // 2):
            predicted[AXES[axis][1]] = 0.0
        return predicted

    def compute_jacobian(self, state: Floats, step_s: float) -> Floats:
        return _build_position_diagonal(len(state), 1.0)

    def compute_process_noise(self, state: Floats, step_s: float) -> Floats:
        return _build_position_diagonal(len(state), self.position_noise_m2_s * step_s)


def _build_position_diagonal(size: int, value: float) -> Floats:
    matrix = np.zeros((size, size))
    for axis in range(size // 2):
        matrix[AXES[axis][0], AXES[axis][0]] = value
    return matrix


@dataclass(frozen=True)
class CoordinatedTurn(MotionModel):
    """A turn in the plane at constant speed. The state's fifth entry is the turn rate, which follows a random walk."""

    process_noise_m2_s3: float = declare_setting(1e-5, PROCESS_NOISE_DESCRIPTION, minimum=0)
    turn_acceleration_deg_s: float = declare_setting(
        0.01, "The turn rate's random walk, in degrees a second after one second.", minimum=0
    )
    start_turn_rate_deg_s: float = declare_setting(0.5, "The turn rate's deviation at the start.", minimum=0)

    @property
    def extra_state_sds(self) -> tuple[float, ...]:
        return (self.start_turn_rate_deg_s * DEGREE,)

    def predict_state(self, state: Floats, step_s: float) -> Floats:
        predicted = state.copy()
        advance_turn(predicted, step_s)
        return predicted

    def compute_jacobian(self, state: Floats, step_s: float) -> Floats:
        jacobian = np.eye(len(state))
        apply_turn_jacobian(advance_turn(state.copy(), step_s), jacobian, len(state))
        return jacobian

    def compute_process_noise(self, state: Floats, step_s: float) -> Floats:
        noise = np.zeros((len(state), len(state)))
        add_acceleration_noise(noise, 2, step_s, self.process_noise_m2_s3, False)
        noise[OMEGA, OMEGA] = square(self.turn_acceleration_deg_s * DEGREE) * step_s
        return noise


@kernel(arithmetic="fused", inline=True)
def add_acceleration_noise(covariance: Floats, dimensions: int, step_s: float, intensity: float, is_held: bool) -> None:
    """Add the process noise of a random acceleration that adds `intensity` to each velocity's variance in a second.

    The acceleration is white in continuous time or, if `is_held`, constant over the step τ. The position's variance
    then gains q τ³ / 4 in place of q τ³ / 3.
    """
    variance = intensity * step_s
    for axis in range(dimensions):
        position, velocity = AXES[axis]
        covariance[position, position] += variance * square(step_s) * (1 / 4 if is_held else 1 / 3)
        covariance[position, velocity] += variance * step_s / 2
        covariance[velocity, position] += variance * step_s / 2
        covariance[velocity, velocity] += variance


@kernel(arithmetic="fused", inline=True)
def advance_turn(state: Floats, step_s: float) -> tuple[float, ...]:
    """Advance `state` through a coordinated turn, in place, and return the terms for `apply_turn_jacobian`.

    Over a step τ, the velocity turns by θ = ω τ. A target of speed v moves v τ sin θ / θ along its initial course, and
    v τ (1 − cos θ) / θ across it.
    """
    vx, vy, angle = state[VX], state[VY], state[OMEGA] * step_s
    sin, cos = math.sin(angle), math.cos(angle)
    if abs(angle) < MAX_SERIES_ANGLE_RAD:
        squared = angle * angle
        along = 1 - squared / 6 + square(squared) / 120
        across = angle * (1 / 2 - squared / 24 + square(squared) / 720)
        along_by_angle, across_by_angle = angle * (squared / 30 - 1 / 3), 1 / 2 - squared / 8 + square(squared) / 144
    else:
        along, across = sin / angle, (1 - cos) / angle
        along_by_angle, across_by_angle = (cos - along) / angle, (sin - across) / angle
    along, across = step_s * along, step_s * across
    state[X], state[Y] = state[X] + along * vx - across * vy, state[Y] + across * vx + along * vy
    state[VX], state[VY] = cos * vx - sin * vy, sin * vx + cos * vy
    x_by_rate = square(step_s) * (along_by_angle * vx - across_by_angle * vy)
    y_by_rate = square(step_s) * (across_by_angle * vx + along_by_angle * vy)
    return sin, cos, along, across, x_by_rate, y_by_rate, -step_s * state[VY], step_s * state[VX]


@kernel(arithmetic="fused", inline=True)
def apply_turn_jacobian(terms: tuple[float, ...], matrix: Floats, size: int) -> None:
    """Multiply the first `size` columns of `matrix` by the turn's Jacobian F, from the left and in place."""
    sin, cos, along, across, x_by_rate, y_by_rate, vx_by_rate, vy_by_rate = terms
    for k in range(size):
        vx, vy, rate = matrix[VX, k], matrix[VY, k], matrix[OMEGA, k]
        matrix[X, k] += along * vx - across * vy + x_by_rate * rate
        matrix[Y, k] += across * vx + along * vy + y_by_rate * rate
        matrix[VX, k] = cos * vx - sin * vy + vx_by_rate * rate
        matrix[VY, k] = sin * vx + cos * vy + vy_by_rate * rate
