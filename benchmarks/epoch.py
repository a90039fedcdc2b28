"""Time one epoch of the five `iter2/a` models: `tma apply`, against stock Keras and PyTorch on the same batches."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

import tma
from benchmarks.timing import (
    PEERS,
    REPOSITORY,
    build_tma_command,
    create_workspace,
    measure_seconds,
    print_table,
    run_command,
)
from tma.engine.variables import THREAD_VARIABLES
from tma.learning.batching import make_epoch_batches
from tma.studies.bearings.batches import ScenarioExamples
from tma.studies.bearings.features.scales import compute_training_scales
from tma.studies.bearings.models import Model

SCRIPTS = REPOSITORY / "benchmarks" / "peers"
PEER_BATCH_FRACTION = 0.25  # `python -m benchmarks.epoch 1` runs all the batches.
STOCK_CNN_BATCH_FRACTION = 0.004  # One step. With oneDNN, a whole epoch can take hours.
MODELS = {
    "lstm": "lstm-instantaneous",
    "bilstm": "bilstm-time-late",
    "cnn": "cnn-causal-control",
    "mlp": "mlp-control",
    "shuffled": "lstm-instantaneous-shuffled",
}


def write_one_epoch_plan() -> Path:
    Path("a.yaml").write_bytes((REPOSITORY / "plans/iter2/a.yaml").read_bytes())
    Path("epoch.yaml").write_text("{extends: a.yaml, id: epoch, budget: {max_epochs: 1}, evaluations: []}")
    return Path("epoch.yaml")


def save_batches(plan: tma.Plan) -> None:
    """Save precomputed features and targets, bucketed by length, so that the peers' times exclude preprocessing."""
    settings, splits = plan.graph["train/lstm-instantaneous"].settings, plan.cells[0].settings["dataset"]["splits"]
    data = {name: tma.simulate("iter2", splits[name]["size"], seed=201, split=name) for name in ("train", "validation")}
    description = settings["network"] | {"normalisation": compute_training_scales(data["train"])}
    recipe = settings["recipe"]
    model = Model(description, settings["modules"], Path())
    for name, scenarios in data.items():
        examples = ScenarioExamples(scenarios, model, 0)
        order = make_epoch_batches(examples.get_lengths(0), recipe["batch_size"], recipe["bucket_batches"], 0, 0)
        batches = (examples.get_batch(indices, 0) for indices in order)
        np.savez(f"{name}.npz", *(array for batch in batches for array in batch))


def measure_keras_seconds(model: str, fraction: float, **variables: str) -> float:
    variables = {"TF_ENABLE_ONEDNN_OPTS": "0" if model == "cnn" else "1"} | variables
    return float(run_command(sys.executable, SCRIPTS / "keras_epoch.py", model, fraction, **variables).split()[-1])


def measure_torch_seconds(model: str, fraction: float, **variables: str) -> float:
    return float(run_command(PEERS / "python", SCRIPTS / "torch_epoch.py", model, fraction, **variables))


def measure_serial(peer: Callable[..., float], fraction: float) -> list[float]:
    seconds = [peer(model, fraction) for model in MODELS]
    return [*seconds, sum(seconds)]


def measure_parallel(peer: Callable[..., float], fraction: float) -> list[float]:
    """Time the models two at a time. The total is the makespan of their optimal assignment to two cores."""
    with ThreadPoolExecutor(2) as threads:
        seconds = list(threads.map(lambda model: peer(model, fraction, **dict.fromkeys(THREAD_VARIABLES, "1")), MODELS))
    on_one_core = np.array(list(product((0, 1), repeat=len(MODELS)))) @ seconds
    return [*seconds, float(np.maximum(on_one_core, sum(seconds) - on_one_core).min())]


if __name__ == "__main__":
    batch_fraction = float(sys.argv[1]) if sys.argv[1:] else PEER_BATCH_FRACTION
    with create_workspace():
        tma.pin(path := write_one_epoch_plan())
        save_batches(tma.load_plan(path))
        run_command(*build_tma_command("apply", path, "--smoke"))  # This compiles the kernels.
        tma_seconds = measure_seconds(lambda: run_command(*build_tma_command("apply", path, "--fresh")))
        models = tma.list_experiments()[0].models
        peers = {
            "Keras, oneDNN off for the CNN": (keras := measure_serial(measure_keras_seconds, batch_fraction)),
            "The same, two at a time": measure_parallel(measure_keras_seconds, batch_fraction),
            "PyTorch": measure_serial(measure_torch_seconds, batch_fraction),
            "PyTorch, two at a time": measure_parallel(measure_torch_seconds, batch_fraction),
        }
        stock = [
            *keras[:2],
            measure_keras_seconds("cnn", STOCK_CNN_BATCH_FRACTION, TF_ENABLE_ONEDNN_OPTS="1"),
            *keras[3:5],
        ]
        peers["Keras as it comes"] = [*stock, sum(stock)]
    rows = [["tma, two at a time", *(float(models[name]["seconds"]) for name in MODELS.values()), tma_seconds, ""]]
    rows += [[peer, *seconds, tma_seconds / seconds[-1]] for peer, seconds in peers.items()]
    print_table(["Seconds", "LSTM", "BiLSTM", "CNN", "MLP", "Shuffled", "All five", "tma's share of that"], rows)
