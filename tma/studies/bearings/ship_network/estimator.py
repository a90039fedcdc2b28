"""The pretrained network as an estimator. Its two files come from the record of `plans/real/ship-network.yaml`."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from tma.arrays import Float32s
from tma.engine.canonical import read_json
from tma.plan.typed_settings import build_dataclass
from tma.studies.bearings.features.steps import build_inputs
from tma.studies.bearings.heads.polar_outputs import decode_outputs
from tma.studies.bearings.protocols import NetworkSettings
from tma.studies.bearings.ship_network.forward import run_forward_pass
from tma.tracking.domain import TrainingDomain
from tma.tracking.domain_checks import compute_in_domain_mask
from tma.tracking.estimates import Estimates
from tma.tracking.estimator import Estimator
from tma.tracking.observations import Observations

MODEL_DIRECTORY = Path(__file__).parent
# Cache keys cover only source code, so this constant makes them depend on the weights.
WEIGHTS_DIGEST = "sha256:4dfd044aa172f31b4460cec19014949e2d5058d813a46c94d7c6538a8b16fc19"
# The domain of `ship-recordings`, on which it was trained.
SHIP_DOMAIN = TrainingDomain(
    interval_s=(5, 120),
    min_elapsed_s=300,
    max_duration_s=10800,
    max_noise_deg=4.24,
    initial_range_km=(0.5, 50),
    ownship_speed_kt=(0, 45),
    has_correlated_error=True,
)


@dataclass(frozen=True, kw_only=True)
class ShipNetwork(Estimator):
    """The network that comes with tma, trained on real ships' tracks. It refuses what is unlike them."""

    domain = SHIP_DOMAIN

    def compute_estimates(self, observations: Observations) -> Estimates:
        """Run the network. Rows before `domain.min_elapsed_s`, and out-of-domain scenarios, are marked as failed."""
        network, weights = _load_network()
        estimates = build_inputs(observations, network.normalisation).compute_estimates(
            observations,
            lambda inputs, _lengths: run_forward_pass(weights, inputs),
            partial(decode_outputs, network=network),
        )
        is_valid = estimates.converged & compute_in_domain_mask(observations, SHIP_DOMAIN)
        for column in (*estimates[:4], *estimates[5:]):
            column[~is_valid] = np.nan
        return estimates._replace(converged=is_valid)


@cache
def _load_network() -> tuple[NetworkSettings, dict[str, Float32s]]:
    with np.load(MODEL_DIRECTORY / "weights.npz", allow_pickle=False) as arrays:
        weights = {".".join(name.split(".")[-2:]): arrays[name] for name in arrays}
    return build_dataclass(NetworkSettings, read_json(MODEL_DIRECTORY / "network.json")), weights
