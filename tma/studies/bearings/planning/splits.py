"""Expand each split to its explicit size, seed, role and ranges."""

from collections.abc import Iterator

from tma.engine.canonical import Json
from tma.errors import Diagnostic, Refusal
from tma.plan import lint
from tma.plan.document import Document, KeyPath
from tma.plan.schema_errors import validate_document
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_yaml

ROLES = ("train", "validation", "test", "heldout")
SCHEMA = "bearings/ranges.schema.json"


def expand_splits(plan: Document, workspace: Workspace) -> Iterator[Diagnostic]:
    dataset = plan.data["dataset"]
    seeds: dict[KeyPath, int] = {}
    base_names: dict[KeyPath, str] = {}
    fatal_diagnostics = []
    for name, split in dataset["splits"].items():
        keys = ("dataset", "splits", name)
        if not isinstance(split, dict):
            split = dataset["splits"][name] = {"size": split}
            plan.spans[*keys, "size"] = plan.get_span(keys)
        if split.setdefault("role", name if name in ROLES else "validation") != name and name in ROLES:
            message = f"expected the split '{name}' to have the role {name}, found {split['role']}"
            yield plan.make_diagnostic("wrong-role", (*keys, "role"), message, "Rename the split.")
        is_default_heldout = name == "heldout" and "ranges" not in split
        for key in (key for key in ("seed", "ranges") if key not in split):
            if key in dataset:
                plan.merge((*keys, key), plan.copy(), ("dataset", key))
            else:
                message = f"expected '{key}' in dataset or in the split '{name}', found none"
                fatal_diagnostics.append(
                    plan.make_diagnostic(
                        "missing-key", ("dataset", key), message, f"Add `{key}:` to dataset.", missing=key
                    )
                )
        if "seed" in split and "ranges" in split:
            seeds[*keys, "seed"] = split["seed"]
            if base := _expand_ranges(plan, (*keys, "ranges"), workspace):
                base_names[*keys, "ranges"] = base
            yield from _apply_heldout_range(plan, (*keys, "ranges"), is_default_heldout)
    yield from lint.check_reservations(plan, workspace, seeds, base_names)
    if fatal_diagnostics:
        raise Refusal(*fatal_diagnostics)
    for key in ("seed", "ranges"):
        dataset.pop(key, None)


def _expand_ranges(plan: Document, keys: KeyPath, workspace: Workspace) -> str | None:
    """Merge the ranges at `keys` over their `extends` chain. Return the name that they extend directly, or None."""
    if isinstance(plan[keys], str):
        plan[keys[:-1]][keys[-1]], plan.spans[*keys, "extends"] = {"extends": plan[keys]}, plan.get_span(keys)
    files = workspace.list_registry_files("ranges")
    chain: list[str] = []
    while (name := plan[keys].pop("extends", None)) is not None:
        diagnostics = list(lint.check_reference(plan, (*keys, "extends"), name, "set of ranges", files))
        if name in chain:
            message = f"expected no cycle in `extends`, found {' -> '.join((*chain, name))}"
            diagnostics.append(
                plan.make_diagnostic("circular-reference", (*keys, "extends"), message, "Remove one `extends`.")
            )
        if diagnostics:
            raise Refusal(*diagnostics)
        base = read_yaml(files[name])
        validate_document(base, SCHEMA)
        plan.merge_defaults(keys, base)
        chain.append(name)
    for key in ("schema_version", "description"):
        plan[keys].pop(key, None)
    return chain[0] if chain else None


def _apply_heldout_range(plan: Document, keys: KeyPath, is_default_heldout: bool) -> Iterator[Diagnostic]:
    """Remove `heldout_range_km` from the ranges. The default held-out split uses it as its initial range."""
    ranges, source = plan[keys], plan.copy()
    if is_default_heldout and "heldout_range_km" not in ranges:
        message = "expected heldout_range_km in the ranges, for the split 'heldout', found none"
        yield plan.make_diagnostic(
            "missing-key",
            keys[:-1],
            message,
            "Add it, or set `ranges` in the split.",
            missing="heldout_range_km",
        )
    elif is_default_heldout:
        initial_range_keys = ("target", "range_km") if "target" in ranges else ("initial_range_km",)
        plan.merge(keys + initial_range_keys, source, (*keys, "heldout_range_km"))
    ranges.pop("heldout_range_km", None)


def resolve_ranges(ranges: str | Json, source: Document, workspace: Workspace) -> Json:
    """Validate ranges specified outside a plan, and fill in defaults. Diagnostics point to the start of `source`."""
    document = Document({"ranges": ranges}, {(): source.get_span(())}, source.lines).copy()
    _expand_ranges(document, ("ranges",), workspace)
    relative_spans = {keys[1:]: span for keys, span in document.spans.items()}
    validated = validate_document(Document(document.data["ranges"], relative_spans, document.lines), SCHEMA).data
    return {key: value for key, value in validated.items() if key != "heldout_range_km"}
