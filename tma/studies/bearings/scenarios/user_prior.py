"""A problem's prior from a user-defined function."""

from copy import deepcopy
from pathlib import Path

import numpy as np

from tma.arrays import Ints, to_real_array
from tma.engine.user_code import load_function, wrap_user_errors
from tma.studies.bearings.scenarios import stream_ids
from tma.studies.bearings.scenarios.prior_settings import PythonPrior
from tma.tracking.observations import Prior
from tma.tracking.truth import Scenarios


def attach_user_prior(
    scenarios: Scenarios, settings: PythonPrior, code_root: Path, key: np.uint64, indices: Ints
) -> Scenarios:
    """Call the function for each scenario. It gets the rows up to the time of the first measurement.

    The prior applies there, so one that had read a later row would make every filter non-causal.
    """
    (observations, truth), function, priors = scenarios, load_function(settings.function, code_root), []
    for position, (index, row) in enumerate(zip(indices.tolist(), observations.find_initial_rows(), strict=True)):
        times_s = observations.time_s[observations.starts[position] : observations.starts[position + 1]]
        row_counts = np.searchsorted(times_s, [observations.time_s[row]], side="right")
        first_rows = observations.take(position, row_counts).whole_track()
        true_state = {"true_state": np.array([column[row] for column in truth])} if settings.about_truth else {}
        with wrap_user_errors(f"{settings.function} on scenario {index}"):
            rng = np.random.default_rng([int(key), index, stream_ids.PRIOR])
            result = function(first_rows, rng=rng, **true_state, **deepcopy(settings.settings))
            priors.append(_validate_prior(result, len(truth)))
    return Scenarios(observations._replace(prior=Prior._make(map(np.stack, zip(*priors, strict=True)))), truth)


def _validate_prior(prior: object, state_size: int) -> Prior:
    if not isinstance(prior, Prior):
        raise TypeError(f"expected the function to return a tma.Prior, found {type(prior).__name__}")
    mean, covariance, includes_bearing = (to_real_array(v, name).squeeze() for name, v in prior._asdict().items())
    if (mean.shape, covariance.shape) != ((state_size,), (state_size, state_size)):
        raise ValueError(
            f"expected a mean of shape ({state_size},) and a covariance of shape ({state_size}, {state_size}), "
            f"found {mean.shape} and {covariance.shape}"
        )
    if not (np.isfinite(mean + covariance).all() and np.allclose(covariance, covariance.T)):
        raise ValueError(f"expected a finite mean and a finite, symmetric covariance, found {mean} and {covariance}")
    if (eigenvalue := np.linalg.eigvalsh(covariance)[0]) <= 0:
        raise ValueError(f"expected a positive definite covariance, found one with the eigenvalue {eigenvalue:g}")
    if includes_bearing.tolist() not in (0, 1):
        raise ValueError(f"expected includes_bearing to be 0 or 1, found {includes_bearing}")
    return Prior(mean, covariance, includes_bearing.astype(np.int64))
