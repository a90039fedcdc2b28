"""Extending and copying shipped plans from another workspace."""

import textwrap

import pytest

import tma


def test_a_shipped_plan_is_extended_unless_a_local_one_has_its_path(workspace):
    plan = workspace.write("plans/mine.yaml", "{extends: literature/leong-2.yaml, id: mine}")
    assert "score/ckf/validation" in tma.load_plan(plan).graph
    workspace.write("plans/literature/leong-2.yaml", "{extends: ../classical.yaml, id: local}")
    assert "score/ckf/validation" not in tma.load_plan(plan).graph


def test_a_shipped_plan_with_code_is_extended_after_the_copy_that_the_refusal_names(workspace):
    plan = workspace.write("plans/mine.yaml", "{extends: examples/particle-filter.yaml, id: mine}")
    with pytest.raises(tma.Refusal, match=r"tma copy examples/particle-filter\.yaml"):
        tma.load_plan(plan)
    _, source = tma.copy_plan("examples/particle-filter.yaml")
    assert tma.validate(plan) == {plan: ()}
    source.write_text("edited")
    with pytest.raises(tma.Refusal, match="already-exists"):
        tma.copy_plan("examples/particle-filter.yaml")
    assert source.read_text() == "edited"


def test_a_copy_includes_the_bases_and_nothing_outside_the_shipped_plans(workspace):
    assert [path.name for path in tma.copy_plan("literature/leong-2.yaml")] == ["leong-2.yaml", "leong-1.yaml"]
    with pytest.raises(tma.Refusal, match="expected a shipped plan"):
        tma.copy_plan("../registry/seeds.yaml")


@pytest.mark.slow
def test_the_learned_kalman_filter_improves_with_training(workspace):
    tma.copy_plan("examples/kalman-net.yaml")
    text = """
    extends: examples/kalman-net.yaml
    id: brief
    dataset: {splits: {train: 500, validation: 40}}
    estimators: {knet: {settings: {units: 16}}}
    seeds: null
    tuning: {knet: {grid: {settings.learning_rate: null, settings.steps: [1, 200]}}}
    """
    tma.pin(plan := workspace.write("plans/brief.yaml", textwrap.dedent(text)), jobs=1)
    untrained, trained = tma.apply(plan, only="knet", jobs=1).tuning["knet"]["trials"]
    assert trained["score"] < 0.7 * untrained["score"]
