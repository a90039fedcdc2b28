"""The JSON objects that describe a stage and its run. They are stored in journals and in records' manifests."""

from typing import Literal, NotRequired, TypedDict

from tma.engine.canonical import Json
from tma.engine.path_states import Listing, PathState

StageStatus = Literal["ran", "cached", "restored"]
Origin = Literal["ran", "restored", "witnessed"]  # "witnessed": restored from a record, but trained by different code.


class ExtendedReads(TypedDict, total=False):
    """The reads that no claim covers. A record from tma 0.2 has none of these keys, and a later one has all."""

    opened: dict[str, str]  # The digest of each workspace file that only a C library opened.
    paths: dict[str, PathState]  # The state of each path that was probed, or could not be opened.
    listings: dict[str, Listing]  # Outside the workspace, a listing has only a digest of the names.
    file_stats: dict[str, str]  # A digest of the sizes and timestamps of the files at each path in `Trace.timed`.
    variables: dict[str, str | None]  # The fingerprint of each environment variable, or None if it is unset.


class Reads(ExtendedReads):
    """The traced reads of a stage's user code. Files and directories are identified by their recorded names."""

    files: dict[str, str]  # The digest of each file.
    named: dict[str, str]  # The file that each string setting refers to.
    modules: dict[str, str]  # The import root of each top-level user module.
    aliases: dict[str, str]  # The file for each digest of an absolute path.
    context: str  # A digest of state that is specific to this installation. It is used only in the cache key.
    libraries: dict[str, str]  # The version of each top-level module that was imported, directly or indirectly.


class StageCode(TypedDict):
    code: dict[str, str]  # The digest of each static dependency.
    reads: NotRequired[Reads]  # Absent unless the stage ran user code under the tracer.


class StageDescription(StageCode):
    """The fields of a stage's cache key."""

    function: str
    settings: Json
    inputs: dict[str, str]  # The output digest of each input, by alias.
    libraries: dict[str, str]


class StageLabels(TypedDict, total=False):
    estimator: str
    split: str
    gate: str
    local_gates: list[str]


class JournalStage(StageDescription):
    name: str
    key: str
    static: str
    family: str | None


class RecordedStage(StageDescription):
    key: str
    digest: str
    status: StageStatus
    origin: Origin
    seconds: float
    threads: int
    revisions: dict[str, int]
    sources: dict[str, str]  # The stage name of each input, by alias.
    outputs: dict[str, str]  # The digest of each output file.
    recorded: dict[str, str]  # The path in the record of each recorded output file.
    labels: StageLabels
    cell: dict[str, str]
    parent_record: str | None


class SplitIdentity(TypedDict):
    study: str
    split: str
    seed: int
    name: str  # Combines `study`, `seed` and `split`, which determine the random streams.
    size: int
    problem: str  # A digest of the split's ranges.


class RecordingSource(TypedDict):
    files: list[str]
    contact: str | None


class ShipPool(TypedDict):
    """The ships of a track file whose hashes are in [`low`, `high`)."""

    file: str  # The file's digest.
    low: float
    high: float


class DataSplit(SplitIdentity):
    role: str
    recordings: list[RecordingSource]
    ship_pools: list[ShipPool]
    content_function: str | None  # "module:function". See `tma.evidence.data_uses.add_content_keys`.


class Environment(TypedDict):
    git_commit: str | None
    git_dirty: bool | None
    cpu_model: str
    platform: str
    python: str
    libraries: dict[str, str]
