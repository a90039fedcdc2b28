"""Send SIGKILL at random times. TMA_KILLS sets the number of cases, which cycle through KILL_TARGETS."""

import os
import random
import shutil
import time

import pytest

import tma
from tests.helpers.workspaces import ScratchWorkspace, wait_until

PLAN = "plans/network.yaml"
KILL_TARGETS = [
    *("train/lstm", "data/train", "the record", "estimate/classical/validation", "gate/better/validation"),
    *(
        "estimate/lstm/validation",
        "gate/G0",
        "features/train",
        "fit/naive",
        "score/lstm/validation",
        "bound/validation",
    ),
]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    workspace = ScratchWorkspace.from_fixtures(tmp_path_factory.mktemp("unbroken") / "workspace")
    return workspace, tma.verify(tma.apply(workspace.root / PLAN, page=False).experiment)


@pytest.mark.slow
@pytest.mark.parametrize("kill_index", range(int(os.environ.get("TMA_KILLS", "4"))))
def test_apply_after_sigkill_gives_the_same_record_as_an_uninterrupted_run(baseline, tmp_path, kill_index):
    baseline_workspace, record = baseline
    target = KILL_TARGETS[kill_index % len(KILL_TARGETS)]
    rng = random.Random(kill_index)
    workspace = baseline_workspace.copy(tmp_path / "workspace", "experiments", "checkpoints")
    stages = record.manifest["stages"]
    store = tma.load_plan(workspace.root / PLAN).workspace.store
    if target in stages:
        shutil.rmtree(store.get_entry_directory(stages[target]["key"]))
    process = workspace.start("apply", PLAN)
    if target == "train/lstm" and kill_index % 3 != 2:  # Usually kill during training, not the TensorFlow import.
        marker_glob = ".tma/checkpoints/*/*"
        seconds = record.models["lstm"]["history"][-1]["seconds"] - record.models["lstm"]["history"][0]["seconds"]
    else:
        marker_glob, seconds = (
            (".tma/scratch/*", stages[target]["seconds"]) if target in stages else ("experiments/*/*", 0.005)
        )
    wait_until(lambda: any(workspace.root.glob(marker_glob)), process)
    time.sleep(
        rng.uniform(
            0, min(seconds, 0.05) if target.startswith(("data", "score", "bound", "gate", "estimate/c")) else seconds
        )
    )
    process.kill()
    process.communicate()
    assert process.returncode == -9

    recovered = tma.verify(tma.apply(workspace.root / PLAN, page=False).experiment)
    assert recovered.name == record.name
    assert recovered.models["lstm"]["weights_sha256"] == record.models["lstm"]["weights_sha256"]
    assert recovered.manifest["files"]["metrics.csv"] == record.manifest["files"]["metrics.csv"]
