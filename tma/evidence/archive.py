"""Look up recorded trainings in a workspace, so that their weights can be restored instead of retrained."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from tma.engine.context import RecordedTraining
from tma.engine.descriptions import RecordedStage
from tma.engine.stage import Graph, Stage
from tma.evidence.claims import ClaimDepth, Claims
from tma.evidence.records import FITTED_FILE, Record, get_weights_entry, load_records
from tma.evidence.verification import check_record


class RecordArchive:
    """`claims` belong to the current plan. `build_graph` returns a record's stages, or None for an unrelated study."""

    def __init__(self, workspace: Path, claims: Claims, build_graph: Callable[[Record], Graph | None]) -> None:
        self.workspace, self.claims, self._build_graph = workspace, claims, build_graph
        self.get_record_claims, self._get_declared_digests = (
            cache(self._load_record_claims),
            cache(self._compute_declared_digests),
        )

    @cached_property
    def records(self) -> list[Record]:
        return load_records(self.workspace)

    def iter_stages(self, plan_id: str | None = None) -> Iterator[tuple[str, RecordedStage]]:
        for record in self.records:
            if plan_id in (None, record.manifest["id"]):
                yield from record.manifest["stages"].items()

    def find_trainings(self, stage: Stage, inputs: Mapping[str, str]) -> list[RecordedTraining]:
        """Return the recorded trainings with the same claim as `stage`, newest first.

        Their parent weights must also match `inputs`: two parents with the same claim can have different weights.
        """
        pins = {self.claims.pins.get(self.claims.graph[source].pin_name) for source in stage.inputs.values()} - {None}
        trainings = []
        for record in reversed(self.records):
            stages = record.manifest["stages"]
            for name, recorded_stage in stages.items():
                if not get_weights_entry(recorded_stage["recorded"]) or not pins <= set(
                    recorded_stage["inputs"].values()
                ):
                    continue
                parents = (
                    alias for alias, source in recorded_stage["sources"].items() if source in record.weight_digests
                )
                has_same_parent_weights = all(
                    inputs.get(alias) in ("", recorded_stage["inputs"][alias]) for alias in parents
                )
                if has_same_parent_weights and self._has_same_claim(stage.name, record, name):
                    trainings.append(
                        RecordedTraining(
                            record.name,
                            (record.folder / get_weights_entry(recorded_stage["recorded"])).parent,
                            recorded_stage,
                            has_restore_check=FITTED_FILE not in recorded_stage["recorded"],
                        )
                    )
        return trainings

    def _has_same_claim(self, stage_name: str, record: Record, recorded_name: str) -> bool:
        recorded_digests = self._get_declared_digests(record)
        return recorded_name in recorded_digests and recorded_digests[recorded_name] == self._plan_digests[stage_name]

    @cached_property
    def _plan_digests(self) -> dict[str, str]:
        return self.claims.compute_digests(ClaimDepth.DECLARED)

    def _compute_declared_digests(self, record: Record) -> dict[str, str]:
        claims = self.get_record_claims(record)
        return claims.compute_digests(ClaimDepth.DECLARED) if claims else {}

    def _load_record_claims(self, record: Record) -> Claims | None:
        """Return the claims of `record`, or None if it fails verification or belongs to an unrelated study."""
        graph = None if check_record(record.folder) else self._build_graph(record)
        return Claims.from_record(record, graph) if graph else None
