"""`tma apply --debug`."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

import tma
from tests.helpers.user_estimators import apply_plan, write_estimator
from tests.helpers.workspaces import REPOSITORY, replace_in_file

PLAN = """
schema_version: 1
id: mine
dataset: {seed: 63, ranges: iter3, splits: {train: 5, validation: 4, extra: 3, test: 3}}
estimators:
  mine: {kind: python, function: "mine.py:estimate", settings: {distance_m: 1000}}
  fitted: {kind: python, function: "mine.py:estimate", fit: "mine.py:fit"}
evaluations: [{split: validation, estimators: [mine]}]
"""
FIT_SOURCE = """
def fit(train, validation, folder, *, rng):
    print("sizes", train.scenario_count, validation.scenario_count)
    (folder / "state").touch()
"""


@pytest.fixture
def plan(workspace):
    write_estimator(workspace, "plans/mine.py", "print('in mine'); return settings['distance_m']", FIT_SOURCE)
    return workspace.write("plans/mine.yaml", PLAN)


def test_a_terminal_stops_at_a_breakpoint_and_after_an_exception(workspace, plan):
    write_estimator(workspace, "plans/mine.py", "answer = 6 * 7\nbreakpoint()\nanswer += 1\nraise KeyError", FIT_SOURCE)
    controller, terminal = pty.openpty()
    command = [sys.executable, "-P", "-m", "tma", "apply", plan, "--debug", "mine", "--scenario", "2"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    transcript, commands, sent_count = b"", [b"p answer", b"c", b"p answer", b"q"], 0
    with suppress(OSError):  # Linux reports the end of the process as EIO.
        while received := os.read(controller, 4096):
            transcript += received
            if transcript.count(b"(Pdb) ") > sent_count:
                os.write(controller, commands[sent_count] + b"\n")
                sent_count += 1
    os.close(controller)
    assert (process.wait(), sent_count) == (1, 4), transcript.decode()
    assert transcript.index(b"42\r\n") < transcript.index(b"on scenario 2 failed") < transcript.index(b"43\r\n")
    assert not (workspace.root / "experiments").exists()


def test_it_prints_and_runs_the_current_source(workspace, plan, capsys):
    table = tma.debug(plan, "mine", scenario=3, jobs=1)
    scenario = tma.simulate("iter3", 4, seed=63).take(3)
    assert table.true_range_m.tolist() == pytest.approx(scenario.range_m[scenario.observations.scored_rows])
    assert table.range_m.tolist() == pytest.approx([1000] * len(table)) and capsys.readouterr().out == "in mine\n"
    replace_in_file(workspace.root / "plans/mine.py", "return settings", "return 2 * settings")
    assert tma.debug(plan, "mine", jobs=1).range_m[0] == pytest.approx(2000)
    for scenario in (None, 1):
        assert tma.debug(plan, "fit/fitted", scenario=scenario, jobs=1) is None
    assert capsys.readouterr().out == "in mine\nsizes 5 4\nsizes 1 1\n"


def test_it_runs_a_tuning_trial_in_a_cell_without_the_tuning(plan):
    tuning = "{mine: {grid: {settings.distance_m: [10, 20]}, minimise: {measures: range_pct, points: final}}}"
    plan.write_text(f"{PLAN}tuning: {tuning}\nsweep: {{dataset.seed: [63, 64]}}")
    table = tma.debug(plan, "mine~2@seed=64", jobs=1)
    assert table.range_m[0] == pytest.approx(20)
    assert table.true_range_m.iloc[-1] == pytest.approx(tma.simulate("iter3", 1, seed=64).range_m[-1])


def test_a_split_that_it_has_shown_can_never_be_a_test(plan):
    tma.debug(plan, "mine", split="extra", jobs=1)
    plan.write_text(
        PLAN.replace("extra: 3", "extra: {size: 3, role: test}").replace("split: validation", "split: extra")
    )
    tma.pin(plan, jobs=1)
    with pytest.raises(tma.Refusal, match="test-seen"):
        tma.load_plan(plan)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mine", {"split": "test"}, "never runs on a test split"),
        ("mine", {"split": "valid"}, "Did you mean 'validation'"),
        ("mine", {"scenario": 4}, "a scenario from 0 to 3"),
        ("mien", {}, "Did you mean 'mine'"),
        ("mine@a=1", {}, "a cell of the sweep"),
        ("fit/mine", {}, "which the plan does not run"),
    ],
)
def test_an_invalid_target_is_refused_before_anything_is_logged(workspace, plan, name, options, message):
    with pytest.raises(tma.Refusal, match=message):
        tma.debug(plan, name, **options)
    assert not list((workspace.root / "registry").iterdir())


@pytest.mark.slow
def test_a_failure_gives_the_command_that_repeats_it(workspace, plan):
    last_row_count = tma.simulate("iter3", 4, seed=63).observations.lengths[-1]
    write_estimator(workspace, "plans/mine.py", f"return 1 / (len(observations.time_s) - {last_row_count})", FIT_SOURCE)
    tma.pin(plan, jobs=1)
    with pytest.raises(tma.Failure) as failure:
        apply_plan(plan)
    command = shlex.split(str(failure.value).splitlines()[-1])
    assert command == ["tma", "apply", "plans/mine.yaml", "--debug", "mine", "--split", "validation", "--scenario", "3"]


def test_no_name_reaches_a_stage_on_the_test_split(plan):
    plan.write_text(PLAN.replace("split: validation", "split: test") + "seeds: {mine: [1, 2]}")
    with pytest.raises(tma.Refusal, match="which the plan does not run"):
        tma.debug(plan, "mine~seed1/test")
