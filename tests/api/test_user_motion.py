"""A user's motion model in a plan."""

import pytest

import tma
from tests.helpers.workspaces import get_error_codes, get_executed_stages, replace_in_file

MODEL_SOURCE = """
from dataclasses import dataclass
import numpy as np
from tma.tracking import MotionModel

@dataclass(frozen=True)
class Drag(MotionModel):
    time_constant_s: float

    def predict_state(self, state, step_s):
        predicted = state.copy()
        for axis in range(2):
            predicted[axis] += step_s * state[axis + 2]
            predicted[axis + 2] *= 1 - step_s / self.time_constant_s
        return predicted

    def compute_process_noise(self, state, step_s):
        return np.eye(4) * (1e-5 * step_s)
"""
MOTION = {"kind": "python", "function": "drag.py:Drag", "settings": {"time_constant_s": 100}}
TUNING_CRITERION = {"measures": "position_m", "points": "final"}


def write_plan(workspace, motion=MOTION, grid=None, split="validation", source_name="drag.py"):
    workspace.write(f"plans/{source_name}", MODEL_SOURCE)
    tuning = {"tuning": {"mine": {"grid": grid, "minimise": TUNING_CRITERION}}} if grid else {}
    return workspace.write_variant(
        "classical",
        "drag",
        dataset={"splits": {"train": 8, "validation": 20, split: 20}},
        estimators={"mine": {"kind": "ckf", "motion": motion}},
        evaluations=[{"split": split, "estimators": ["mine"]}],
        **tuning,
    )


@pytest.mark.slow
def test_the_model_is_tuned_recorded_and_claimed_by_its_content(workspace):
    options = {"grid": {"motion.settings.time_constant_s": [100, 1e9]}, "split": "test"}
    result = tma.apply(write_plan(workspace, **options), page=False, jobs=1)
    assert (result.experiment / "code/plans/drag.py").read_text() == MODEL_SOURCE
    assert '"motion.settings.time_constant_s": 1000000000' in (result.experiment / "tuning/mine.json").read_text()
    assert get_executed_stages(tma.apply("plans/drag.yaml", page=False)) == set()

    plan = write_plan(workspace, MOTION | {"function": "renamed.py:Drag"}, source_name="renamed.py", **options)
    tma.dry_run(plan)
    replace_in_file(workspace.root / "plans/renamed.py", "1e-5", "1e-4")
    with pytest.raises(tma.Refusal, match="spent"):
        tma.apply(plan, page=False)


@pytest.mark.parametrize(
    ("motion", "grid", "code"),
    [
        (MOTION | {"function": "drag.py:Lift"}, None, "unknown-reference"),
        ({"kind": "python"}, None, "missing-key"),
        (MOTION, {"motion.function": ["other.py:Drag"]}, "bad-tuning"),
        ({"kind": "stationary"}, {"motion": [MOTION]}, "bad-tuning"),
    ],
)
def test_a_model_that_cannot_be_traced_is_refused(workspace, motion, grid, code):
    with pytest.raises(tma.Refusal) as refusal:
        write_plan(workspace, motion, grid)
    assert get_error_codes(refusal) == [code]
