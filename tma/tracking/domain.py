"""The conditions that a model was trained on. Plan validation needs them, so this module does not import NumPy."""

from collections.abc import Iterator
from typing import NamedTuple

from tma.units import Span

OUT_OF_DOMAIN_FIX = "Use `adaptive`, which has no training domain, or train a network on these conditions."


class TrainingDomain(NamedTuple):
    """The limits of a model's training data. `tma.tracking.domain_checks` compares observations with them.

    Attributes:
        interval_s: The limits of the nominal interval between bearings.
        min_elapsed_s: The time after the first row at which scoring started in training.
        max_duration_s: The longest scenario.
        max_noise_deg: The combined standard deviation of white noise and correlated error.
        initial_range_km, ownship_speed_kt: The limits of the first range, and of ownship's speed.
        target_speed_kt: The limits of the target's speed. None means any speed.
        has_correlated_error: If so, the model's intervals already allow for correlated bearing error.
        needs_regular_rows: Whether the model takes exactly one row per interval, which is then fixed.
    """

    interval_s: Span
    min_elapsed_s: float
    max_duration_s: float
    max_noise_deg: float
    initial_range_km: Span
    ownship_speed_kt: Span
    target_speed_kt: Span | None = None
    has_correlated_error: bool = False
    needs_regular_rows: bool = False

    def find_violations(self, problem: "TrainingDomain") -> Iterator[str]:
        """Yield a message for each quantity of `problem` that is outside this domain."""
        for name, unit, trained_span, problem_span in (
            ("bearings", "s apart", self.interval_s, problem.interval_s),
            ("initial ranges of", "km", self.initial_range_km, problem.initial_range_km),
            ("scenarios of", "s", (0, self.max_duration_s), (problem.max_duration_s,) * 2),
            ("noise of", "degrees", (0, self.max_noise_deg), (problem.max_noise_deg,) * 2),
        ):
            if out_of_range := [value for value in problem_span if not trained_span[0] <= value <= trained_span[1]]:
                yield (
                    f"it was trained on {name} {trained_span[0]:g} to {trained_span[1]:g} {unit}, "
                    f"and this problem has {out_of_range[-1]:g}"
                )
