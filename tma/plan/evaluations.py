"""Graph-building helpers for resolved evaluations, shared by all studies."""

from collections.abc import Iterator

from tma.engine.canonical import Json
from tma.engine.descriptions import StageLabels
from tma.engine.stage import Stage


def group_estimators_by_split(evaluations: list[Json]) -> dict[str, list[str]]:
    scored: dict[str, list[str]] = {}
    for evaluation in evaluations:
        earlier = scored.get(evaluation["split"], [])
        scored[evaluation["split"]] = list(dict.fromkeys(earlier + evaluation["estimators"]))
    return scored


def iter_gated_evaluations(evaluations: list[Json]) -> Iterator[tuple[str, Json]]:
    """Yield (unique name, evaluation) for each evaluation that has a gate."""
    with_gates = [evaluation for evaluation in evaluations if "gate" in evaluation]
    return zip(_make_gate_names(with_gates), with_gates, strict=True)


def build_gate_stage(name: str, function: str, evaluation: Json) -> Stage:
    """Return a gate stage without its inputs."""
    settings = {"gates": evaluation["gates"], "roles": evaluation["roles"]}
    labels: StageLabels = {"gate": evaluation["gate"], "split": evaluation["split"]}
    if "local_gates" in evaluation:
        labels["local_gates"] = evaluation["local_gates"]
    return Stage(
        f"gate/{name}",
        function,
        settings,
        claim=settings,
        recorded={"verdict.json": f"verdicts/{name.replace('/', '-')}{{cell}}.json"},
        labels=labels,
    )


def _make_gate_names(evaluations: list[Json]) -> list[str]:
    """Return `gate/split` for each evaluation, with the candidate or a number appended if needed for uniqueness."""
    candidates = [
        [
            f"{e['gate']}/{e['split']}{suffix}"
            for suffix in ("", f"/{e['roles'].get('candidate', e['players'][0])}", f"/{index + 1}")
        ]
        for index, e in enumerate(evaluations)
    ]
    all_names = [name for names in candidates for name in names]
    return [next((name for name in names if all_names.count(name) == 1), names[-1]) for names in candidates]
