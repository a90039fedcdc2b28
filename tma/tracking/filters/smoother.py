"""The fixed-interval smoother of Rauch, Tung and Striebel (AIAA Journal 3(8), 1965).

Going back from the last row, with m⁻ and P⁻ the filter's prediction for the next row, and mˢ and Pˢ that row's result:

    G = P Fᵀ (P⁻)⁻¹,      m ← m + G (mˢ − m⁻),      P ← P + G (Pˢ − P⁻) Gᵀ

It repeats the filter's own prediction, so it is the extended, unscented or cubature smoother as the filter is.
"""

import numpy as np

from tma.arrays import Flags, Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, predict_constant_velocity
from tma.tracking.filters.linearisation import Linearisation
from tma.tracking.filters.mixing import copy_gaussian
from tma.tracking.filters.prediction import INLINED, Transition, predict_with_model
from tma.tracking.linear_algebra import solve_in_place
from tma.tracking.models.compilation import CompiledModel
from tma.tracking.models.motion import AXES
from tma.tracking.rows import StateHistory


@kernel
def smooth_history(
    history: StateHistory,
    is_predicted: Flags,
    time_s: Floats,
    transition: Transition,
    model: CompiledModel | None,
    linearisation: Linearisation,
) -> None:
    """Smooth `history` in place. Nothing passes back over a row that was not predicted from the row before."""
    size, dimensions = history.mean.shape[1], linearisation.layout.kinematic_size // 2
    predicted = Gaussian(np.empty(size), np.empty((size, size)))
    gain_t, work = np.empty((size, size)), np.empty((size, size))  # The gain is stored transposed.
    for later in range(len(time_s) - 1, 0, -1):
        if not is_predicted[later]:
            continue
        mean, covariance, step_s = (
            history.mean[later - 1],
            history.covariance[later - 1],
            time_s[later] - time_s[later - 1],
        )
        copy_gaussian(Gaussian(mean, covariance), size, predicted)
        _copy_matrix(covariance, gain_t)
        if model is not None and model.address != INLINED:
            if step_s != 0:
                _copy_matrix(predict_with_model(predicted, model, linearisation, step_s), gain_t)
        else:
            predict_constant_velocity(predicted, size, dimensions, step_s, transition.intensity, transition.is_held)
            for axis in range(dimensions):
                for k in range(size):
                    gain_t[AXES[axis][0], k] += step_s * covariance[AXES[axis][1], k]
        _copy_matrix(predicted.covariance, work)
        for j in range(size):
            if work[j, j] == 0:  # An entry that is not in use, such as a tone that has not been measured yet.
                work[j, j] = 1
        solve_in_place(work, gain_t)
        work.fill(0)
        for j in range(size):
            for i in range(size):
                mean[j] += gain_t[i, j] * (history.mean[later, i] - predicted.mean[i])
                for k in range(size):
                    work[j, k] += gain_t[i, j] * (history.covariance[later, i, k] - predicted.covariance[i, k])
        for j in range(size):
            for k in range(j + 1):
                for i in range(size):
                    covariance[j, k] += work[j, i] * gain_t[i, k]
                covariance[k, j] = covariance[j, k]


@kernel(inline=True)
def _copy_matrix(source: Floats, out: Floats) -> None:
    for j in range(len(out)):
        for k in range(len(out)):
            out[j, k] = source[j, k]
