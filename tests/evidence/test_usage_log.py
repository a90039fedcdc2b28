"""Test data are identified by their content: renaming, copying, truncating or merging does not make them new."""

import json
import shutil

import pytest

import tma
from tests.helpers.user_estimators import apply_plan
from tests.helpers.workspaces import REPOSITORY, commit_all, get_error_codes, run_git
from tests.studies.bearings.scenarios.test_real_tracks import generate_reports, write_track_file
from tests.studies.bearings.scenes.test_scene_plans import NOTHING
from tests.studies.bearings.scenes.test_scene_plans import write_plan as write_scene_plan
from tma.cli import records as record_commands
from tma.evidence.data_uses import list_data_uses
from tma.evidence.usage_log import UsageLog

SHORT_RANGES = {"extends": "iter3", "samples": [90, 96], "bearing_sigma_deg": 1}


def write_plan(workspace, id_, splits, gate=None, candidate="classical", margin=0.99, **settings):
    """Write a plan that scores each of `splits`. With the default `margin`, `gate` fails on 200 scenarios."""
    roles = {"gate": gate, "roles": {"candidate": candidate, "reference": "naive"}, "margin": margin} if gate else {}
    return workspace.write_variant(
        "small",
        id_,
        dataset={"splits": {"validation": None, "train": 16 if gate else None} | splits},
        estimators={
            "classical": None,
            candidate: {"kind": "least_squares", **settings},
            "naive": gate and {"kind": "naive"},
        },
        evaluations=[{"split": name, **roles} for name in splits],
    )


def make_test_split(seed, size=200, **settings):
    return {"size": size, "seed": seed, "role": "test", **settings}


def make_recorded_split(role, *names, seed=1):
    recordings = [{"files": f"{name}.csv"} for name in names]
    ranges = {"kind": "recordings", "recordings": recordings, "bearing_sigma_deg": 0.1}
    return {"size": len(names), "seed": seed, "role": role, "ranges": ranges}


def get_refusal_codes(function, *arguments, **options):
    with pytest.raises(tma.Refusal) as exception_info:
        function(*arguments, **options)
    return get_error_codes(exception_info)


@pytest.fixture
def recordings(workspace):
    scenarios = tma.simulate(SHORT_RANGES | {"initial_range_km": 5}, 2, seed=1)
    for index, name in enumerate("ab"):
        tma.export_scenario(scenarios, index, workspace.root / f"plans/{name}.csv")


@pytest.mark.usefixtures("recordings")
def test_smoke_and_preview_show_no_test_split_of_recordings(workspace):
    test_split = make_recorded_split("test", "a")
    plan = write_plan(workspace, "a", {"test": test_split, "other": make_recorded_split("validation", "b")}, "better")
    result = apply_plan(plan, smoke=True)
    assert {row["split"] for row in result.metrics} == {"other"}
    assert [verdict["stage"] for verdict in result.verdicts] == ["gate/G0", "gate/better/other"]
    figure = tma.preview(plan, "preview.svg").read_text()
    assert "other, scenario 0" in figure and "test, scenario 0" not in figure
    assert get_refusal_codes(tma.preview, write_plan(workspace, "b", {"test": test_split})) == ["wrong-role"]

    apply_plan(plan)
    renamed = write_plan(workspace, "c", {"renamed": make_recorded_split("validation", "a", seed=2)})
    assert get_refusal_codes(apply_plan, renamed, smoke=True) == get_refusal_codes(tma.preview, renamed)
    assert get_refusal_codes(tma.preview, renamed) == ["test-spent"]


@pytest.mark.usefixtures("recordings")
@pytest.mark.parametrize(
    "rows", [slice(40, None), *(pytest.param(rows, marks=pytest.mark.slow) for rows in (slice(40), slice(0, None, 2)))]
)
def test_part_of_a_recording_that_a_smoke_run_scored_cannot_be_a_test(workspace, rows):
    apply_plan(write_plan(workspace, "a", {"other": make_recorded_split("validation", "a")}), smoke=True)
    header, *lines = (workspace.root / "plans/a.csv").read_text().splitlines(keepends=True)
    workspace.write("plans/part.csv", "".join([header, *lines[rows]]))
    plan = write_plan(workspace, "b", {"test": make_recorded_split("test", "b", "part")})
    assert get_refusal_codes(apply_plan, plan) == ["test-seen"]


def test_a_failed_claim_gets_no_second_test_under_any_name_or_gate(workspace):
    assert not apply_plan(write_plan(workspace, "a", {"test": make_test_split(1)}, "better")).passed
    for splits, gate, candidate in (
        ({"final": make_test_split(2)}, "better", "classical"),
        ({"test": make_test_split(2)}, "better-with-hindsight", "classical"),
        ({"test": make_test_split(2, size=3)}, "better", "renamed"),
    ):
        plan = write_plan(workspace, "b", splits, gate, candidate, margin=0)
        assert get_refusal_codes(apply_plan, plan) == ["gate-decided"]


def test_a_verdict_lists_earlier_tests_at_any_gate_or_none(workspace):
    apply_plan(write_plan(workspace, "a", {"test": make_test_split(1, 8)}))
    apply_plan(write_plan(workspace, "b", {"test": make_test_split(2, 8)}, "better"))
    plan = write_plan(workspace, "c", {"test": make_test_split(3, 8)}, "better-with-hindsight", max_range_km=90)
    attempts = apply_plan(plan).verdicts[-1]["earlier_attempts"]
    assert [(attempt["plan"], attempt["gate"]) for attempt in attempts] == [("a", None), ("b", "better")]


