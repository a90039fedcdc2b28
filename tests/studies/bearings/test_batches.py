"""Training batches, and the heads' targets and decoding."""

import numpy as np
import pytest

import tma
from tests.helpers.networks import build_examples, build_model
from tma.studies.bearings.kinds import HEADS
from tma.studies.bearings.stages import training

RANGES = {"extends": "iter3", "samples": [90, 110]}
TWELVE_SCENARIOS = tma.simulate(RANGES, 12, seed=5, split="train")
SCENARIOS, ALL_INDICES = TWELVE_SCENARIOS.take(np.arange(6)), np.arange(6)
OBSERVATIONS = SCENARIOS.observations
LOG_RANGES_KM = np.split(np.log(SCENARIOS.range_m / 1000), OBSERVATIONS.starts[1:-1])


def test_each_row_has_its_own_target():
    batch = build_examples(SCENARIOS).get_batch(ALL_INDICES, 0)
    for targets, expected in zip(batch.targets, LOG_RANGES_KM, strict=True):
        np.testing.assert_allclose(targets[: len(expected), 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model_kind", "first_rows"), [("instantaneous", OBSERVATIONS.zig_index + 1), ("time_late", [0] * 6)]
)
def test_a_causal_model_is_trained_only_after_the_zig_and_no_model_on_padding(model_kind, first_rows):
    weights = build_examples(SCENARIOS, model_kind).get_batch(ALL_INDICES, 0).weights
    weighted_rows = [np.flatnonzero(row).tolist() for row in weights]
    assert weighted_rows == [
        list(range(first, end)) for first, end in zip(first_rows, OBSERVATIONS.lengths, strict=True)
    ]


def test_shuffled_labels_are_other_scenarios_targets_at_the_same_time_after_the_zig():
    baseline, shuffled = (
        build_examples(SCENARIOS, shuffled_labels=flag).get_batch(ALL_INDICES, 0) for flag in (False, True)
    )
    np.testing.assert_array_equal(shuffled.inputs, baseline.inputs)
    original, permuted = (batch.targets[ALL_INDICES, OBSERVATIONS.zig_index + 3, 0] for batch in (baseline, shuffled))
    assert sorted(permuted) == sorted(original) and (permuted != original).sum() >= 3


def test_mirroring_negates_the_eastward_velocity_of_a_different_subset_in_each_epoch():
    baseline, mirrored = build_examples(SCENARIOS), build_examples(SCENARIOS, mirror=True)
    ratios = [
        mirrored.get_batch(ALL_INDICES, epoch).targets[:, 0] / baseline.get_batch(ALL_INDICES, epoch).targets[:, 0]
        for epoch in (0, 1)
    ]
    np.testing.assert_allclose(np.abs(ratios), 1)
    assert set(ratios[0][:, 1]) == {-1, 1} and set(ratios[0][:, 2]) == {1} and (ratios[0] != ratios[1]).any()


@pytest.fixture
def capture_task(workspace, monkeypatch):
    """A function that returns the training task built from a model's settings, without training."""

    class Caught(Exception):
        pass

    def intercept_training(job, network, description, task):
        raise Caught(tasks.append(task))

    def capture_task(**settings):
        dataset = {"seed": 5, "ranges": RANGES, "splits": {"train": 6, "validation": 6}}
        plan = workspace.write_variant("network", "fed", dataset=dataset, models={"lstm": {"mirror": False} | settings})
        with pytest.raises(tma.Failure, match="Caught"):
            tma.apply(plan, only="lstm")
        return tasks.pop()

    tasks = []
    monkeypatch.setattr(training, "train_and_save", intercept_training)
    return capture_task


def test_fresh_scenarios_are_the_splits_next_ones_and_validation_never_changes(capture_task, eager_workers):
    fresh, repeating = capture_task(fresh_scenarios=True), capture_task()
    lengths = TWELVE_SCENARIOS.observations.lengths.tolist()
    assert [
        *fresh.training.get_batch(ALL_INDICES, 0).lengths,
        *fresh.training.get_batch(ALL_INDICES, 1).lengths,
    ] == lengths
    assert fresh.training.get_lengths(1).tolist() == lengths[6:] != fresh.training.get_lengths(2).tolist()
    for examples in (repeating.training, fresh.validation):
        np.testing.assert_array_equal(
            examples.get_batch(ALL_INDICES, 0).targets, examples.get_batch(ALL_INDICES, 1).targets
        )


def test_the_setting_shuffled_labels_reaches_the_batches(capture_task, eager_workers):
    baseline, shuffled = (
        capture_task(shuffled_labels=flag).training.get_batch(ALL_INDICES, 0) for flag in (False, True)
    )
    assert not np.allclose(
        baseline.targets * baseline.weights[..., None], shuffled.targets * baseline.weights[..., None]
    )


@pytest.mark.parametrize("name", HEADS)
def test_a_head_decodes_its_own_targets_as_the_truth(name):
    model, rows = build_model(SCENARIOS, head=name), OBSERVATIONS.scored_rows
    targets = np.stack(model.head.compute_targets(SCENARIOS, model.settings))[:, rows]
    outputs = np.zeros((model.head.OUTPUTS, len(rows)))
    outputs[: len(targets)] = targets
    if name == "mixture":
        outputs[6:9] = targets
    decoded, truth = model.head.decode_outputs(outputs, OBSERVATIONS, model.settings), SCENARIOS.truth
    expected = SCENARIOS.range_m[rows], truth.vx_mps[rows], truth.vy_mps[rows]
    np.testing.assert_allclose([decoded.range_m, decoded.vx_mps, decoded.vy_mps], expected, rtol=1e-5, atol=1e-4)
