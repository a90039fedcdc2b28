"""Sampling of complete tracks from the posterior.

Several Markov chains explore the hypotheses, and each proposal is refitted to all the averages. The search is annealed,
as in a sequential Monte Carlo sampler (Del Moral, Doucet and Jasra, 2006). It begins with enough extra white noise
(`tempering_sigma`) in the likelihood that a constant-velocity target fits. That noise is reduced in stages, and at each
stage the chains are reweighted and resampled. Large manoeuvres are therefore detected before small ones.

A later search can be warm-started from an earlier one's draws. They are reweighted by the new bearings, resampled and
moved, as in the resample-move filter (Gilks and Berzuini, 2001).
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Floats, Ints
from tma.jit.decorator import kernel
from tma.jit.separate_kernels import call_kernel_address, compile_kernel_address
from tma.simulation.streams import Stream, draw_unit_uniform, open_stream
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.averages import CHANNEL, Averages
from tma.tracking.adaptive.equations import count_unknowns
from tma.tracking.adaptive.factorisation import solve_factor
from tma.tracking.adaptive.fit import FitWorkspace, allocate_workspace, apply_step, fit_track
from tma.tracking.adaptive.hypothesis import Hypothesis, allocate_hypotheses, copy_hypothesis
from tma.tracking.adaptive.prior import MotionPrior, build_prior
from tma.tracking.adaptive.prior_density import draw_normal, draw_steady_target
from tma.tracking.adaptive.proposals import propose_move

CHAIN_COUNT, INITIAL_CHAIN_COUNT = 4, 32
INITIAL_TEMPERING_SIGMA_RAD, TEMPERING_RATIO = 0.15, 0.6
# Step counts, summed over all chains, for `effort` = 1.
ANNEALING_STEPS, BURN_IN_STEPS, SAMPLING_STEPS = 1200, 480, 2048
# A warm-started search takes WARM_START_STEPS steps for each doubling of the row count.
WARM_START_CHAIN_COUNT, WARM_START_STEPS = 64, 3000
DRAW_COUNT = 512
# The approximate number of multiplications in a typical step. A search takes fewer steps if they cost more than this,
# and up to MAX_STEP_MULTIPLIER times as many if they cost less.
NOMINAL_STEP_COST = 400_000
MAX_STEP_MULTIPLIER = 3.0
MAX_BURN_IN_ROUNDS = 5
# A chain whose log evidence is MAX_LOG_EVIDENCE_GAP below the maximum is replaced. LOG_EVIDENCE_FLOOR replaces the −∞
# of a failed fit.
MAX_LOG_EVIDENCE_GAP, LOG_EVIDENCE_FLOOR = 20.0, -1e30
# The approximate reduction in log prior probability from fixing one manoeuvre, the range or the speed.
LOG_PRIOR_PENALTY = 4.0


class SamplingResult(NamedTuple):
    tracks: Hypothesis  # In antithetic pairs, each symmetric about one fit.
    log_evidence: float


class _ChainEnsemble:
    """A set of Markov chains, with the operations of a search.

    The step count depends on the problem size and `effort`, never on elapsed time, so a run is reproducible.
    """

    def __init__(
        self, chains: Hypothesis, averages: Averages, prior: MotionPrior, effort: float, stream: Stream
    ) -> None:
        self.chains, self.averages, self.prior, self.effort, self.stream = chains, averages, prior, effort, stream
        self.workspace, self.tempering_sigmas = allocate_workspace(averages), _build_tempering_schedule(averages)
        self.candidate = allocate_hypotheses(1, len(averages.channels)).select_by_index(0)
        self.fit_address = compile_kernel_address(fit_track, self.candidate, averages, prior, 0.0, 0.0, self.workspace)

    def advance_chains(self, step_count: float, tempering_sigma: float = 0.0, fit_count: int = 0) -> Hypothesis:
        """Take about `step_count` Metropolis-Hastings steps, divided among the chains.

        If `fit_count` is not 0, draw tracks from that many of the visited states, and return them.
        """
        chains, draws = self.chains, allocate_hypotheses(DRAW_COUNT if fit_count else 0, len(self.averages.channels))
        unknown_count, average_count = 3 * chains.header["leg_count"].mean() + 1, len(self.averages.time)
        # Precise bearings need more stages of annealing, and more iterations in each fit.
        step_cost = max(2, len(self.tempering_sigmas) / 3) * (
            40_000 + unknown_count * (60 * average_count + unknown_count * (average_count + unknown_count))
        )
        step_count *= (
            self.effort
            * min(MAX_STEP_MULTIPLIER, (NOMINAL_STEP_COST / step_cost) ** 0.75)
            / max(len(chains.header), fit_count)
        )
        round_count, step_count = fit_count // len(chains.header), math.ceil(step_count)
        _run_chains(
            chains,
            self.candidate,
            self.averages,
            self.prior,
            tempering_sigma,
            round_count,
            step_count,
            draws,
            self.stream,
            self.workspace,
            self.fit_address,
        )
        return draws

    def resample_chains(self, chain_count: int, tempering_sigma: float = 0.0) -> float:
        """Refit the chains, and resample `chain_count` of them, weighted by the ratio of new to old evidence.

        Return the log of the mean weight. Its sum over the annealing stages estimates the log evidence.
        """
        old_evidence = _get_log_evidence(self.chains)
        self.advance_chains(0, tempering_sigma)
        log_weights = _get_log_evidence(self.chains) - np.where(old_evidence > LOG_EVIDENCE_FLOOR, old_evidence, 0)
        weights = np.exp(log_weights - log_weights.max())
        self.chains = self.chains.select_by_index(resample_indices(weights / weights.sum(), chain_count))
        return float(log_weights.max() + math.log(weights.mean()))

    def run_burn_in(self, step_count: float) -> None:
        """Run burn-in rounds until the gain in log evidence and its range over the chains are small.

        After each round, a chain that is MAX_LOG_EVIDENCE_GAP below the best is replaced by a copy of the best.
        """
        for _ in range(MAX_BURN_IN_ROUNDS):
            old_evidence = _get_log_evidence(self.chains)
            self.advance_chains(step_count)
            new_evidence = _get_log_evidence(self.chains)
            is_lagging = new_evidence <= new_evidence.max() - MAX_LOG_EVIDENCE_GAP
            self.chains = self.chains.select_by_index(
                np.where(is_lagging, new_evidence.argmax(), np.arange(len(new_evidence)))
            )
            if new_evidence.max() - min(old_evidence.max(), new_evidence.min()) < MAX_LOG_EVIDENCE_GAP:
                break


def resample_indices(weights: Floats, count: int) -> Ints:
    """Return `count` indices by systematic resampling, with a fixed offset. The weights must sum to 1."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.499) / count)


