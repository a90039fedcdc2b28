"""Decide whether a stage is cached, can be restored from a record or must run. Used by both `plan` and `apply`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from tma.engine.cache_keys import (
    CacheKeyBuilder,
    compute_cache_key,
    describe_changes,
    format_names,
    list_modified_files,
)
from tma.engine.canonical import shorten_digest
from tma.engine.context import ExecutionContext, RecordedTraining
from tma.engine.descriptions import JournalStage, Reads, StageDescription
from tma.engine.journal import list_journals
from tma.engine.reuse import has_extended_reads
from tma.engine.stage import Graph, Stage, select_upstream
from tma.engine.store import StoreEntry


@dataclass(frozen=True)
class StageRequest:
    """A stage whose input digests are known."""

    stage: Stage
    static_description: StageDescription  # The key fields that are known before the stage runs.
    reads: Reads | None = None  # The files that user code reads, which are known only after it has run.

    @property
    def description(self) -> StageDescription:
        return self.static_description if self.reads is None else self.static_description | {"reads": self.reads}

    @cached_property
    def key(self) -> str:
        return compute_cache_key(self.description)

    @property
    def static_key(self) -> str:
        """The digest of `static_description`, which names the stage's lock, log and checkpoint."""
        return shorten_digest(self.key if self.reads is None else compute_cache_key(self.static_description), 32)

    @property
    def checkpoint_family(self) -> str | None:
        """The name shared by the checkpoints of one training under different budgets."""
        shared_settings = self.stage.resumable_with
        return (
            None
            if shared_settings is None
            else shorten_digest(compute_cache_key(self.static_description | {"settings": shared_settings}), 32)
        )

    @property
    def checkpoint_name(self) -> str:
        return f"{self.checkpoint_family}/{self.static_key}.npz"


class CacheDecision(NamedTuple):
    """The available source of a stage's output. If no field is set, the stage must run."""

    entry: StoreEntry | None = None  # Set on a cache hit.
    source: RecordedTraining | None = None  # A recorded training that needs no restore check.
    candidates: Sequence[RecordedTraining] = ()  # Recorded under another key, so each needs a restore check.
    obstacle: str = ""  # Why the newest recorded training with the same claim cannot be restored.


class Forecast(NamedTuple):
    """What `apply` would do with one stage.

    Attributes:
        name: The stage's name, such as "data/validation".
        action: "run", "cached" or "restore".
        reason: Why, such as the setting or the file that changed.
    """

    name: str
    action: str
    reason: str


