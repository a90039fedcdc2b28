"""Plan inheritance through `extends`."""

from pathlib import Path

from tma.errors import Refusal, format_path
from tma.package_data import PLANS
from tma.plan.document import Document
from tma.plan.yaml_reader import read_yaml

MAX_CHAIN_LENGTH = 32


def list_shipped_plans() -> list[str]:
    """Return the paths of the plans that come with tma, such as `literature/leong-2.yaml`."""
    return sorted(file.relative_to(PLANS).as_posix() for file in PLANS.rglob("*.yaml"))


def read_extended_plan(path: Path, descendants: tuple[Path, ...] = ()) -> Document:
    """Merge a plan over its bases. Mappings merge, lists replace and `null` deletes. `id` is not inherited."""
    document, chain = read_yaml(path), (*descendants, path)
    merged = Document({}, {})
    if isinstance(base_reference := document.data.get("extends"), str):
        base = document.resolve_path(("extends",), base_reference.replace("\0", ""))
        if not base.is_file() and base_reference in list_shipped_plans():
            base = (PLANS / base_reference).resolve()
        if base in chain or len(chain) >= MAX_CHAIN_LENGTH:
            message = (
                f"expected an acyclic `extends` chain of at most {MAX_CHAIN_LENGTH} plans, "
                f"found {' -> '.join(map(format_path, (*chain, base)))}"
            )
            raise Refusal(
                document.make_diagnostic("circular-reference", ("extends",), message, "Remove one `extends`.")
            )
        if not base.is_file():
            message = f"expected a plan at {format_path(base)}, found none"
            fix = "The path is relative to this file, or is that of a shipped plan. `tma copy` lists those."
            raise Refusal(document.make_diagnostic("unknown-reference", ("extends",), message, fix))
        merged = read_extended_plan(base, chain)
        merged.data.pop("id", None)
        merged.spans.pop(("id",), None)
        del document.data["extends"]
    merged.merge((), document)
    return merged
