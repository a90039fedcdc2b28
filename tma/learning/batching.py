"""Assign examples to batches. The assignment depends only on the seed and epoch, so training can resume at any step."""

from typing import NamedTuple, Protocol

import numpy as np

from tma.arrays import Float32s, Ints

ROW_MULTIPLE = 8  # TensorFlow prepares its kernels once per input shape, so fewer distinct shapes are faster.


class Batch(NamedTuple):
    inputs: Float32s  # [batch, rows, channels], zero on padding
    lengths: Ints  # [batch]
    targets: Float32s  # [batch, rows, targets]
    weights: Float32s  # [batch, rows]


class Examples(Protocol):
    def get_lengths(self, epoch: int) -> Ints: ...
    def get_batch(self, indices: Ints, epoch: int) -> Batch: ...


def make_epoch_batches(lengths: Ints, batch_size: int, bucket_batches: int | None, seed: int, epoch: int) -> list[Ints]:
    """Split a seeded permutation into batches, first sorting each group of `bucket_batches` batches by length."""
    order = np.random.default_rng([seed, epoch, 0]).permutation(len(lengths))
    if bucket_batches is None:
        return split_indices(order, batch_size)
    buckets = (
        bucket[np.argsort(lengths[bucket], kind="stable")]
        for bucket in split_indices(order, bucket_batches * batch_size)
    )
    batches = [batch for bucket in buckets for batch in split_indices(bucket, batch_size)]
    return [batches[i] for i in np.random.default_rng([seed, epoch, 1]).permutation(len(batches))]


def make_batches_by_length(lengths: Ints, batch_size: int = 64) -> list[Ints]:
    """Group sequences of similar length into batches, for validation and prediction."""
    return split_indices(np.argsort(lengths, kind="stable"), batch_size)


def split_indices(indices: Ints, chunk_size: int) -> list[Ints]:
    return [indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size)]


def pad_sequences(rows: Float32s, lengths: Ints) -> Float32s:
    """Convert concatenated sequences to a zero-padded [batch, rows, ...] array."""
    padded_length = -(-int(lengths.max()) // ROW_MULTIPLE) * ROW_MULTIPLE
    padded = np.zeros((len(lengths), padded_length, *rows.shape[1:]), np.float32)
    start = 0
    for sequence, length in zip(padded, lengths.tolist(), strict=True):
        sequence[:length] = rows[start : (start := start + length)]
    return padded
