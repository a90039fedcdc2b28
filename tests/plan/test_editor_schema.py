"""Editors validate a plan file against `schemas/plan.schema.json` without resolving `extends`."""

from tests.helpers.workspaces import REPOSITORY
from tma.plan.schema import iter_schema_errors
from tma.plan.yaml_reader import read_yaml


def has_schema_errors(plan):
    return any(iter_schema_errors(plan, "plan.schema.json"))


def test_no_shipped_plan_is_flagged_and_a_misspelt_key_is():
    plans = {file: read_yaml(file).data for file in REPOSITORY.glob("plans/**/*.yaml")}
    assert [file for file, plan in plans.items() if has_schema_errors(plan)] == []
    assert has_schema_errors(plans[REPOSITORY / "plans/quickstart.yaml"] | {"budgett": {}})
    assert has_schema_errors({"extends": "quickstart.yaml", "id": "a", "budgett": {}})
