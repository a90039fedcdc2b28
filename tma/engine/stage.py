"""A stage: one function with its settings and inputs. A study turns a plan into a graph of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tma.engine.canonical import Json, hash_json
from tma.engine.descriptions import DataSplit, StageLabels


@dataclass(frozen=True)
class Stage:
    name: str
    function: str  # "module:function", which is called with a Job.

    # These fields determine the output, and so the cache key.
    settings: Json = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)  # Maps the function's input aliases to stage names.
    selected_code: tuple[str, ...] = ()  # The modules and functions that the settings select from the tables of kinds.
    user_functions: tuple[str, ...] = ()
    user_settings: Json = field(default_factory=dict)  # The subset of `settings` that is passed to `user_functions`.
    user_files: tuple[str, ...] = ()  # Data files in the workspace.

    # These fields identify the computation independently of tma's source code. See `tma.evidence.claims`.
    revisions: Mapping[str, int] = field(default_factory=dict)  # The revision of each kind that it runs, by name.
    claim: Json = field(default_factory=dict)  # `settings` without defaults, performance hints, file and stage names.
    unclaimed_inputs: tuple[str, ...] = ()  # Aliases that the claim omits, because its other inputs imply them.

    # These fields control execution.
    after: tuple[str, ...] = ()  # Stages that must succeed first, though their outputs are not read.
    # Inputs that are excluded from the key, because they are precomputed from this stage's other inputs and code. Their
    # low-order bits may differ between CPUs, which must not prevent a training from being restored.
    caches: Mapping[str, str] = field(default_factory=dict)
    threads: int = 0  # If non-zero, the stage runs in a worker process with this many threads.
    may_use_gpu: bool = False  # Only for user code. Built-in networks would train to different weights on a GPU.
    max_parts: int = 1  # Parts run in parallel and write disjoint byte ranges of the same files.
    cost_s: float = 0.1  # A rough run time, used only for critical-path scheduling.
    warmup_function: str | None = None  # "module:function", called with `settings`. See `tma.engine.jit_warmup`.
    disk_bytes: int = 0
    resumable_with: Json | None = None  # For a training: the settings that a checkpoint must match.

    # These fields control what is written to the record.
    owner: str = ""  # The model or estimator name that `--only` matches.
    pinned: bool = False
    recorded: Mapping[str, str] = field(default_factory=dict)  # Output file to path template. See `recorded_paths`.
    labels: StageLabels = field(default_factory=lambda: StageLabels())  # Added to its metrics rows or its verdict.
    parent_record: str | None = None
    spend: DataSplit | None = None  # The test split that is spent by running this stage.
    trial: str | None = None  # For a stage on a test split: the stage that first runs the same code on other data.
    split: DataSplit | None = None  # Set for a data stage.
    cell: Mapping[str, str] = field(default_factory=dict)  # The labels of the sweep axes that affect it.

    @property
    def all_inputs(self) -> dict[str, str]:
        return {**self.inputs, **self.caches}

    @property
    def claimed_inputs(self) -> dict[str, str]:
        return {alias: source for alias, source in self.inputs.items() if alias not in self.unclaimed_inputs}

    @property
    def dependencies(self) -> tuple[str, ...]:
        return (*self.all_inputs.values(), *self.after)

    @property
    def is_training(self) -> bool:
        return self.resumable_with is not None

    @property
    def cell_name(self) -> str:
        return "+".join(self.cell.values())

    @property
    def pin_name(self) -> str:
        return self.name.partition("/")[2]

    @property
    def recorded_paths(self) -> dict[str, str]:
        suffix = f"@{self.cell_name}" if self.cell else ""
        return {file: path.replace("{cell}", suffix) for file, path in self.recorded.items()}


Graph = dict[str, Stage]


def sort_stages(stages: Iterable[Stage]) -> Graph:
    """Return `stages` as a graph in topological order."""
    by_name = {stage.name: stage for stage in stages}
    return select_upstream(by_name, by_name)


def select_upstream(graph: Graph, names: Iterable[str]) -> Graph:
    """Return the stages in `names` and their transitive dependencies, in topological order."""
    ordered: Graph = {}

    def visit_stage(name: str) -> None:
        if name not in ordered:
            for dependency in graph[name].dependencies:
                visit_stage(dependency)
            ordered[name] = graph[name]

    for name in names:
        visit_stage(name)
    return ordered


def compute_signatures(graph: Graph, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return a digest of each stage's own and upstream settings. Unlike a cache key, it needs no stage to have run."""
    signatures = dict(known or {})
    for name, stage in graph.items():
        if name not in signatures:
            signatures[name] = hash_json(
                [stage.settings, {alias: signatures[source] for alias, source in stage.inputs.items()}]
            )
    return signatures
