"""Load, lint, pin and dry-run plans."""

from dataclasses import replace
from pathlib import Path

from tma.api.paths import AnyPath
from tma.api.studies import STUDIES, get_study
from tma.engine.cache_keys import CacheKeyBuilder
from tma.engine.cache_resolver import CacheResolver, Forecast
from tma.engine.context import ExecutionContext
from tma.engine.interpreter import open_interpreter
from tma.engine.listener import Listener
from tma.engine.stage import Graph, select_upstream
from tma.errors import Diagnostic, Refusal, SourceLocation, build_refusal, format_path
from tma.evidence.data_uses import list_data_uses
from tma.evidence.records import Record
from tma.evidence.spending import raise_diagnostics
from tma.evidence.split_rules import check_roles
from tma.evidence.usage_log import UsageLog
from tma.plan import lint
from tma.plan.extends import read_extended_plan
from tma.plan.loader import load_plan_file
from tma.plan.pins import write_pins
from tma.plan.plan import Plan
from tma.plan.workspace import find_plan_files
from tma.plan.yaml_reader import read_yaml


def load_plan(path: AnyPath, *, to_run: bool = True) -> Plan:
    """Read and lint a plan. No user code is imported.

    Args:
        path: The plan's YAML file.
        to_run: If false, the checks of pins, test splits and disk space are skipped.

    Returns:
        The plan, which `apply` and `dry_run` take.

    Raises:
        Refusal: With every diagnostic, if the plan is invalid.

    Example:
        >>> tma.load_plan(plan_path).id
        'starter'
    """
    return load_plan_file(Path(path), get_study, STUDIES, to_run=to_run)


def validate(*paths: AnyPath) -> dict[Path, tuple[Diagnostic, ...]]:
    """Check plans, without raising `Refusal` and without importing user code.

    Args:
        paths: Plan files, or directories to search recursively.

    Returns:
        The diagnostics of each file. A valid plan has none.

    Example:
        >>> path = plan_path.with_name("typo.yaml")
        >>> _ = path.write_text("{extends: starter.yaml, id: typo, estimators: {imm: {noise_inflation: 0}}}")
        >>> [diagnostic.code for diagnostic in tma.validate(path)[path]]
        ['out-of-range']
    """
    diagnostics_by_file: dict[Path, tuple[Diagnostic, ...]] = {}
    for path in map(Path, paths):
        files = find_plan_files(path) if path.is_dir() else [path]
        if not files:
            diagnostics_by_file[path] = (
                Diagnostic("no-plans", f"expected .yaml files in {format_path(path)}, found none", "Check the path."),
            )
        for file in files:
            try:
                load_plan(file)
                diagnostics_by_file[file] = ()
            except Refusal as refusal:
                diagnostics_by_file[file] = refusal.problems
    return diagnostics_by_file


def dry_run(plan: Plan | AnyPath, *, fresh: bool = False) -> list[Forecast]:
    """Predict what `apply` would do, as `tma plan` does. Nothing is written.

    Args:
        plan: A `Plan`, or the path of its file.
        fresh: As for `apply`.

    Returns:
        The action for each stage, with the reason.

    Example:
        >>> forecast = tma.dry_run(plan_path)[0]
        >>> forecast.name, forecast.action
        ('data/validation', 'cached')
    """
    plan = plan if isinstance(plan, Plan) else load_plan(plan)
    return CacheResolver(replace(plan.context, archive=plan.open_archive()), fresh=fresh).predict_actions(
        plan.graph, plan.pins
    )


def pin(
    path: AnyPath, *, update: bool = False, jobs: int | None = None, listener: Listener | None = None
) -> dict[str, str]:
    """Generate a plan's data, and write their digests into the plan file.

    Args:
        path: The plan's YAML file.
        update: Replace digests that differ. Otherwise they are refused as `digest-mismatch`.
        jobs: The number of cores to use. By default, all.
        listener: Receives progress events and messages.

    Returns:
        The digest of each split, by name.

    Example:
        >>> tma.pin(plan_path)
        {'validation': 'sha256:...'}
    """
    path = Path(path).resolve()
    plan = load_plan(path, to_run=False)
    data_stages = {name: stage for name, stage in plan.graph.items() if stage.pinned}
    if diagnostics := list(
        lint.check_disk_space(read_extended_plan(path), plan, sum(stage.disk_bytes for stage in data_stages.values()))
    ):
        raise Refusal(*diagnostics)
    report_user_code(plan.context, data_stages, listener)
    with open_interpreter(plan.context, jobs=jobs, listener=listener) as interpreter:
        interpreter.run(select_upstream(plan.graph, data_stages), {})
    digests = {stage.pin_name: interpreter.outcomes[name].entry.digest for name, stage in data_stages.items()}
    changed = {name: digest for name, digest in digests.items() if plan.pins.get(name) != digest}
    file_pins = (read_yaml(path).data.get("dataset") or {}).get("digests") or {}
    if (replaced := [name for name in changed if file_pins.get(name)]) and not update:
        message = f"the data of {', '.join(replaced)} do not match the digests in dataset.digests"
        raise build_refusal(
            "digest-mismatch", message, "If the change is intended, run `tma pin --update`.", SourceLocation(path)
        )
    if changed:
        write_pins(path, changed)
    return digests


def require_single_roles(plan: Plan) -> None:
    """Raise `Refusal` if `plan` has test data in another role. A smoke run and a preview skip the other checks."""
    archive = plan.open_archive()
    raise_diagnostics(check_roles(list_data_uses(archive.claims, ""), UsageLog(plan.workspace.root, archive)))


def report_user_code(
    context: ExecutionContext, graph: Graph, listener: Listener | None, record: Record | None = None
) -> None:
    """List the user source files before any is imported. With a `record`, list its snapshots of them."""
    key_builder = CacheKeyBuilder(context)
    names = sorted(
        {
            name
            for stage in graph.values()
            for name in key_builder.get_user_digests(stage)
            if name not in stage.user_files
        }
    )
    if listener and names:
        files = (record.folder / name if record else key_builder.user_paths[name] for name in names)
        listener.say(f"This plan runs the code in {', '.join(map(format_path, files))}.")
