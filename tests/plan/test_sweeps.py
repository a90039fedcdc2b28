import pytest
import yaml

import tma
from tma.plan.labels import make_labels

LEGS = {"speed_kt": 5, "legs": [{"duration_s": 300, "turn_deg": 60}, {"duration_s": 300, "turn_deg": 60}]}
RANGES = {"kind": "legs", "duration_s": 900, "score_from_s": 400, "bearing_sigma_deg": 1, "ownship": LEGS}
RANGES["target"] = {"range_km": [4, 6], "speed_kt": 5}


def load_swept_plan(workspace, ranges, sweep, **dataset):
    path = workspace.root / "plans" / "swept.yaml"
    dataset |= {"seed": 9, "ranges": ranges, "splits": {"validation": 4}}
    path.write_text(yaml.safe_dump({"schema_version": 1, "id": "swept", "dataset": dataset, "sweep": sweep}))
    return tma.load_plan(path, to_run=False)


@pytest.mark.parametrize(("ranges", "other_turns_deg"), [(RANGES, [60]), ("leong-1", [-30, -30, -30])])
def test_a_sweep_indexes_into_an_inline_or_inherited_list(workspace, ranges, other_turns_deg):
    plan = load_swept_plan(workspace, ranges, {"dataset.ranges.ownship.legs.0.turn_deg": [-45, 90]})
    legs = [cell.settings["dataset"]["splits"]["validation"]["ranges"]["ownship"]["legs"] for cell in plan.cells]
    assert [[leg["turn_deg"] for leg in cell] for cell in legs] == [[-45, *other_turns_deg], [90, *other_turns_deg]]
    assert all(cell[0]["duration_s"] >= 300 for cell in legs)
    assert {"data/validation@turn_deg=-45", "data/validation@turn_deg=90"} < set(plan.graph)


@pytest.mark.parametrize("ranges", [RANGES, "leong-1"])
def test_an_out_of_range_list_index_is_refused(workspace, ranges):
    with pytest.raises(tma.Refusal, match=r"bad-sweep: expected an index into .*legs, which has \d items"):
        load_swept_plan(workspace, ranges, {"dataset.ranges.ownship.legs.7.turn_deg": [1, 2]})


@pytest.mark.parametrize(
    ("axis", "values", "labels"),
    [
        ("a.b", [{"units": 9, "layers": 1}, [2, 20]], ["layers=1+units=9", "b=2_20"]),
        ("a.range_km.1", [5, 9], ["range_km.1=5", "range_km.1=9"]),
        ("a.legs.0.turn_deg", [5], ["legs.0.turn_deg=5"]),
        ("a.legs", [[{"duration_s": 9, "turn_deg": turn}] for turn in (30, -60)], ["turn_deg=30", "turn_deg=-60"]),
        ("a.error", [[], [{"sigma_deg": 1, "time_s": 60}]], ["error=", "sigma_deg=1+time_s=60"]),
        (
            "a.file",
            ["../x y.py:f", "=cmd()", "cmd?", "CMD!"],
            ["file=.._x_y.py_f", "file=cmd", "file=cmd.2", "file=CMD.3"],
        ),
    ],
)
def test_labels_are_readable_distinct_and_safe_in_a_path(axis, values, labels):
    assert make_labels(axis, values, [axis, "a.legs.1.turn_deg"]) == labels


def test_a_legacy_pin_name_with_a_digest_label_is_migrated(workspace):
    sweep = {"dataset.ranges.ownship.legs": [[{"duration_s": 300, "turn_deg": turn}] for turn in (30, 60)]}
    pins = {"validation@legs=43b9fd1b": "sha256:" + "a" * 64, "validation@legs=fd156e04": "sha256:" + "b" * 64}
    plan = load_swept_plan(workspace, RANGES, sweep, digests=pins)
    assert plan.pins == dict(zip(("validation@turn_deg=30", "validation@turn_deg=60"), pins.values(), strict=True))
