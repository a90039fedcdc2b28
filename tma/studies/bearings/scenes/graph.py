"""The stages of a resolved plan of scenes."""

from collections.abc import Iterator
from dataclasses import replace

from tma.engine.canonical import Json, hash_json
from tma.engine.descriptions import DataSplit
from tma.engine.stage import Stage
from tma.plan.evaluations import build_gate_stage, group_estimators_by_split, iter_gated_evaluations
from tma.plan.plan import SMOKE_SEED
from tma.plan.schema import strip_defaults
from tma.studies.bearings.estimator_traits import get_kind_traits
from tma.studies.bearings.kinds import SCENARIOS
from tma.studies.bearings.planning.graph_context import get_trial_split_name
from tma.studies.bearings.planning.split_identity import describe_split
from tma.studies.bearings.planning.training import attach_user_code, build_user_fit_stage
from tma.studies.bearings.scenes.kinds import ALL, PACKAGE, TRACKERS

TRIAL_SCENE_COUNT = 2
SCENE_BYTES = 200_000
COMPARISON_SETTINGS = {"slice": ALL, "headline": {"gospa_m": ALL, "ospa_m": ALL}}  # For `tma compare`.
UNCLAIMED_KEYS = ("kind", "function", "settings", "fit", "train_split", "validation_split")


def build_stages(settings: Json) -> Iterator[Stage]:
    splits = settings["dataset"]["splits"]
    data_stages = {name: _build_data_stage(name, split) for name, split in splits.items()}
    spends = {name: stage.split for name, stage in data_stages.items() if splits[name]["role"] == "test"}
    yield from data_stages.values()
    for name, tracker in settings["estimators"].items():
        if "fit" in tracker:
            yield replace(build_user_fit_stage(name, tracker), function=f"{PACKAGE}.tracker_stages:run_user_fit")
    for split, names in group_estimators_by_split(settings["evaluations"]).items():
        if split in spends:
            yield from _build_trial_stages(settings, names, split)
        for name in names:
            yield from _build_tracker_stages(settings, name, split, splits[split]["size"], spends.get(split))
            yield Stage(
                f"score/{name}/{split}",
                "tma.stats.metric_samples:run_score_stage",
                COMPARISON_SETTINGS,
                {"data": f"data/{split}", "estimates": f"measure/{name}/{split}"},
                owner=name,
                labels={"estimator": name, "split": split},
                spend=spends.get(split),
            )
    for name, evaluation in iter_gated_evaluations(settings["evaluations"]):
        yield _build_gate_stage(settings, name, evaluation, spends.get(evaluation["split"]))


def _build_data_stage(name: str, split: Json) -> Stage:
    # The split keeps the `name` of a single-target split, whose scenarios supply its targets.
    description, ranges = describe_split(name, split), split["ranges"]
    description["study"] = "scenes"
    description["problem"] = hash_json(
        [description["problem"], strip_defaults(split["scene"], "scenes/scene.schema.json")]
    )
    if description["content_function"]:
        description["content_function"] = f"{PACKAGE}.data_stages:list_ship_keys"
    return Stage(
        f"data/{name}",
        f"{PACKAGE}.data_stages:generate_split",
        {"name": name, **split},
        selected_code=(SCENARIOS[ranges["kind"]],),
        user_files=(ranges["file"],) if "file" in ranges else (),
        cost_s=split["size"] * 0.005,
        disk_bytes=split["size"] * SCENE_BYTES,
        pinned=True,
        split=description,
    )


def _build_tracker_stages(settings: Json, name: str, split: str, size: int, spend: DataSplit | None) -> Iterator[Stage]:
    tracker = settings["estimators"][name]
    kind, claim = TRACKERS[tracker["kind"]], strip_defaults(tracker, "scenes/tracker.schema.json")
    stage = Stage(
        f"estimate/{name}/{split}",
        f"{PACKAGE}.tracker_stages:run_tracker",
        tracker,
        {"data": f"data/{split}"} | ({"fitted": f"fit/{name}"} if "fit" in tracker else {}),
        (kind.reference,),
        revisions={
            f"tracker/{tracker['kind']}": kind.revision,
            "estimator/reconstruction": get_kind_traits("reconstruction").revision,
        },
        claim={key: value for key, value in claim.items() if key not in UNCLAIMED_KEYS},
        may_use_gpu="function" in tracker,
        max_parts=1 if "function" in tracker else size,  # A user's function may keep state between scenes.
        cost_s=size * kind.cost_s,
        owner=name,
        spend=spend,
        trial=f"estimate/{name}/{get_trial_split_name(split)}" if spend else None,
    )
    yield attach_user_code(stage, tracker)
    yield Stage(
        f"measure/{name}/{split}",
        f"{PACKAGE}.scoring_stages:measure_tracks",
        settings["scoring"],
        {"data": f"data/{split}", "tracks": stage.name},
        claim=strip_defaults(settings["scoring"], "scenes/scoring.schema.json"),
        owner=name,
        spend=spend,
    )


def _build_trial_stages(settings: Json, names: list[str], split: str) -> Iterator[Stage]:
    """Yield stages that run each tracker on a few other scenes, so that a crash spends no test split."""
    test, trial_split = settings["dataset"]["splits"][split], get_trial_split_name(split)
    size = min(test["size"], TRIAL_SCENE_COUNT)
    data_stage = _build_data_stage(trial_split, test | {"size": size, "seed": SMOKE_SEED, "role": "validation"})
    yield replace(data_stage, pinned=False, split=None)
    for name in names:
        yield from _build_tracker_stages(settings, name, trial_split, size, None)
    yield Stage(
        f"summary/{trial_split}",
        f"{PACKAGE}.scoring_stages:summarise_trial",
        inputs={f"estimates/{name}": f"measure/{name}/{trial_split}" for name in names},
        claim={"split": split, "size": size, "shares": test["ranges"].get("shares"), "scoring": settings["scoring"]},
    )


def _build_gate_stage(settings: Json, name: str, evaluation: Json, spend: DataSplit | None) -> Stage:
    split, notes = evaluation["split"], []
    for player in evaluation["players"]:
        tracker = settings["estimators"][player]
        if split in (tracker.get("train_split"), tracker.get("validation_split")):
            notes.append(
                f"The `fit` of {player} was given this split's truth, so its scores here may be optimistic. "
                "Gate it on a test split."
            )
        if tracker["kind"] == "true_labels":
            notes.append(f"{player} was told the true labels.")
    stage = build_gate_stage(name, f"{PACKAGE}.scoring_stages:evaluate_gate", evaluation)
    return replace(
        stage,
        settings=stage.settings | {"notes": notes},
        inputs={f"estimates/{player}": f"measure/{player}/{split}" for player in evaluation["players"]},
        spend=spend,
        trial=f"summary/{get_trial_split_name(split)}" if spend else None,
    )
