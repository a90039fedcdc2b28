"""The adapter for a user-defined estimator, which is called for one scenario at a time."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tma.arrays import Ints, to_real_array
from tma.engine.canonical import Json
from tma.engine.user_code import load_function, wrap_user_errors
from tma.studies.bearings.kinds import FUNCTION_SCHEMA
from tma.tracking.estimates import Estimates, Estimates3D
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations
from tma.tracking.settings import declare_setting

_STATE_COLUMNS = ("east_m", "north_m", "vx_mps", "vy_mps", "up_m", "vz_mps")
_COVARIANCE_WIDTHS = {"covariance": (10,), "vertical_covariance": (11,)}


@dataclass(frozen=True, kw_only=True)
class UserEstimator(Estimator):
    """Your own function `f(observations, *, rng, **settings)`, called for one scenario at a time."""

    takes_prior = True
    cost_us = 20_000

    function: str = declare_setting(MISSING, "The function.", ref=FUNCTION_SCHEMA)
    settings: Json = declare_setting({}, "Its keyword arguments, and those of `fit`.")
    fit: str | None = declare_setting(
        None,
        "`f(train, validation, folder, *, rng, **settings)` trains, and saves into `folder`. The function then gets "
        "`folder` too.",
        ref=FUNCTION_SCHEMA,
    )
    train_split: str | None = declare_setting(None, "The split that `fit` trains on. By default, `train`.")
    validation_split: str | None = declare_setting(None, "The other split that `fit` gets. By default, `validation`.")
    seed: int = declare_setting(0, "With the scenario's index, this seeds `rng`.", minimum=0, maximum=2**32 - 1)
    ignore_prior: bool = declare_setting(False, "Start as if the problem had no prior.")
    reads: tuple[Literal["sensors", "frequency", "measurements", "height"], ...] = declare_setting(  # type: ignore[misc]
        (),
        "What it uses beyond the bearings of one sensor on ownship: `sensors`, `frequency`, other `measurements` such "
        "as range, and `height`. It is refused on a problem that holds more.",
        unique_items=True,
        fill_default=False,
    )
    causal: bool = declare_setting(  # type: ignore[misc]
        True, "Whether it reads no later bearing. The claim is tested before a gate relies on it."
    )
    code_root: Path  # The directory that `function` is relative to.
    fit_directory: Path | None = None  # The output directory of `fit`.

    def compute_estimates(self, observations: Observations, *, indices: Ints | None = None) -> Estimates:
        """Call `function` on each scenario, with random generators seeded by its index in the split (`indices`)."""
        function = load_function(self.function, self.code_root)
        arguments = self.settings | ({"folder": self.fit_directory} if self.fit_directory else {})
        results = []
        for position, index in enumerate(range(observations.scenarios) if indices is None else indices.tolist()):
            with wrap_user_errors(f"{self.function} on scenario {index}"):
                results.append(
                    _call_function(function, observations.take(position), self.seed, index, deepcopy(arguments))
                )
        return _flag_non_finite_rows(Estimates.concatenate_parts(results))


def run_user_function(function: Callable[..., Any], observations: Observations, seed: int, settings: Json) -> Estimates:
    """Call `function` on each scenario as a plan does, but let its exceptions propagate to the caller's debugger."""
    results = []
    with _preserve_global_generators():
        for index in range(observations.scenarios):
            try:
                results.append(_call_function(function, observations.take(index), seed, index, settings))
            except Exception as error:
                error.add_note(f"This was raised for scenario {index}.")
                raise
    return _flag_non_finite_rows(Estimates.concatenate_parts(results))


def _call_function(
    function: Callable[..., Any], scenario: Observations, seed: int, index: int, settings: Json
) -> Estimates:
    row_count, dimensions = len(scenario.time_s) - int(scenario.zig_index[0]) - 1, scenario.dimensions
    seed_global_generators(seed, index)
    result = function(scenario, rng=np.random.default_rng([seed, index]), **settings)
    return _convert_columns(result, row_count, dimensions)


@contextmanager
def _preserve_global_generators() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def seed_global_generators(seed: int, index: int) -> None:
    """Seed the global generators of NumPy, Python and PyTorch, independently of the user function's `rng` argument."""
    derived_seed = int(np.random.SeedSequence([seed, index, 1]).generate_state(1)[0])
    np.random.seed(derived_seed)
    random.seed(derived_seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(derived_seed)


def validate_user_estimates(result: object, observations: Observations) -> Estimates:
    """Return what user code returned for `observations`, with the dtypes of estimates, or raise an error."""
    return _flag_non_finite_rows(_convert_columns(result, int(observations.scored_starts[-1]), observations.dimensions))


def _convert_columns(result: object, row_count: int, dimensions: int) -> Estimates:
    expected_type = Estimates3D if dimensions == 3 else Estimates
    if not isinstance(result, Estimates) or result._fields != expected_type._fields:
        raise TypeError(
            f"expected the function to return tma.{'tracking.' * (dimensions == 3)}{expected_type.__name__}, "
            f"found {type(result).__name__}. Return tma.Estimates.from_states(observations, states)"
        )
    columns = expected_type._make(to_real_array(column, name) for name, column in result._asdict().items())
    for name, column in columns._asdict().items():
        if column.shape != (shape := (row_count, *_COVARIANCE_WIDTHS.get(name, ()))):
            raise ValueError(f"expected {name} of shape {shape}, one per row after zig_index, found {column.shape}")
    return columns


def _flag_non_finite_rows(estimates: Estimates) -> Estimates:
    state = [column for name, column in estimates._asdict().items() if name in _STATE_COLUMNS]
    return estimates._replace(converged=estimates.converged.astype(bool) & np.isfinite(state).all(axis=0))
