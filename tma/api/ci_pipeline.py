"""Run a plan in CI, with git branches as the only persistent storage between jobs."""

import math
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tma.api.execution import Result, apply
from tma.api.paths import AnyPath
from tma.api.plans import load_plan
from tma.engine.branch_names import (
    SPENDS_BRANCH,
    check_branch_conflicts,
    get_checkpoint_branch,
    get_checkpoint_prefix,
    get_results_branch,
    parse_checkpoint_source_ref,
)
from tma.engine.canonical import write_atomically
from tma.engine.environment import RESULT_PATHS
from tma.engine.journal import list_journals
from tma.engine.listener import Listener
from tma.engine.rate_limited_push import LAST_PUSH_BRANCH, PUSH_INTERVAL_S, Pusher, mirror_checkpoints
from tma.engine.remote import Remote
from tma.errors import Failure, Refusal, build_refusal, format_path, suggest_choice
from tma.plan.plan import Plan
from tma.plan.workspace import Workspace
from tma.plan.yaml_reader import read_yaml

MAX_MATRIX_JOBS = 256  # GitHub's limit.


def select(branch: str, plan: str = "", folder: AnyPath = ".") -> Path:
    """Find the plan that a CI workflow runs for a branch.

    Args:
        branch: `train/<id>`, with or without the prefix `refs/heads/`.
        plan: An id, or a path relative to the workspace, which takes precedence over `branch`.
        folder: Any directory inside the workspace.

    Returns:
        The path of the plan's file.

    Example:
        >>> tma.select("train/starter").name
        'starter.yaml'
    """
    workspace = Workspace.find_enclosing(Path(folder))
    by_id: dict[str, list[Path]] = {}
    for file in workspace.list_plan_files():
        if plan and file == (workspace.root / plan).resolve():
            return file
        with suppress(Refusal):
            if isinstance(id_ := read_yaml(file).data.get("id"), str):
                by_id.setdefault(id_, []).append(file)
    branch = branch.removeprefix("refs/heads/")
    if not plan and not branch.startswith("train/"):
        raise build_refusal(
            "unknown-branch", f"expected a branch named train/<id>, found {branch!r}", "Rename it, or name the plan."
        )
    plan_id = plan or branch.removeprefix("train/")
    if plan_id not in by_id:
        raise build_refusal(
            "unknown-reference", f"expected a plan with the id {plan_id!r}, found none", suggest_choice(plan_id, by_id)
        )
    if len(files := by_id[plan_id]) > 1:
        raise build_refusal(
            "duplicate-id",
            f"{' and '.join(map(format_path, files))} share the id {plan_id!r}",
            "Give each plan a unique id.",
        )
    return files[0]


def build_job_matrix(plan: Plan) -> list[str]:
    """Return the models to train, one per job. Raise `Refusal` before any starts if CI could not finish the plan."""
    get_results_branch(plan.id)
    models = [name.partition("/")[2] for name in plan.graph if name.startswith("train/")]
    if len(models) > MAX_MATRIX_JOBS:
        message = f"expected at most {MAX_MATRIX_JOBS} trainings (GitHub's matrix job limit), found {len(models)}"
        raise build_refusal("too-large", message, "Split the plan or its sweep in two, or run it on a cluster.")
    return models


