"""The validated `Plan`, and the `Study` interface."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tma.engine.cache_keys import CacheKeyBuilder
from tma.engine.canonical import Json
from tma.engine.cells import join_cells
from tma.engine.context import ExecutionContext
from tma.engine.job import import_object
from tma.engine.stage import Graph, Stage, sort_stages
from tma.errors import Diagnostic
from tma.evidence.archive import RecordArchive
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.records import SCHEMA_VERSION, Record
from tma.plan.document import Document
from tma.plan.schema import fill_defaults
from tma.plan.workspace import Workspace

SMOKE_SEED = 4294967295  # Reserved in registry/seeds.yaml.


class Study(NamedTuple):
    schema: str
    # These four must not import Numba or TensorFlow.
    expand: Callable[[Document, Workspace], Iterator[Diagnostic]]  # Inlines references, in place.
    resolve: Callable[[Document, Workspace], Iterator[Diagnostic]]  # Lints, and computes derived settings.
    build_stages: Callable[[Json], Iterator[Stage]]
    make_smoke_settings: Callable[[Json], Json]
    # These are "module:function" references, whose modules may import them.
    report: str  # Returns the study-specific sections of a report.
    preview: str  # Plots a sample of a plan's data.
    sampler: str  # Provides the samples for comparing two records.
    debug_hints: str | None = None  # Returns the commands that repeat the failures of a run in the foreground.
    related: Mapping[str, str] = {}  # Other studies whose data can overlap with this one's, as name: "module:STUDY".


class Cell(NamedTuple):
    labels: Mapping[str, str]
    settings: Json


@dataclass(frozen=True)
class Plan:
    """A plan with all references expanded and all defaults filled in. Its only external dependency is user code.

    Attributes:
        id: The plan's `id`.
        study: The functions of its study, which are internal.
        cells: The `labels` and the complete `settings` of each cell of its sweep. Without a sweep, there is one.
        pins: The digest of each split.
        workspace: The enclosing workspace, whose directory is `root`.
        file: The plan's file. It is None for the plan of a record.
    """

    id: str
    study: Study
    cells: tuple[Cell, ...]
    pins: Mapping[str, str]
    workspace: Workspace
    file: Path | None = None

    @cached_property
    def graph(self) -> Graph:
        return join_cells([(labels, sort_stages(self.study.build_stages(settings))) for labels, settings in self.cells])

    @property
    def context(self) -> ExecutionContext:
        """The execution context. It restores no trainings until its `archive` is set."""
        return ExecutionContext(self.id, self.workspace.root, self.workspace.root, self.workspace.store)

    def open_archive(self) -> RecordArchive:
        """Return the workspace's current records, with this plan's claims at the depth known before a run."""
        key_builder = CacheKeyBuilder(self.context)
        claims = Claims(
            self.graph, self.pins, lambda stage: {"code": key_builder.get_user_digests(stage)}, ClaimDepth.OUTLINE
        )
        return RecordArchive(self.workspace.root, claims, self._build_record_graph)

    def _build_record_graph(self, record: Record) -> Graph | None:
        if (name := record.plan["study"]) == self.cells[0].settings["study"]:
            return Plan.from_record(record, self.study).graph
        reference = self.study.related.get(name)
        return Plan.from_record(record, import_object(reference)).graph if reference else None

    def to_smoke_plan(self) -> "Plan":
        cells = tuple(Cell(labels, self.study.make_smoke_settings(settings)) for labels, settings in self.cells)
        return replace(self, cells=cells, pins={})

    def as_json(self) -> Json:
        cells = [cell._asdict() for cell in self.cells]
        study = self.cells[0].settings["study"]
        return {"schema_version": SCHEMA_VERSION, "id": self.id, "study": study, "pins": self.pins, "cells": cells}

    @staticmethod
    def from_record(record: Record, study: Study) -> "Plan":
        """Return the plan of `record`. Settings added since get their defaults, which keep the old behaviour."""
        cells = (Cell(cell["labels"], fill_defaults(cell["settings"], study.schema)) for cell in record.plan["cells"])
        return Plan(record.plan["id"], study, tuple(cells), record.plan["pins"], Workspace(record.workspace))
