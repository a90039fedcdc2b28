"""The shipped plans and the installed package."""

import os
import subprocess
import sys

import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace

SMOKE_PLANS = [f"examples/{name}" for name in ("fixed-geometry", "noise-sweep", "particle-filter", "stone-soup")]
SMOKE_PLANS += [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("iter2/a", "iter2/c", "adapt/head-only", "phase4/b", "examples/time-difference")
]


@pytest.mark.parametrize("name", SMOKE_PLANS)
def test_shipped_plans_pass_a_smoke_run(name):
    before = tma.list_experiments(REPOSITORY)
    result = tma.apply(REPOSITORY / "plans" / f"{name}.yaml", smoke=True)
    assert result.passed and result.metrics
    assert (result.experiment, tma.list_experiments(REPOSITORY)) == (None, before)


@pytest.mark.slow
def test_every_other_kind_of_stage_passes_a_smoke_run_and_leaves_no_files(workspace):
    result = workspace.run_json("apply", "plans/everything.yaml", "--smoke")
    assert [verdict["gate"] for verdict in result["verdicts"]] == ["G0", "G5", "G4", "G3"]
    assert sorted(path.name for path in workspace.root.rglob("*") if "plans" not in path.parts) == ["registry"]


@pytest.mark.slow
def test_a_built_wheel_works_outside_the_checkout_and_is_never_written_to(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    subprocess.run([sys.executable, "-m", "zipfile", "-e", *tmp_path.glob("*.whl"), tmp_path / "site"], check=True)
    installed, workspace = sorted((tmp_path / "site").rglob("*")), ScratchWorkspace(tmp_path, tmp_path / "site")
    environment = {"PYTHONDONTWRITEBYTECODE": "1", "XDG_CACHE_HOME": os.devnull}
    workspace.run("init", "new", env=environment)
    assert (
        "better on validation for imm: pass" in workspace.run("apply", "new/plans/starter.yaml", env=environment).stdout
    )
    recording = REPOSITORY / "examples/turning-target.rep"
    options = "--estimator", "ship_network", "--report", "solution.html"
    assert "ship_network" in workspace.run("solve", recording, *options, env=environment).stdout
    assert "ship_network" in (tmp_path / "solution.html").read_text("utf-8")
    assert sorted((tmp_path / "site").rglob("*")) == installed
    assert "already-exists" in workspace.run("init", "new", status=2).stderr
