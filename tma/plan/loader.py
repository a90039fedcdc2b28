"""Load a plan file into a `Plan`, or raise a `Refusal` with all diagnostics."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tma.errors import Diagnostic, Refusal, suggest_choice
from tma.plan import lint
from tma.plan.document import Document
from tma.plan.extends import read_extended_plan
from tma.plan.labels import migrate_pin_names
from tma.plan.plan import Cell, Plan, Study
from tma.plan.schema import fill_defaults
from tma.plan.schema_errors import check_schema
from tma.plan.sweep import expand_sweep
from tma.plan.workspace import Workspace


class _DiagnosticCollector:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self._pruned: set[str] = set()

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Collect `diagnostics`, except those caused by the absence of a pruned, already reported setting."""
        self.diagnostics += [diagnostic for diagnostic in diagnostics if diagnostic.missing_name not in self._pruned]

    def check_and_prune(self, document: Document, schema: str) -> None:
        """Delete settings that violate `schema`, so that lint can continue. Raise `Refusal` if any error remains."""
        violations = list(check_schema(document, schema))
        self.add(diagnostic for _, diagnostic in violations)
        for keys, _ in violations:
            while keys and isinstance(keys[-1], int):
                keys = keys[:-1]
            with suppress(KeyError, IndexError):
                del document[keys[:-1]][keys[-1]]
                self._pruned.add(str(keys[-1]))
        if violations and any(check_schema(document, schema)):
            raise Refusal


def load_plan_file(
    path: Path, get_study: Callable[[str], Study], studies: Collection[str], *, to_run: bool = True
) -> Plan:
    """Load the plan at `path`. With `to_run=False`, skip the checks of pins, test splits and disk space."""
    collector = _DiagnosticCollector()
    plan = None
    try:
        document = read_extended_plan(path.resolve())
        name = document.data.setdefault("study", fill_defaults({}, "plan.schema.json")["study"])
        if not isinstance(name, str) or name not in studies:
            message = f"expected a known study, found '{name}'"
            raise Refusal(
                document.make_diagnostic("unknown-value", ("study",), message, suggest_choice(str(name), studies))
            )
        plan = _resolve_plan(document, get_study(name), Workspace.find_enclosing(path.resolve().parent), collector)
        if to_run:
            collector.add(lint.check_run_preconditions(document, plan, is_valid=not collector.diagnostics))
    except Refusal as refusal:
        collector.add(refusal.problems)
    if collector.diagnostics or plan is None:
        raise Refusal(
            *sorted(
                collector.diagnostics,
                key=lambda p: (str(p.source_location.file), p.source_location.line) if p.source_location else ("", 0),
            )
        )
    return replace(plan, file=path.resolve())


def _resolve_plan(document: Document, study: Study, workspace: Workspace, collector: _DiagnosticCollector) -> Plan:
    collector.check_and_prune(document, study.schema)
    collector.add(lint.check_unique_id(document, workspace))
    cells = []
    for labels, cell in expand_sweep(document):
        if labels:
            collector.check_and_prune(cell, study.schema)
        collector.add(study.expand(cell, workspace))
        collector.check_and_prune(cell, study.schema)
        cell.data = fill_defaults(cell.data, study.schema)
        collector.add(study.resolve(cell, workspace))
        del cell.data["dataset"]["digests"]
        cells.append(Cell(labels, cell.data))
    pins = migrate_pin_names(document.data["dataset"].get("digests", {}), document.data.get("sweep", {}))
    return Plan(document.data["id"], study, tuple(cells), pins, workspace)
