import errno
import itertools
import os

import numpy as np
import pytest

from tests.helpers import toy
from tests.helpers.workspaces import flip_byte
from tma.errors import StageInterrupted
from tma.learning.checkpoint import find_latest_checkpoint, load_checkpoint
from tma.learning.progress import Budget, Progress, compute_learning_rate


def train_and_get_weights(trainer, *, is_continuation=False):
    trainer.run_training(is_continuation=is_continuation)
    return b"".join(weight.tobytes() for weight in trainer.network.get_weights())


def make_call_trigger(call_count):
    count = itertools.count(1)
    return lambda: next(count) >= call_count


@pytest.fixture(scope="module")
def uninterrupted_weights():
    return train_and_get_weights(toy.make_trainer({"max_epochs": 4}))


@pytest.mark.slow
def test_stopping_and_resuming_changes_nothing(tmp_path, uninterrupted_weights):
    for call_count in (3, 3, 7):  # In an epoch, in its validation, and in a later epoch.
        with pytest.raises(StageInterrupted):
            toy.make_trainer({"max_epochs": 4}, tmp_path / "a.npz", make_call_trigger(call_count)).run_training(
                is_continuation=False
            )
    resumed = toy.make_trainer({"max_epochs": 4}, tmp_path / "a.npz")
    assert train_and_get_weights(resumed) == uninterrupted_weights
    assert [job["from_step"] for job in resumed.progress.jobs] == [0, 3, 5, 10]


@pytest.mark.slow
def test_larger_budget_resumes_a_checkpoint_and_smaller_budget_does_not(tmp_path, uninterrupted_weights):
    assert toy.make_trainer({"max_steps": 7}, tmp_path / "short.npz").run_training(is_continuation=False) == "max_steps"
    longer = toy.make_trainer({"max_epochs": 4}, tmp_path / "long.npz")
    assert train_and_get_weights(longer) == uninterrupted_weights
    assert longer.progress.jobs[-1]["from_step"] == 7
    assert find_latest_checkpoint(tmp_path / "new.npz", Budget(5, max_epochs=2), []).progress.step == 7
    assert find_latest_checkpoint(tmp_path / "new.npz", Budget(5, max_epochs=1), []) is None
    flip_byte(tmp_path / "long.npz", 100)
    assert find_latest_checkpoint(tmp_path / "long.npz", Budget(5, max_epochs=4), []).progress.step == 7


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    is_full = make_call_trigger(3)

    def fsync(_):
        if is_full():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left"):
        toy.make_trainer({}, tmp_path / "a.npz").run_training(is_continuation=False)
    assert load_checkpoint(tmp_path / "a.npz").progress.step == 10
    assert len(list(tmp_path.iterdir())) == 1


def test_early_stopping_restores_the_best_epoch():
    trainer = toy.make_trainer({"patience": 2}, validation_sign=-1)
    assert trainer.run_training(is_continuation=False) == "patience"
    epoch, loss = trainer.progress.find_best_epoch()
    assert len(trainer.progress.history) == epoch + 2
    assert trainer.compute_validation_loss() == loss


def test_continuation_rescores_its_parent_and_has_three_grace_epochs():
    trainer = toy.make_trainer({"patience": 2}, learning_rate=30)
    initial_weights, loss = trainer.network.get_weights(), trainer.compute_validation_loss()
    assert trainer.run_training(is_continuation=True) == "patience"
    assert (trainer.progress.find_best_epoch(), len(trainer.progress.history)) == ((0, loss), 5)
    np.testing.assert_equal(trainer.network.get_weights(), initial_weights)


def test_training_stops_on_wall_time_limit_and_on_divergence():
    trainer = toy.make_trainer({"max_wall_s": 1e-6})
    assert (trainer.run_training(is_continuation=False), trainer.progress.step) == ("max_wall_s", 1)
    trainer = toy.make_trainer({}, learning_rate=1e30)
    assert trainer.run_training(is_continuation=False) == "diverged"
    assert all(np.isfinite(weight).all() for weight in trainer.network.get_weights())


def test_a_checkpoint_beyond_a_shorter_patience_is_not_used():
    progress = Progress(step=25, history=[{"val_loss": loss} for loss in (3, 4, 5, 2, 1)])
    assert [Budget(5, 60, patience=patience).can_reach(progress) for patience in (2, 3)] == [False, True]


def test_the_decaying_rate_warms_up_and_falls_towards_zero():
    recipe = {"schedule": "decay", "learning_rate": 1, "warmup_share": 0.02}
    assert [compute_learning_rate(recipe, step, 100) for step in (0, 1, 2, 51, 99)] == pytest.approx(
        [0.5, 1, 1, 0.5, 1 / 98]
    )