@pytest.mark.parametrize("is_copy", [False, True])
def test_ships_that_were_scored_cannot_be_tested_under_other_shares(workspace, is_copy):
    ranges = write_track_file(workspace, shares={"train": 0, "validation": 1, "test": 0})
    apply_plan(write_plan(workspace, "a", {"other": {"size": 40, "ranges": ranges}}))
    shutil.rmtree(".tma"), shutil.rmtree("experiments")
    ranges = write_track_file(workspace, list(generate_reports())[is_copy:])
    with pytest.raises(tma.Refusal, match=r"test-seen: .* shares \d+ ships with 'other', .* plan a"):
        apply_plan(write_plan(workspace, "b", {"test": make_test_split(2, 8, ranges=ranges)}))


def test_a_verdict_counts_the_ships_that_earlier_tests_used(workspace):
    def apply_test(id_, seed, size, **settings):
        splits = {"test": make_test_split(seed, size, ranges=write_track_file(workspace))}
        return apply_plan(write_plan(workspace, id_, splits, "better", **settings))

    assert apply_test("a", 1, 5).verdicts[-1]["ship_reuse"] == {"ship_count": 5, "reused_count": 0, "spends": []}
    result = apply_test("b", 2, 40, max_range_km=90)
    reuse = result.verdicts[-1]["ship_reuse"]
    assert reuse["ship_count"] > reuse["reused_count"] == 5
    report = tma.write_report(result.experiment, "markdown")[0].read_text()
    assert f"Earlier tests used 5 of this test's {reuse['ship_count']} ships: bearings-1-test" in report


def test_a_test_of_scenes_counts_the_ships_of_a_released_spend(workspace):
    ranges = write_track_file(workspace)
    apply_plan(write_plan(workspace, "a", {"test": make_test_split(1, 40, ranges=ranges)}))
    spend_path = workspace.root / "registry/spent/bearings-1-test.json"
    spend = json.loads(spend_path.read_text())
    spend_path.write_text(json.dumps({key: spend[key] for key in spend.keys() - {"ships", "ship_pools", "pins"}}))
    scene = {"ranges": ranges, "target_count": 2}
    tma.apply(write_scene_plan(workspace, "b", {"test": 2}, {"nothing": NOTHING}, [{"split": "test"}], scene))
    reuse = UsageLog(workspace.root).read_spend("bearings-5-test")["ship_reuse"]
    assert reuse["ship_count"] == reuse["reused_count"] > 0 and reuse["spends"] == ["bearings-1-test"]


@pytest.mark.parametrize("route", ["only", "simulate", "preview"])
def test_scenarios_that_were_shown_without_a_record_cannot_become_a_test(workspace, route):
    plan = write_plan(workspace, "a", {"extra": {"size": 16, "seed": 1}})
    if route == "only":
        apply_plan(plan, only="classical")
        apply_plan(write_plan(workspace, "a", {"extra": {"size": 16, "seed": 2}}))
    elif route == "simulate":
        tma.simulate(SHORT_RANGES, 2, seed=1, split="extra")
    else:
        tma.preview(plan)
    shutil.rmtree(".tma")
    plan = write_plan(workspace, "a", {"extra": make_test_split(1, size=8)})
    assert get_refusal_codes(tma.load_plan, plan) == ["test-seen"]


def test_a_workspace_without_a_registry_logs_in_its_store(workspace):
    shutil.rmtree("registry")
    apply_plan(write_plan(workspace, "a", {"extra": {"size": 16}}), only="classical")
    assert not list(workspace.root.rglob("registry"))
    (workspace.root / "plans/registry").mkdir()
    plan = write_plan(workspace, "a", {"extra": {"size": 16, "role": "test"}})
    assert get_refusal_codes(tma.load_plan, plan) == ["test-seen"]


@pytest.mark.parametrize(("later_seed", "code"), [(1, "double-spend"), (2, "gate-decided")])
def test_after_a_merge_every_command_names_the_earlier_verdict(workspace, capsys, later_seed, code):
    workspace.write("registry/.keep", "")
    run_git(".", "init", "-b", "earlier")
    commit_all(".")
    run_git(".", "branch", "later")
    earlier = tma.verify(apply_plan(write_plan(workspace, "z", {"test": make_test_split(1)}, "better")).experiment)
    commit_all(".")
    run_git(".", "switch", "later")
    later = apply_plan(plan := write_plan(workspace, "a", {"test": make_test_split(later_seed)}, "better", margin=0))
    commit_all(".")
    run_git(".", "merge", "earlier", "--no-edit")

    capsys.readouterr()
    record_commands.verify([later.experiment])
    outputs = [capsys.readouterr().out]
    record_commands.list_(as_json=True)
    outputs += [capsys.readouterr().out, str(tma.validate(plan)[plan][0])]
    expected = f"earliest, {earlier.name} (gate/better/test: fail)" if later_seed == 1 else f"in {earlier.name}: fail"
    assert later.passed and all(f"{code}: " in output and expected in output for output in outputs)
    shutil.rmtree(later.experiment)
    assert apply_plan("plans/z.yaml").reproduction_of == earlier.name


def test_the_quickstart_adds_no_entry_to_the_committed_log():
    plan = tma.load_plan(REPOSITORY / "plans/quickstart.yaml")
    assert all(map(UsageLog(REPOSITORY).has_use, list_data_uses(plan.open_archive().claims, "")))
