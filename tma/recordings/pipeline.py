"""The steps of `tma solve` that follow `read_recording`, in order."""

from dataclasses import replace
from typing import NamedTuple

from tma.recordings.ambiguity import compute_other_side_rad
from tma.recordings.diagnostics.validation import FLAG_GAIN, run_diagnostics
from tma.recordings.estimation import estimate_track
from tma.recordings.preparation import SolverInput, build_observations, clean_navigation
from tma.recordings.recording import Recording
from tma.recordings.solution import Solution
from tma.recordings.solution_builder import build_solution
from tma.recordings.solver_options import SolverOptions
from tma.tracking import Estimator

MIRROR_NOTE = "Both sides of the array fit the bearings, so both are given. Only a turn shows which is true."


class SolverConfig(NamedTuple):
    """The estimator and its `name` in the solution, and the options of `tma.solve`."""

    name: str
    estimator: Estimator
    options: SolverOptions = SolverOptions()
    history: bool = False


def solve_recording(recording: Recording, config: SolverConfig) -> Solution:
    """Solve a recording. If a line array's turns may not show the target's side, both sides are solved."""
    data = build_observations(clean_navigation(recording, config.options))
    solution, log_evidence = _solve_side(data, config)
    if (other_side_rad := compute_other_side_rad(data.recording, data.measurements)) is None:
        return solution
    mirror, mirror_log_evidence = _solve_side(data.replace_bearings(other_side_rad), config)
    if abs(log_evidence - mirror_log_evidence) > FLAG_GAIN:
        return solution if log_evidence > mirror_log_evidence else mirror
    return replace(solution, mirror=mirror, notes=[MIRROR_NOTE, *solution.notes])


def _solve_side(data: SolverInput, config: SolverConfig) -> tuple[Solution, float]:
    estimate = estimate_track(config.estimator, data, history=config.history)
    return build_solution(config.name, data, estimate, run_diagnostics(estimate, data)), estimate.fit.log_evidence