class CacheResolver:
    def __init__(self, context: ExecutionContext, *, fresh: bool) -> None:
        self.context, self.fresh = context, fresh
        self.key_builder = CacheKeyBuilder(context)

    def create_request(self, stage: Stage, digests: Mapping[str, str]) -> StageRequest:
        static_description = self.key_builder.describe_stage(stage, digests)
        return StageRequest(
            stage,
            static_description,
            self.key_builder.load_previous_reads(stage, static_description) if stage.user_functions else None,
        )

    def should_force_rerun(self, request: StageRequest) -> bool:
        """Return whether --fresh reruns the stage.

        It reruns trainings and user code, except those that an interrupted --fresh run has already restarted.
        """
        stage = request.stage
        return (
            self.fresh
            and bool(stage.is_training or stage.user_functions)
            and request.static_key not in self._restarted_keys
        )

    def resolve_request(self, request: StageRequest) -> CacheDecision:
        entry = self.context.store.find_entry(request.key)
        if self.should_force_rerun(request) or (self.fresh and entry and entry.origin != "ran"):
            return CacheDecision()
        # Verify the outputs that go into the record now. Larger outputs are verified when a stage reads them.
        if entry and (entry.is_intact() if request.stage.labels else entry.has_intact_files(request.stage.recorded)):
            return CacheDecision(entry)
        if self.fresh or not (request.stage.is_training and self.context.archive):
            return CacheDecision()
        trainings = self.context.archive.find_trainings(request.stage, request.static_description["inputs"])
        # A stage with user code has no complete key until it has run locally, because its reads are unknown.
        is_key_known = request.reads is not None or not request.stage.user_functions
        exact_match = next(
            (training for training in trainings if is_key_known and training.stage["key"] == request.key), None
        )
        return CacheDecision(source=exact_match) if exact_match else self._select_trainings(request, trainings)

    def _select_trainings(self, request: StageRequest, trainings: list[RecordedTraining]) -> CacheDecision:
        """Return a decision with those of `trainings` whose recorded inputs are unchanged."""
        candidates, obstacle = [], ""
        for training in trainings:
            obstacles = self.key_builder.list_restore_obstacles(training, request.static_description)
            # The local trace has just caused a cache miss, possibly through an input that the record omits.
            if not (training.has_restore_check or has_extended_reads(training.stage)) and has_extended_reads(
                request.description
            ):
                obstacles.append("that record does not list all of its inputs")
            if obstacles:
                obstacle = obstacle or f"not restored from {training.record}: {format_names(obstacles)}"
            elif training.has_restore_check:
                candidates.append(training)
            else:
                return CacheDecision(source=training)
        return CacheDecision(candidates=candidates, obstacle="" if candidates else obstacle)

    def predict_actions(self, graph: Graph, pins: Mapping[str, str]) -> list[Forecast]:
        """Predict each stage's action. The output digest of a stage yet to run is known only if pinned or recorded."""
        digests: dict[str, str] = {}
        archive = self.context.archive
        recorded = {stage["key"]: stage["digest"] for _, stage in archive.iter_stages()} if archive else {}
        forecasts: dict[str, Forecast] = {}
        for name, stage in graph.items():
            request = self.create_request(stage, digests)
            upstream_forecasts = (
                forecasts[other] for other in select_upstream(graph, stage.inputs.values()) if graph[other].is_training
            )
            decision = (
                CacheDecision()
                if any(forecast.action == "run" for forecast in upstream_forecasts)
                else self.resolve_request(request)
            )
            expected = pins.get(stage.pin_name) if stage.pinned else recorded.get(request.key)
            if decision.entry:
                digests[name], forecasts[name] = decision.entry.digest, Forecast(name, "cached", "")
            elif training := decision.source or next(iter(decision.candidates), None):
                edited = (
                    format_names(list_modified_files(training.stage, request.description))
                    or "its libraries or files may have"
                )
                condition = "" if decision.source else f", if it passes its witness ({edited} changed)"
                digests[name] = training.stage["digest"]
                forecasts[name] = Forecast(name, "restore", f"recorded in {training.record}{condition}")
            else:
                pending_inputs = [source for source in stage.inputs.values() if not digests[source]]
                digests[name] = expected or ""
                reason = decision.obstacle or self._describe_cache_miss(request, pending_inputs)
                forecasts[name] = Forecast(name, "run", reason)
        return list(forecasts.values())

    def describe_checkpoint_mismatch(self, request: StageRequest) -> str | None:
        """Return why an unfinished training with the same recipe cannot resume from its checkpoint, or None."""
        store, previous = self.context.store, self._journal_stages.get(request.stage.name)
        if (
            not (previous and previous["family"])
            or self._has_checkpoint(request.checkpoint_family)
            or store.find_entry(previous["key"])
        ):
            return None
        if (
            not self._has_checkpoint(previous["family"])
            or previous["settings"]["recipe"] != request.stage.settings["recipe"]
        ):
            return None
        reasons = (
            "; ".join(describe_changes(previous, request.description, request.stage.inputs)) or "tma's code changed"
        )
        return f"its checkpoint was made under other conditions, and going on would mix the two: {reasons}"

    def _describe_cache_miss(self, request: StageRequest, pending_inputs: list[str]) -> str:
        if self.fresh and (request.stage.is_training or request.stage.user_functions):
            return "--fresh was given"
        if (previous := self._previous_descriptions.get(request.stage.name)) is None:
            return "it has not run before"
        reasons = list(describe_changes(previous, request.description, request.stage.inputs))
        if pending_inputs and not reasons:
            return f"if the output of {', '.join(dict.fromkeys(pending_inputs))} changes, or it is not in the store"
        if self._has_checkpoint(request.checkpoint_family):
            reasons.append("there is a checkpoint, which it goes on from if the budget allows")
        return "; ".join(reasons) or "it is not in the store"

    def _has_checkpoint(self, family: str | None) -> bool:
        return any(self.context.store.checkpoints.glob(f"{family}/*.npz"))

    @cached_property
    def _previous_descriptions(self) -> dict[str, StageDescription]:
        """The description of each stage in the plan's most recent previous run."""
        recorded = self.context.archive.iter_stages(self.context.plan_id) if self.context.archive else ()
        return {**dict(recorded), **self._journal_stages}

    @cached_property
    def _journal_stages(self) -> dict[str, JournalStage]:
        """The most recent line for each stage in the plan's inactive journals."""
        journals = list_journals(self.context.store, self.context.plan_id)
        lines = (line for journal in journals if not journal.is_active() for line in journal.read_lines())
        return {line["name"]: cast(JournalStage, line) for line in lines if "name" in line}

    @cached_property
    def _restarted_keys(self) -> set[str]:
        keys: set[str] = set()
        for journal in list_journals(self.context.store, self.context.plan_id):
            for line in journal.read_lines():
                keys = set() if line.get("finished") else keys | {line.get("started_afresh", "")}
        return keys
