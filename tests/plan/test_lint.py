import os
import shutil
import subprocess
import sys

import pytest

import tma
from tests.helpers.workspaces import FIXTURES, REPOSITORY, get_error_codes, replace_in_file

REFUSED_PLANS = sorted(file.stem for file in (FIXTURES / "refused").glob("*.yaml"))


@pytest.fixture
def refused_plans(workspace):
    shutil.copytree(FIXTURES / "refused", workspace.root / "plans" / "refused")


@pytest.mark.parametrize("name", REFUSED_PLANS)
def test_the_refusal_message_matches_its_fixture(refused_plans, name):
    with pytest.raises(tma.Refusal) as exception_info:
        tma.load_plan(f"plans/refused/{name}.yaml")
    assert f"{exception_info.value}\n" == (FIXTURES / "refused" / f"{name}.txt").read_text()
    assert name == "several" or set(get_error_codes(exception_info)) == {name.partition(".")[0]}


def test_validate_lists_the_diagnostics_of_every_plan_and_exits_with_2(workspace, refused_plans):
    completed = workspace.run("validate", "plans", status=2)
    assert "plans/network.yaml: ok" in completed.stdout
    assert (FIXTURES / "refused" / "several.txt").read_text() in completed.stderr
    assert "Traceback" not in completed.stderr
    assert workspace.run_json("apply", "plans/refused/out-of-range.yaml", status=2)["problems"][0]["line"] == 3


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty-file"),
        (b"#" * 1_000_001, "too-large"),
        (b"a: " + b"[" * 40 + b"]" * 40, "too-large"),
        (b"a: " + b"[" * 500_000, "not-yaml"),
        (b"a: &a [*a]", "not-yaml"),
        (b"id: a\n---\nid: b\n", "not-yaml"),
        ("id: café".encode("cp1252"), "not-utf-8"),
        (b"id: \x00", "not-yaml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused(workspace, content, code):
    with pytest.raises(tma.Refusal) as exception_info:
        tma.load_plan(workspace.write("bad.yaml", content))
    assert get_error_codes(exception_info) == [code]


def test_two_plans_may_not_share_an_id(workspace):
    workspace.write("plans/deep/twin.yaml", "extends: ../network.yaml\nid: Classical\n")
    with pytest.raises(tma.Refusal, match=r"duplicate-id: .* but plans/deep/twin.yaml has 'classical' too"):
        tma.load_plan("plans/classical.yaml")


def test_a_plan_that_exceeds_the_free_disk_space_is_refused(workspace):
    replace_in_file(workspace.root / "plans/classical.yaml", "train: 200", "train: 1e11")
    for command in ("validate", "pin", "apply"):
        assert (
            "disk-space: the plan needs about 1,200,000.0 GB"
            in workspace.run(command, "plans/classical.yaml", status=2).stderr
        )
    assert not (workspace.root / ".tma").exists()


def test_the_workspace_adds_to_the_registry(workspace):
    workspace.write("registry/seeds.yaml", "schema_version: 1\niterations: {paper: {seeds: [9001]}}")
    workspace.write("registry/ranges/near.yaml", "extends: iter3\ninitial_range_km: [1, 2]")
    workspace.write(
        "registry/gates/mine.yaml", "{schema_version: 1, roles: {a: {}}, checks: [{kind: absolute, of: a, below: 1}]}"
    )
    with pytest.raises(tma.Refusal, match="seed 9001 belongs to paper"):
        tma.load_plan("plans/classical.yaml")
    plan = workspace.write(
        "plans/mine.yaml", "{extends: classical.yaml, id: mine, iteration: paper, dataset: {ranges: near}}"
    )
    ranges = tma.load_plan(plan).cells[0].settings["dataset"]["splits"]["train"]["ranges"]
    assert (ranges["initial_range_km"], ranges["second_turn_after_s"]) == ([1, 2], [180, 300])
    replace_in_file(plan, "dataset:", "evaluations: [{split: validation, gate: mine, roles: {a: naive}}], dataset:")
    with pytest.raises(tma.Refusal, match=r"mine.yaml:1:\d+: bad-gate: expected a measure and a point"):
        tma.load_plan(plan)


def test_validate_and_plan_import_no_heavy_library_and_no_users_code(workspace):
    workspace.write("plans/own.py", "raise SystemExit(9)\ndef backbone(): ...")
    script = "import sys, tma; tma.dry_run('plans/everything.yaml'); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    modules = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert not {"tensorflow", "numba", "numpy"} & set(modules.split())
    workspace.write("plans/own.py", "def backbone(:")
    with pytest.raises(tma.Refusal, match=r"bad-python: expected valid Python in own.py"):
        tma.load_plan("plans/everything.yaml")


def test_every_shipped_plan_is_valid():
    diagnostics_by_file = tma.validate(REPOSITORY / "plans", REPOSITORY / "tma" / "starter")
    assert len(diagnostics_by_file) > 10
    unprepared = "Run `tma prepare ships`."  # Its data is not part of the project.
    assert not [
        diagnostic
        for diagnostics in diagnostics_by_file.values()
        for diagnostic in diagnostics
        if diagnostic.fix != unprepared
    ]


@pytest.mark.parametrize(
    "ranges", ["kind: tracks, file: ../../a.csv", "kind: recordings, recordings: [{files: ../../a.rep}]"]
)
def test_a_data_file_outside_the_workspace_has_one_diagnostic(workspace, ranges):
    dataset = f"{{seed: 5, splits: {{validation: 1}}, ranges: {{bearing_sigma_deg: 1, {ranges}}}}}"
    with pytest.raises(tma.Refusal) as refusal:
        tma.load_plan(workspace.write("plans/a.yaml", f"schema_version: 1\nid: a\ndataset: {dataset}\n"), to_run=False)
    assert get_error_codes(refusal) == ["outside-workspace"]
