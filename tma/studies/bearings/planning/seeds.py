"""A plan's `seeds`: each model or estimator named there, and all that depend on it, run as one replica per seed."""

from collections.abc import Iterable, Iterator

from tma.engine.canonical import Json
from tma.engine.variant_names import format_replica_name
from tma.errors import Diagnostic
from tma.plan import lint
from tma.plan.document import Document
from tma.plan.workspace import Workspace
from tma.studies.bearings.planning.estimators import get_estimator_inputs, include_dependencies, list_estimator_names

SEED_KEYS = {"models": "train_seed", "estimators": "seed"}


def lint_seeds(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    settings = plan.data
    for name in settings.get("seeds", {}):
        keys, group = ("seeds", name), "models" if name in settings["models"] else "estimators"
        yield from lint.check_reference(plan, keys, name, "model or estimator", list_estimator_names(settings))
        if (entry := settings[group].get(name)) and (entry.get("frozen") or SEED_KEYS[group] not in entry):
            message = f"expected a model that trains or an estimator with a `seed`, and '{name}' is neither"
            yield plan.make_diagnostic("bad-seeds", keys, message, "Remove it from `seeds`.", at_key=True)
        if "seed" in settings["tuning"].get(name, {}).get("grid", {}):
            message = f"'{name}' has `seeds`, so its seed cannot be tuned"
            yield plan.make_diagnostic(
                "bad-tuning", ("tuning", name, "grid", "seed"), message, "Remove it from the grid."
            )
    for name in list_estimator_names(settings) if "seeds" in settings else ():
        sources = _list_seeded_sources(settings, name)
        if len({tuple(settings["seeds"][source]) for source in sources}) > 1:
            message = f"'{name}' combines {' and '.join(sources)}, whose seeds differ"
            yield plan.make_diagnostic("bad-seeds", ("seeds", sources[-1]), message, "Give them the same list.")


def get_seeds(settings: Json, name: str) -> list[int]:
    """Return the seeds of `name` or of anything that it depends on, or an empty list."""
    sources = _list_seeded_sources(settings, name) if "seeds" in settings else []
    return settings["seeds"][sources[0]] if sources else []


def list_replicas(settings: Json, *names: str) -> list[str]:
    """Return `names`, with each that has seeds replaced by its replicas."""
    return [
        replica
        for name in names
        for replica in [format_replica_name(name, seed) for seed in get_seeds(settings, name)] or [name]
    ]


def describe_replicas(settings: Json, names: Iterable[str]) -> Json:
    """Return the stage setting `replicas`, which lists those of each of `names` that has seeds, or no setting."""
    replicas = {name: list_replicas(settings, name) for name in names if get_seeds(settings, name)}
    return {"replicas": replicas} if replicas else {}


def add_replicas(settings: Json) -> Json:
    """Return `settings` with an entry for each replica in `models` or `estimators`, and in `tuning`."""
    expanded = settings | {group: dict(settings[group]) for group in (*SEED_KEYS, "tuning")}
    for group, seed_key in SEED_KEYS.items():
        pairs = ((name, seed) for name in settings[group] for seed in get_seeds(settings, name))
        for name, seed in pairs:
            replica = format_replica_name(name, seed)
            overrides: Json = {seed_key: seed} if name in settings["seeds"] else {}
            if (parent := get_local_parent(settings, name)) and get_seeds(settings, parent):
                overrides |= {"parent": {"model": format_replica_name(parent, seed)}}
            inputs = get_estimator_inputs(settings, name).items()
            roles = {role: format_replica_name(source, seed) for role, source in inputs if get_seeds(settings, source)}
            expanded[group][replica] = settings[group][name] | overrides | roles
            if tuning := settings["tuning"].get(name):
                trials = [trial | {"settings": trial["settings"] | overrides} for trial in tuning["trials"]]
                expanded["tuning"][replica] = tuning | {"trials": trials}
    return expanded


def _list_seeded_sources(settings: Json, name: str) -> list[str]:
    sources = include_dependencies(settings, [name])
    for source in sources:
        if (parent := get_local_parent(settings, source)) and parent not in sources:
            sources.append(parent)
    return [source for source in sources if source in settings["seeds"]]


def get_local_parent(settings: Json, name: str) -> str | None:
    parent = settings["models"].get(name, {}).get("parent", {})
    return None if "record" in parent else parent.get("model")
