"""A stage's claim: a digest of what it computes that is stable across tma versions.

It covers the stage's kinds and their revisions, its settings, the pins of its data, and the content of user code and
files. It excludes module paths, file names and performance hints. The current code recomputes a record's claims from
the recorded plan, so they are always comparable with those of a current plan.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any

from tma.engine.cache_keys import filter_user_files
from tma.engine.canonical import hash_json, map_strings
from tma.engine.descriptions import DataSplit, StageCode
from tma.engine.reuse import drop_system_files
from tma.engine.snapshot import hash_content
from tma.engine.stage import Graph, Stage
from tma.evidence.records import Record

FIRST_REVISION = 1


class ClaimDepth(Enum):
    """How much of the user's code and settings a claim covers."""

    OUTLINE = auto()  # Imported source, and settings without their string values, which may be file names.
    DECLARED = auto()  # Also the string values. This is the maximum for user code without traced reads.
    FULL = auto()  # Also every file read at run time. A string that names a file is replaced by the file's digest.


@dataclass(frozen=True)
class Claims:
    graph: Graph
    pins: Mapping[str, str]
    describe_stage: Callable[[Stage], StageCode]
    depth: ClaimDepth  # The maximum depth available.

    @staticmethod
    def from_record(record: Record, graph: Graph) -> "Claims":
        """Return the claims of `record`. `graph` must be built from the recorded plan."""
        stages = record.manifest["stages"]

        def apply_recorded_revisions(stage: Stage) -> Stage:
            revisions = stages[stage.name]["revisions"] if stage.name in stages else {}
            return replace(stage, revisions={kind: revisions.get(kind, FIRST_REVISION) for kind in stage.revisions})

        recorded_graph = {name: apply_recorded_revisions(stage) for name, stage in graph.items()}
        is_traced = all("reads" in stages[name] for name in graph.keys() & stages if graph[name].user_functions)
        depth = ClaimDepth.FULL if is_traced else ClaimDepth.DECLARED
        return Claims(recorded_graph, record.plan["pins"], partial(_describe_recorded_code, record), depth)

    def get_common_depth(self, other: "Claims") -> ClaimDepth:
        return min(self.depth, other.depth, key=lambda depth: depth.value)

    def compute_digests(self, depth: ClaimDepth, overrides: Mapping[str, str] = {}) -> dict[str, str]:
        """Return each stage's claim digest, which covers those of its inputs. `overrides` replaces digests by stage."""
        digests = {name: self.pins.get(stage.pin_name, "") for name, stage in self.graph.items() if stage.pinned}
        digests |= overrides
        for name, stage in self.graph.items():
            if name not in digests:
                inputs = {alias: digests[source] for alias, source in stage.claimed_inputs.items()}
                digests[name] = hash_json(
                    [stage.revisions, stage.claim, self._describe_user_code(stage, depth), inputs]
                )
        return digests

    def compute_spend_digest(self, name: str, depth: ClaimDepth) -> str:
        """Return the combined claim digest of all score and gate stages on the test split `name`."""
        digests = self.compute_digests(depth)
        return hash_json({stage.name: digests[stage.name] for stage in self.get_spending_stages(name) if stage.labels})

    def get_spending_stages(self, name: str) -> list[Stage]:
        return [stage for stage in self.graph.values() if stage.spend and stage.spend["name"] == name]

    @property
    def spends(self) -> dict[str, DataSplit]:
        return {stage.spend["name"]: stage.spend for stage in self.graph.values() if stage.spend}

    def _describe_user_code(self, stage: Stage, depth: ClaimDepth) -> Any:
        if not stage.user_functions:
            return None
        code = filter_user_files(self.describe_stage(stage)["code"])
        files = {name: digest for name, digest in code.items() if name not in stage.user_files}
        # A split is spent before it is scored, so the files that an estimator reads come from its trial stage.
        reads = (
            self.describe_stage(self.graph[stage.trial or stage.name]).get("reads")
            if depth is ClaimDepth.FULL
            else None
        )
        contents: dict[str, str] = {}
        if reads:
            files |= reads["files"]
            contents = {text: files[name] for text, name in reads["named"].items() if name in files}
        settings = map_strings(
            stage.user_settings, lambda text: depth is not ClaimDepth.OUTLINE and contents.get(text, text)
        )
        functions = [reference.rpartition(":")[2] for reference in stage.user_functions]
        return [functions, sorted(files.values()), settings]


def _describe_recorded_code(record: Record, stage: Stage) -> StageCode:
    """Return the recorded `code` and `reads` of `stage`.

    Source digests are recomputed from the record's snapshots, because AST dumps differ between Python versions.
    """
    if not (recorded_stage := record.manifest["stages"].get(stage.name)):
        return {"code": {}}

    def recompute_digests(files: dict[str, str]) -> dict[str, str]:
        copied_sources = (name for name in files if name.endswith(".py") and name in record.manifest["files"])
        return files | {name: hash_content(name, (record.folder / name).read_bytes()) for name in copied_sources}

    stage_code: StageCode = {"code": recompute_digests(recorded_stage["code"])}
    if reads := recorded_stage.get("reads"):
        files = drop_system_files(reads, record.workspace)["files"]
        stage_code["reads"] = reads | {"files": recompute_digests(files)}
    return stage_code