@dataclass(frozen=True)
class Pipeline:
    """The jobs of one plan on one branch. Each may run in a fresh clone."""

    file: Path
    branch: str
    remote_name: str
    listener: Listener
    stop: threading.Event | None = None
    push_gap_s: float = PUSH_INTERVAL_S

    @property
    def workspace(self) -> Workspace:
        return Workspace.find_enclosing(self.file.parent)

    @property
    def remote(self) -> Remote:
        return Remote(self.workspace.root, self.remote_name)

    @property
    def pusher(self) -> Pusher:
        return Pusher(self.remote, self.push_gap_s)

    def train_model(self, model: str, time_limit_s: float = math.inf) -> Result:
        """Resume training `model` from its pushed checkpoint. A finished model is only verified."""
        plan = self._restore_from_remote()
        branch = get_checkpoint_branch(self.branch, plan.id, model)
        read_checkpoint = partial(_read_latest_checkpoint, plan, model)
        with mirror_checkpoints(read_checkpoint, branch, self.pusher, self.listener.say):
            return apply(plan, only=model, time_limit_s=time_limit_s, listener=self.listener, stop=self.stop)

    def finish_plan(self) -> Result:
        """Run the scoring and gate stages, push the record to `results/<id>`, and delete obsolete checkpoints."""
        plan = self._restore_from_remote()
        with suppress(Failure):  # Without the history, the record is pushed alone.
            self.remote.fetch_history()
        result = apply(plan, listener=self.listener, stop=self.stop, on_spend=self._push_spend, page=False)
        if result.experiment:
            self._push_record(plan, result.experiment)
            if self._build_cleanup_refspecs(plan):
                self.pusher.push(partial(self._build_cleanup_refspecs, plan))
        return result

    def _restore_from_remote(self) -> Plan:
        """Fetch the spends and this plan's earlier results and checkpoints, then load and lint the plan."""
        remote, root, store = self.remote, self.workspace.root, self.workspace.store
        try:
            remote.run_git("check-ref-format", f"refs/heads/{self.branch}")
        except Failure:
            raise build_refusal("unknown-branch", f"expected a valid git branch name, found {self.branch!r}") from None
        plan_id = load_plan(self.file, to_run=False).id
        results, checkpoints = get_results_branch(plan_id), get_checkpoint_prefix(self.branch, plan_id)
        branches = remote.list_branches()
        for name in (results, checkpoints, SPENDS_BRANCH, LAST_PUSH_BRANCH):
            check_branch_conflicts(name, branches)
        _write_missing_files(
            root / "registry" / "spent", remote.read_files(remote.fetch_branch(SPENDS_BRANCH)), r"[^/]+\.json"
        )
        _write_missing_files(root, remote.read_files(remote.fetch_branch(results), *RESULT_PATHS), r"(?!(.*/)?\.\./).+")
        for commit in remote.fetch_branches([name for name in branches if name.startswith(checkpoints)]):
            _write_missing_files(store.checkpoints, remote.read_files(commit), r"[0-9a-f]+/[0-9a-f]+\.npz")
        return load_plan(self.file)

    def _push_spend(self, file: Path) -> None:
        """Push the spend without force, so that only one of two concurrent jobs can score a test split."""
        remote = self.remote

        def build_refspecs() -> list[str]:
            tip = remote.fetch_branch(SPENDS_BRANCH)
            if (remote_content := remote.read_files(tip).get(file.name)) is None:
                commit = remote.create_commit(
                    {file.name: file.read_bytes()}, f"Spend {file.stem}", [tip] if tip else []
                )
                return [f"{commit}:refs/heads/{SPENDS_BRANCH}"]
            if remote_content.split() != file.read_bytes().split():
                message = f"another job has spent the test split {file.stem}: see the branch {SPENDS_BRANCH}"
                raise build_refusal("test-spent", message, "Give the test split a fresh seed.")
            return []

        self.pusher.push(build_refspecs)

    def _push_record(self, plan: Plan, record: Path) -> None:
        """Push `record`. If the remote rejects HEAD as a parent, push without it, since the split is already spent."""
        remote, root, results = self.remote, self.workspace.root, get_results_branch(plan.id)
        prefix = remote.run_git("rev-parse", "--show-prefix").decode().rstrip("\n")
        # List the record and the usage log from disk, because git would omit those that match a .gitignore.
        patterns = ("experiments/.git?*", "registry/spent/*", "registry/used/*")
        local_paths = [*record.rglob("*"), *(path for pattern in patterns for path in root.glob(pattern))]
        local_files = {file.relative_to(root).as_posix(): file.read_bytes() for file in local_paths if file.is_file()}

        def build_refspecs(*bases: str) -> list[str]:
            tip = remote.fetch_branch(results)
            files = {
                prefix + path: content
                for path, content in (remote.read_files(tip, *RESULT_PATHS) | local_files).items()
            }
            commit = remote.create_commit(files, f"Record {plan.id}", [*bases, *filter(None, [tip])])
            return [f"{commit}:refs/heads/{results}"]

        try:
            self.pusher.push(partial(build_refspecs, "HEAD"))
        except Failure as failure:
            self.pusher.push(build_refspecs)
            self.listener.say(f"The record is on {results}, but without its source commit, because {failure}")

    def _build_cleanup_refspecs(self, plan: Plan) -> list[str]:
        """Return refspecs that delete the checkpoints of this run, and of runs whose branch or tag was deleted."""
        branches, prefix = self.remote.list_branches(), get_checkpoint_prefix(self.branch, plan.id)
        live_refs = {*branches, *self.remote.list_tags()}
        owners = {name: owner for name in branches if (owner := parse_checkpoint_source_ref(name))}
        return [
            f":refs/heads/{name}" for name, owner in owners.items() if name.startswith(prefix) or owner not in live_refs
        ]


def _read_latest_checkpoint(plan: Plan, model: str) -> dict[str, bytes]:
    """Return {name in the store: content} for the latest checkpoint of `model`, or {} if there is none."""
    store = plan.workspace.store
    lines = (line for journal in list_journals(store, plan.id) for line in journal.read_lines())
    names = [f"{line['family']}/{line['static']}.npz" for line in lines if line.get("name") == f"train/{model}"]
    return {name: file.read_bytes() for name in names[-1:] if (file := store.checkpoints / name).exists()}


def _write_missing_files(directory: Path, files: Mapping[str, bytes], pattern: str) -> None:
    for name, content in files.items():
        if re.fullmatch(pattern, name) and not (directory / name).exists():
            write_atomically(directory / name, content)
