"""Names of the git branches that store a CI run's checkpoints, spends and results."""

import re
from collections.abc import Collection

from tma.engine.canonical import hash_json, shorten_digest
from tma.errors import build_refusal

SPENDS_BRANCH = "spends"
MAX_NAME_BYTES = 240  # Git stores a branch in a file of the same name, and GitHub limits the ref to 255 bytes.


def get_results_branch(plan_id: str) -> str:
    """Return the branch for a plan's record. Raise `Refusal` if `plan_id` is invalid in a branch name."""
    if ".." in plan_id or plan_id.endswith((".", ".lock")):
        message = f"plan id {plan_id!r} gives the invalid branch name results/{plan_id}, so CI cannot push its record"
        raise build_refusal("bad-branch", message, "Choose an id that has no '..', and does not end in '.' or '.lock'.")
    return f"results/{plan_id}"


def get_checkpoint_prefix(branch: str, plan_id: str) -> str:
    """Return a prefix that is unique to the plan. A plan id cannot contain `=`, so no prefix starts with another."""
    return f"checkpoints/{branch}/{plan_id}="


def get_checkpoint_branch(branch: str, plan_id: str, model: str) -> str:
    prefix = get_checkpoint_prefix(branch, plan_id)
    name = prefix + model.replace(".", "%2E")  # Git forbids dots in some positions.
    return name if len(name.encode()) <= MAX_NAME_BYTES else prefix + shorten_digest(hash_json(model), 16)


def parse_checkpoint_source_ref(name: str) -> str | None:
    """Return the branch or tag that a checkpoint's run started from, or None if `name` is not a checkpoint branch."""
    match = re.fullmatch(r"checkpoints/(.+)/[^/]+", name)
    return match[1] if match else None


def check_branch_conflicts(name: str, branches: Collection[str]) -> None:
    """Raise `Refusal` if `name` conflicts with one of `branches`: git cannot have both `a` and `a/b`."""
    for other in branches:
        if name.startswith(f"{other}/") or other.startswith(f"{name}/"):
            message = f"this run pushes to the branch {name}, which git cannot create while the branch {other} exists"
            raise build_refusal("bad-branch", message, f"Rename the branch {other}.")
