"""A user's `fit` function trains inside a plan, and `tma.results` returns a record's results as a table."""

import shutil

import numpy as np
import pytest

import tma
from tests.helpers.user_estimators import apply_plan, get_range_error_pct, write_estimator
from tests.helpers.workspaces import get_executed_stages, replace_in_file

FIT_SOURCE = """
def fit(train, validation, folder, *, rng):
    assert (train.observations.scenarios, validation.observations.scenarios) == (200, 40)
    (folder / "deep").mkdir()
    np.save(folder / "deep/range.npy", np.median(train.range_m) * float(open("scale.txt").read()))
"""


def test_a_fit_is_cached_recorded_and_restored_and_runs_again_when_it_or_its_files_change(workspace):
    source = write_estimator(
        workspace, "plans/mine.py", "return np.load(settings['folder'] / 'deep/range.npy')", FIT_SOURCE
    )
    workspace.write("scale.txt", "1")
    estimators = {"mine": {"kind": "python", "function": "mine.py:estimate", "fit": "mine.py:fit"}}
    dataset, evaluations = {"splits": {"validation": 40}}, [{"split": "validation", "estimators": ["mine"]}]
    plan = workspace.write_variant(
        "classical", "fitted", dataset=dataset, estimators=estimators, evaluations=evaluations
    )
    first = apply_plan(plan)
    assert (first.experiment / "fitted/mine/fitted.zip").exists() and not get_executed_stages(apply_plan(plan))

    shutil.rmtree(".tma")
    restored = apply_plan(plan)
    assert ("fit/mine", "restored") in [stage[:2] for stage in restored.stages]
    assert restored.experiment == first.experiment
    workspace.write("scale.txt", "100")
    assert get_range_error_pct(apply_plan(plan)) > 50 * get_range_error_pct(first)
    replace_in_file(source, "np.median", "np.max")
    assert "fit/mine" in get_executed_stages(apply_plan(plan))

    shutil.rmtree(".tma")
    table = tma.results(first.experiment, points="final", run_code=True, jobs=1)
    train = tma.simulate("iter3", 200, seed=9001, split="train")
    np.testing.assert_allclose(table.range_m, np.median(train.range_m), rtol=1e-6)


def test_the_table_of_a_record_has_its_truth_and_gives_its_medians(workspace):
    result = apply_plan(workspace.write_variant("classical", "few", dataset={"splits": {"validation": 201}}))
    table = tma.results(result.experiment)
    final_rows = table[(table.estimator == "classical") & (table.point == "final")]
    scenarios = tma.simulate("iter3", 201, seed=9001)
    np.testing.assert_allclose(final_rows.true_range_m, scenarios.range_m[scenarios.observations.starts[1:] - 1])
    assert final_rows.range_error_pct.median() == pytest.approx(get_range_error_pct(result, "classical"), rel=1e-5)
    assert len(tma.results(result.experiment, estimator="naive", points="all")) == len(
        scenarios.observations.scored_rows
    )
    with pytest.raises(tma.Refusal, match="Did you mean 'classical'"):
        tma.results(result.experiment, estimator="clasical")


@pytest.mark.slow
def test_a_module_that_a_fit_generates_in_a_temporary_file_is_not_an_input(workspace):
    """`tf.function` imports such modules."""
    source = """
    import importlib.util, tempfile
    def fit(train, validation, folder, *, rng):
        with tempfile.NamedTemporaryFile(suffix=".py") as file:
            spec = importlib.util.spec_from_file_location("generated", file.name)
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
        (folder / "state").touch()
    """
    write_estimator(workspace, "plans/mine.py", "return 1", source)
    estimators = {"mine": {"kind": "python", "function": "mine.py:estimate", "fit": "mine.py:fit"}}
    plan = workspace.write_variant("classical", "generated", estimators=estimators)
    assert "fit/mine" in get_executed_stages(apply_plan(plan, only="mine"))
