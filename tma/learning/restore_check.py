"""Check, without retraining, that the current code would reproduce a recorded network.

The recorded weights must give the recorded validation loss, which tests the features, the network and the loss. The
initial training steps must match the recorded ones, which tests the initial weights, the batches and the optimiser.
"""

import math
from pathlib import Path

from tma.engine.job import FallbackRequired
from tma.evidence.records import parse_number, read_model_manifest
from tma.learning.network import load_weights
from tma.learning.trainer import Trainer

# Summation order varies with the CPU and library. An update divides by small gradients, so it is more sensitive.
LOSS_TOLERANCE, STEP_TOLERANCE = 2e-5, 2e-3


def check_restored_model(trainer: Trainer, model_directory: Path) -> None:
    """Raise `FallbackRequired` on a mismatch. If `opening` is empty, only the loss is checked."""
    manifest = read_model_manifest(model_directory)
    expected = [parse_number(value) for step in manifest["opening"] for value in step]
    actual = [value for step in trainer.replay_initial_steps(len(expected) // 2) for value in step]
    if len(actual) != len(expected) or not all(
        math.isclose(a, b, rel_tol=STEP_TOLERANCE, abs_tol=1e-6) for a, b in zip(expected, actual, strict=True)
    ):
        raise FallbackRequired("the initial training steps differ under the current code")
    try:
        load_weights(trainer.network, model_directory / "weights.npz")
    except ValueError:
        raise FallbackRequired("the current code builds a network with different weight shapes") from None
    expected_loss, actual_loss = parse_number(manifest["best_val_loss"]), trainer.compute_validation_loss()
    if not math.isclose(expected_loss, actual_loss, rel_tol=LOSS_TOLERANCE, abs_tol=LOSS_TOLERANCE):
        raise FallbackRequired(
            f"its weights had a validation loss of {expected_loss:.6g}, but the current code gives {actual_loss:.6g}"
        )