def sample_tracks(averages: Averages, prior: MotionPrior, effort: float, seed: int) -> SamplingResult:
    """Run a cold-start search: initialise with constant-velocity targets, anneal, burn in, and draw tracks."""
    chains = allocate_hypotheses(INITIAL_CHAIN_COUNT, len(averages.channels))
    ensemble, log_evidence = _ChainEnsemble(chains, averages, prior, effort, open_stream(np.uint64(seed), 0, 0)), 0.0
    first_position = averages.sensor_position[averages.time[: averages.bearing_count].argmin()]
    for index in range(INITIAL_CHAIN_COUNT):
        draw_steady_target(chains.select_by_index(index), prior, ensemble.stream, first_position)
    for tempering_sigma in ensemble.tempering_sigmas:
        log_evidence += ensemble.resample_chains(CHAIN_COUNT, tempering_sigma)
        ensemble.advance_chains(ANNEALING_STEPS / min(len(ensemble.tempering_sigmas), 8), tempering_sigma)
    log_evidence += ensemble.resample_chains(CHAIN_COUNT)
    ensemble.run_burn_in(BURN_IN_STEPS)
    draws = ensemble.advance_chains(SAMPLING_STEPS, fit_count=DRAW_COUNT // 2)
    # Annealing severely underestimates the evidence if the chains mixed slowly. The draws then give a better estimate.
    draws_log_evidence = np.median(_get_log_evidence(draws) - LOG_PRIOR_PENALTY * (draws.count_manoeuvres() + 2))
    return SamplingResult(draws, float(max(log_evidence, draws_log_evidence)))


def precompile_chains() -> None:
    """Compile the Markov chains without the fit that they call, by running none."""
    reals, vectors = np.ones(1), np.ones(1, complex)
    averages = Averages(reals, vectors, vectors, vectors, reals, 1, 0, 1.0, np.zeros(1, CHANNEL))
    prior, chains, stream = build_prior(Assumptions(), 1.0, 1.0, 1.0), allocate_hypotheses(0, 1), np.zeros(1, np.uint64)
    candidate = allocate_hypotheses(1, 1).select_by_index(0)
    draw_steady_target(candidate, prior, stream, 0j)
    _run_chains(chains, candidate, averages, prior, 0.0, 0, 0, chains, stream, allocate_workspace(averages), 0)


def extract_fits(draws: Hypothesis, count: int = WARM_START_CHAIN_COUNT) -> Hypothesis:
    """Recover `count` of the fits that `draws` came from. Each is the mean of an antithetic pair."""
    pairs = np.arange(0, DRAW_COUNT, DRAW_COUNT // count)
    fits, antithetic = draws.select_by_index(pairs), draws.select_by_index(pairs + 1)
    fits.header["initial_position"] = (fits.header["initial_position"] + antithetic.header["initial_position"]) / 2
    for field in ("start", "velocity"):
        fits.legs[field] = (fits.legs[field] + antithetic.legs[field]) / 2
    return fits


def continue_sampling(
    previous: Hypothesis, averages: Averages, prior: MotionPrior, effort: float, seed: int
) -> Hypothesis:
    """Warm-start from `previous`, which was fitted to fewer bearings. Skipping annealing allows more chains."""
    stream = open_stream(np.uint64(seed), int(averages.counts.sum()), 1)
    ensemble = _ChainEnsemble(previous, averages, prior, effort, stream)
    ensemble.resample_chains(WARM_START_CHAIN_COUNT)
    ensemble.run_burn_in(WARM_START_STEPS)
    return ensemble.advance_chains(0, fit_count=WARM_START_CHAIN_COUNT)


def _get_log_evidence(hypotheses: Hypothesis) -> Floats:
    return np.maximum(hypotheses.header["log_evidence"][:, 0], LOG_EVIDENCE_FLOOR)


def _build_tempering_schedule(averages: Averages) -> list[float]:
    """Return each annealing stage's `tempering_sigma`. It decreases geometrically to about the least channel noise."""
    min_sd = min(
        c["white_sd"] / math.sqrt(averages.counts[c["start_index"] : c["end_index"]].mean()) for c in averages.channels
    )
    stage_count = max(1, math.ceil(math.log(0.6 * min_sd / INITIAL_TEMPERING_SIGMA_RAD) / math.log(TEMPERING_RATIO)))
    return [INITIAL_TEMPERING_SIGMA_RAD * TEMPERING_RATIO**stage for stage in range(stage_count)]


@kernel
def _run_chains(
    chains: Hypothesis,
    candidate: Hypothesis,
    averages: Averages,
    prior: MotionPrior,
    tempering_sigma: float,
    round_count: int,
    step_count: int,
    draws: Hypothesis,
    stream: Stream,
    workspace: FitWorkspace,
    fit_address: int,
) -> None:
    """Refit each chain and take `step_count` Metropolis-Hastings steps, in each of max(`round_count`, 1) rounds.

    If `round_count` is not 0, each round begins by drawing tracks about the refitted state. The uniform variate of the
    acceptance test is drawn before the fit. It determines `min_log_evidence`, so that a fit that would be rejected can
    abort early.
    """
    draws_per_round = len(draws.header) // max(1, round_count * len(chains.header))
    for index in range(len(chains.header)):
        chain = Hypothesis(chains.header[index], chains.legs[index], chains.noise_scores[index])
        for round_index in range(max(round_count, 1)):
            for step in range(step_count + 1):
                copy_hypothesis(candidate, chain)
                min_log_evidence = -np.inf
                if step:
                    min_log_evidence = chain.header[0].log_evidence + math.log(1 - draw_unit_uniform(stream))
                    min_log_evidence -= propose_move(candidate, averages, prior, stream)
                if not min_log_evidence < np.inf:
                    continue
                has_converged = call_kernel_address(
                    fit_address, (candidate, averages, prior, tempering_sigma, min_log_evidence, workspace)
                )
                if candidate.header[0].log_evidence > min_log_evidence or not (step or round_count):
                    copy_hypothesis(chain, candidate)
                if round_count and not step:
                    for pair in range(
                        (index * round_count + round_index) * draws_per_round,
                        (index * round_count + round_index + 1) * draws_per_round,
                        2,
                    ):
                        _draw_antithetic_pair(chain, draws, pair, has_converged, stream, workspace)


@kernel(allocates=False)
def _draw_antithetic_pair(
    fitted: Hypothesis,
    draws: Hypothesis,
    first_index: int,
    has_converged: bool,
    stream: Stream,
    workspace: FitWorkspace,
) -> None:
    """Draw an antithetic pair of tracks from the Gaussian about `fitted`. Unless `has_converged`, both are copies."""
    unknown_count, error = count_unknowns(fitted.header[0].leg_count), workspace.error
    for j in range(unknown_count):
        error[j] = draw_normal(stream)
    solve_factor(workspace.factor, unknown_count, error)
    for index in range(first_index, first_index + 2):
        draw = Hypothesis(draws.header[index], draws.legs[index], draws.noise_scores[index])
        copy_hypothesis(draw, fitted)
        if has_converged:
            apply_step(draw, workspace.step, 1.0)
            apply_step(draw, error, 1.0 if index == first_index else -1.0)
