import contextlib
import copy
import random

import pytest
import yaml
from jsonschema import Draft202012Validator

import tma
from tests.helpers.workspaces import replace_in_file
from tma.engine.canonical import read_json
from tma.package_data import SCHEMAS
from tma.plan.document import walk_values
from tma.plan.extends import read_extended_plan
from tma.plan.pins import write_pins
from tma.plan.yaml_reader import read_yaml

DIGEST = "sha256:" + "a" * 64


def test_scalars_follow_yaml_1_2(workspace):
    values = read_yaml(
        workspace.write("a.yaml", "a: [1e-3, 045, no, on, 3.0, 0x10, 12:30, 2024-01-02, True, ~, '1']")
    ).data["a"]
    assert values == [0.001, 45, "no", "on", 3, 16, "12:30", "2024-01-02", True, None, "1"]
    assert isinstance(values[4], int)


def test_extends_merges_mappings_replaces_lists_and_removes_nulls(workspace):
    workspace.write("base/a.yaml", "{id: a, m: {x: 1, y: 2, z: 3}, l: [1, 2], file: here.py}")
    merged = read_extended_plan(workspace.write("b.yaml", "{extends: base/a.yaml, m: {x: 9, y: null}, l: [3]}"))
    assert merged.data == {"m": {"x": 9, "z": 3}, "l": [3], "file": "here.py"}
    assert merged.resolve_path(("file",), "here.py") == workspace.root / "base" / "here.py"


def test_a_bom_crlf_and_number_format_do_not_change_cache_keys(workspace):
    def get_key_inputs(path):
        return {name: (stage.settings, stage.inputs) for name, stage in tma.load_plan(path).graph.items()}

    plan = workspace.root / "plans/network.yaml"
    expected, text = get_key_inputs(plan), plan.read_text().replace("units: 8", "units: 8.0").replace("\n", "  \r\n")
    plan.unlink()
    assert (
        get_key_inputs(workspace.write("plans/mes études/é.yml", ("\ufeff---\r\n" + text + "...\r\n").encode()))
        == expected
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "dataset:\n  seed: 1  # c\n\n# d\nid: a\n",
            "dataset:\n  seed: 1  # c\n  digests:\n    train: $\n\n# d\nid: a\n",
        ),
        ("\ufeffdataset:\r\n    é: 1", "\ufeffdataset:\r\n    é: 1\r\n    digests:\r\n      train: $"),
        ("dataset: {é: 1, }\n", "dataset: {é: 1, digests: {train: $}, }\n"),
        ("dataset:\n  digests: {}\n", "dataset:\n  digests: {train: $}\n"),
        ("dataset:\n  digests:   # soon\n  seed: 1\n", "dataset:\n  digests:   # soon\n    train: $\n  seed: 1\n"),
        ("dataset:\n  digests: null\n", "dataset:\n  digests: {train: $}\n"),
        ("dataset:\n  digests:\n    train: 'old' # c\n", "dataset:\n  digests:\n    train: $ # c\n"),
        ("id: a\ndescription: |\n  text\n", "id: a\ndescription: |\n  text\ndataset:\n  digests:\n    train: $\n"),
    ],
)
def test_pinning_preserves_every_other_byte(workspace, before, after):
    write_pins(path := workspace.write("a.yaml", before), {"train": DIGEST})
    assert path.read_bytes().decode() == after.replace("$", DIGEST)


def test_replacing_a_pin_needs_update_and_a_stale_pin_stops_apply(workspace):
    plan = workspace.root / "plans/network.yaml"
    replace_in_file(plan, "seed: 9002", "seed: 9003")
    stale = plan.read_bytes()
    with pytest.raises(tma.Refusal, match="digest-mismatch"):
        tma.apply(plan)
    assert not (workspace.root / ".tma" / "checkpoints").exists()
    assert "tma pin --update" in workspace.run("pin", plan, status=2).stderr
    assert plan.read_bytes() == stale
    digests = tma.pin(plan, update=True)
    assert tma.load_plan(plan).pins == digests


def test_sweep_cells_are_named_by_content_and_share_identical_stages(workspace):
    def build_graph(seeds):
        sweep = {"models.lstm.train_seed": seeds, "dataset.ranges.bearing_sigma_deg": [1, 2]}
        return tma.load_plan(workspace.write_variant("network", "swept", sweep=sweep)).graph

    graph = build_graph([1, 2])
    assert "train/lstm@train_seed=2+bearing_sigma_deg=1" in graph
    assert {"gate/G0", "estimate/classical/validation@bearing_sigma_deg=2"} < graph.keys()
    assert all(
        graph[name].settings == stage.settings for name, stage in build_graph([3, 2, 1]).items() if name in graph
    )


def test_an_invalid_value_at_any_key_raises_only_refusal(workspace):
    plan = read_extended_plan(workspace.root / "plans/everything.yaml").data
    key_paths, rng = [keys for keys, _ in walk_values(plan) if keys], random.Random(1)
    values = [None, 0, -1, 1.5, "x", "lstm", "test", True, [], [1], [2, 1], ["a", "b"], {}, {"a": 1}]
    refusal_count = 0
    for keys in key_paths:
        changed = node = copy.deepcopy(plan)
        for key in keys[:-1]:
            node = node[key]
        node[keys[-1]] = rng.choice(values)
        refusal_count += 1
        with contextlib.suppress(tma.Refusal):
            tma.load_plan(workspace.write("plans/everything.yaml", yaml.safe_dump(changed)))
            refusal_count -= 1
    assert refusal_count > len(key_paths) / 2


def test_the_schemas_are_valid_schemas():
    for file in SCHEMAS.rglob("*.json"):
        Draft202012Validator.check_schema(read_json(file))
