"""Load the (inputs, lengths, targets, weights) batches that `benchmarks.epoch` saved, and time an epoch on them."""

import sys
import time
from collections.abc import Callable

import numpy as np

WINDOW_ROWS = 240


def load_batches(model: str, split: str) -> list[tuple[np.ndarray, ...]]:
    with np.load(f"{split}.npz") as file:
        arrays = [file[f"arr_{index}"] for index in range(len(file))]
    batches = []
    for inputs, lengths, targets, weights in zip(*[iter(arrays)] * 4, strict=True):
        if model in ("bilstm", "mlp"):  # A non-causal model is trained on every row.
            weights = (np.arange(inputs.shape[1]) < lengths[:, None]).astype(np.float32)
        if model == "mlp":
            padding = [(0, 0), (0, WINDOW_ROWS - inputs.shape[1]), (0, 0)]
            inputs, targets, weights = (np.pad(array, padding[: array.ndim]) for array in (inputs, targets, weights))
        batches.append((inputs, lengths, targets, weights))
    return batches


def print_epoch_seconds(build_trainer: Callable[[str], Callable[[list, list], object]]) -> None:
    """Print the estimated epoch time for the model and batch fraction in `sys.argv`.

    `build_trainer(model)` returns a function of training and validation batches. It first runs on two tiny batches, so
    that first-call overhead is counted once. The time on the fraction is then extrapolated by row count.
    """
    model, fraction = sys.argv[1], float(sys.argv[2])
    train, validation, run = load_batches(model, "train"), load_batches(model, "validation"), build_trainer(model)
    train_subset, validation_subset = (batches[: round(fraction * len(batches))] for batches in (train, validation))
    warmup_batches = [tuple(array[:size] for array in batch) for size, batch in zip((2, 3), train, strict=False)]
    start_time = time.perf_counter()
    run(warmup_batches, warmup_batches)
    warmup_end_time = time.perf_counter()
    run(train_subset, validation_subset)
    scale = sum(batch[-1].size for batch in train) / sum(batch[-1].size for batch in train_subset)
    print(warmup_end_time - start_time + scale * (time.perf_counter() - warmup_end_time))
