"""Random sequences of user actions on two git clones, checked against an independent model of the rules."""

import random
import shutil
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pytest

import tma
from tests.helpers.user_estimators import apply_plan, write_estimator
from tests.helpers.workspaces import ScratchWorkspace, commit_all, run_git
from tma.api.records import find_test_conflicts

PASSING_RANGE_M = 5e3
GATE = """
schema_version: 1
roles: {candidate: {causal: false}}
checks: [{kind: absolute, of: candidate, measure: range_pct, point: final, below: 300}]
"""
CHOICES = {
    "range_m": [PASSING_RANGE_M, 5e5],
    "seed": [1, 2, 3],
    "role": ["validation", "test"],
    "split": ["extra", "final"],
    "gate": ["near", "close"],
    "estimator": ["mine", "ours"],
    "source": ["mine.py", "copy.py"],
    "plan_id": ["a", "b"],
}
ACTION_WEIGHTS = {"apply": 8, "only": 2, "smoke": 1, "delete_store": 1, "merge": 2}


@dataclass(frozen=True)
class PlanState:
    range_m: float = 5e5
    seed: int = 1
    role: str = "test"
    split: str = "extra"
    gate: str = "near"
    estimator: str = "mine"
    source: str = "mine.py"
    plan_id: str = "a"

    @property
    def data(self):
        return self.seed, self.split

    @property
    def claim(self):
        return self.range_m, self.gate, self.estimator


class Use(NamedTuple):
    time: int
    state: PlanState
    record: str | None = None


@dataclass
class Clone:
    workspace: ScratchWorkspace
    state: PlanState = PlanState()
    uses: set[Use] = field(default_factory=set)


def list_tests(uses):
    return sorted((use for use in uses if use.state.role == "test"), key=lambda use: use.time)


def predict_refusals(state, uses):
    """Return the error codes that apply to `state` after `uses`. A run is refused if there is any."""
    tests = list_tests(uses)
    spends = [test for test in tests if test.state.data == state.data]
    if state.role != "test":
        return {"test-spent"} if spends else set()
    earlier = [use for use in uses if not spends or use.time < spends[0].time]
    conditions = {
        "test-seen": any(use.state.role != "test" and use.state.data == state.data for use in earlier),
        "double-spend": len({spend.state.claim for spend in spends}) > 1,
        "test-spent": any(spend.state.claim != state.claim for spend in spends),
        "gate-decided": any(
            test.state.range_m == (spends[0].state if spends else state).range_m for test in list_tests(earlier)
        ),
    }
    return {code for code, applies in conditions.items() if applies}


def write_plan(workspace, state):
    for gate in CHOICES["gate"]:
        workspace.write(f"registry/gates/{gate}.yaml", GATE)
    write_estimator(workspace, f"plans/{state.source}", f"return {state.range_m}")
    return workspace.write_variant(
        "small",
        f"{workspace.root.name}-{state.plan_id}",  # Records of one plan on two branches would conflict in git.
        dataset={"splits": {"validation": None, state.split: {"size": 200, "seed": state.seed, "role": state.role}}},
        estimators={"classical": None, state.estimator: {"kind": "python", "function": f"{state.source}:estimate"}},
        evaluations=[{"split": state.split, "gate": state.gate, "roles": {"candidate": state.estimator}}],
    )


def get_values(result):
    return [row["value"] for row in result.metrics if row["estimator"] in CHOICES["estimator"]]


@pytest.fixture(scope="module")
def compute_fresh_values(warm_workspace, tmp_path_factory):
    """Return a function that scores a state in a workspace in which neither its data nor its estimator have run."""
    values = {}

    def compute_values(state):
        if (key := (state.range_m, state.data)) not in values:
            workspace = warm_workspace.copy(tmp_path_factory.mktemp("fresh") / "fresh", "experiments")
            plan = write_plan(workspace, replace(state, role="validation"))
            values[key] = get_values(apply_plan(plan, only=state.estimator))
        return values[key]

    return compute_values


def check_run(clone, action, time, compute_fresh_values):
    """Run `action`, compare its outcome with the model's, and add its use of data to the model."""
    state, tests = clone.state, list_tests(clone.uses)
    plan, expected_codes = write_plan(clone.workspace, state), predict_refusals(state, clone.uses)
    try:
        result = apply_plan(plan, smoke=action == "smoke", only=state.estimator if action == "only" else None)
    except tma.Refusal as refusal:
        assert {diagnostic.code for diagnostic in refusal.problems} <= expected_codes
        return
    if action == "smoke":
        assert get_values(result) != compute_fresh_values(state)
    elif action == "only" and state.role == "test":
        assert not get_values(result)
    else:
        assert not expected_codes and get_values(result) == compute_fresh_values(state)
        spend = next((test for test in tests if test.state.data == state.data), None)
        assert result.reproduction_of == (spend and spend.record)
        if action == "apply":
            assert result.passed == (state.range_m == PASSING_RANGE_M)
        if state.role != "test":
            clone.uses.add(Use(time, state))
        elif not spend:
            assert len(result.verdicts[-1]["earlier_attempts"]) == len(tests)
            clone.uses.add(Use(time, state, tma.verify(result.experiment).name))


def check_conflicts_reported(clone):
    """Check that each record whose data or estimator had already decided is reported, with the earlier record."""
    tests = list_tests(clone.uses)
    for index, test in enumerate(tests):
        (conflicts,) = find_test_conflicts([tma.verify(clone.workspace.root / test.record)])
        same_data = [other for other in tests[:index] if other.state.data == test.state.data]
        if earlier := same_data or [other for other in tests[:index] if other.state.range_m == test.state.range_m]:
            assert any(other.record in conflict.message for other in earlier for conflict in conflicts)


def create_clones(warm_workspace, directory):
    left = warm_workspace.copy(directory / "left", "experiments")
    left.write(".gitignore", "plans/\n")
    run_git(left.root, "init")
    commit_all(left.root)
    return [Clone(left), Clone(left.copy(directory / "right"))]


@pytest.mark.parametrize(
    ("seed", "action_count"), [(0, 10), *(pytest.param(seed, 40, marks=pytest.mark.slow) for seed in range(1, 7))]
)
def test_results_equal_a_fresh_run_and_no_test_decides_twice_unreported(
    warm_workspace, compute_fresh_values, tmp_path, seed, action_count
):
    rng, clones = random.Random(seed), create_clones(warm_workspace, tmp_path)
    actions = rng.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()), k=action_count - 1)
    for time, action in enumerate([*actions, "merge"]):
        clone, other = rng.sample(clones, 2)
        edits = {key: rng.choice(CHOICES[key]) for key in rng.sample(list(CHOICES), 3)}
        clone.state = replace(clone.state, **edits)
        print(action, clone.workspace.root.name, clone.state)  # pytest shows the sequence if the test fails.
        if action == "delete_store":
            shutil.rmtree(clone.workspace.root / ".tma", ignore_errors=True)
        elif action == "merge":
            commit_all(clone.workspace.root), commit_all(other.workspace.root)
            run_git(clone.workspace.root, "pull", "--no-rebase", "--no-edit", other.workspace.root)
            clone.uses |= other.uses
            check_conflicts_reported(clone)
        else:
            check_run(clone, action, time, compute_fresh_values)
