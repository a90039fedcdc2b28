"""What a plan must know about an estimator before it runs. This module does not import NumPy."""

from collections.abc import Iterable
from typing import NamedTuple

from tma.tracking.domain import TrainingDomain


class Traits(NamedTuple):
    """The class attributes of an `Estimator`, which describes them."""

    reads: tuple[str, ...]
    causal: bool
    takes_prior: bool
    revision: int
    cost_us: float
    inputs: tuple[str, ...]
    domain: TrainingDomain | None

    def apply_settings(
        self,
        /,
        *,
        reads: Iterable[str] | None = None,
        causal: bool | None = None,
        smooth: bool = False,
        ignore_prior: bool = False,
        **_other_settings: object,
    ) -> "Traits":
        """Return the traits of an estimator with these settings. Both plans and instances derive theirs here."""
        return self._replace(
            reads=self.reads if reads is None else tuple(reads),
            causal=(self.causal if causal is None else causal) and not smooth,
            takes_prior=self.takes_prior and not ignore_prior,
        )
