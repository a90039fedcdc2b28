"""The types of manifests, spends and evidence, in the current format. They are plain dictionaries at run time."""

from typing import NotRequired, TypedDict

from tma.engine.canonical import Json
from tma.engine.descriptions import Environment, RecordedStage, ShipPool, SplitIdentity
from tma.evidence.result_formats import EarlierAttempt, Outcome, ShipReuse, StoredNumber

TrialOutputs = list[list[float]]  # For each estimator, summary values of its estimates on the trial data.


class RunEnvironment(Environment):
    jobs: int


class EvidenceComparison(TypedDict):
    reproduction_of: str | None  # The record that first scored the split, or None for a first scoring.
    diverges: list[str]  # The stages whose evidence differs from that record's.


class SpendStatus(EvidenceComparison):
    name: str
    fingerprint: str


class ManifestContent(TypedDict):
    schema_version: int  # The stored version, which migration does not change.
    id: str
    digest: str
    created: str
    environment: RunEnvironment
    spends: list[SpendStatus]
    files: dict[str, str]  # The digest of every other file in the record.
    stages: dict[str, RecordedStage]


class Manifest(ManifestContent):
    """A record's `manifest.json`."""

    seal: str  # A digest of the stored `ManifestContent`.


class Attempt(TypedDict):
    stage: str
    gate: str
    subject: str  # A digest of the evaluated estimators and their weights.
    trial: TrialOutputs | None  # None if it was not stored.
    trial_data: str | None  # A digest of the settings of the trial data, or None if it was not stored.
    earlier: list[EarlierAttempt]


class ContentKeys(TypedDict):
    """The keys that only reading the data files gives. They are empty if unknown."""

    ships: list[float]  # The hash of each ship.
    rows: list[str]  # The digests of a sample of each recording's rows.


class DataUse(SplitIdentity, ContentKeys):
    """An entry of the usage log."""

    role: str  # A split's role, or "shown".
    used_by: str  # The plan, record or command, for messages.
    created: str
    pins: list[str]  # The digest of the data in each cell of a sweep.
    recordings: dict[str, str]  # The file names of each recording, by its digest.
    ship_pools: list[ShipPool]


class Spend(DataUse):
    """An entry in `registry/spent`."""

    schema_version: int
    plan: str
    fingerprint: str  # The claim digest at `ClaimDepth.FULL`.
    outline: str | None  # The claim digest at `ClaimDepth.OUTLINE`, or None if it was not stored.
    attempts: list[Attempt]
    ship_reuse: ShipReuse | None


class Evidence(TypedDict):
    digests: dict[str, str]  # The digests of the scored weights and estimates, by stage.
    verdicts: dict[str, Outcome]


class RecordEvidence(Evidence):
    """An entry in `registry/spent/evidence`."""

    schema_version: int
    experiment: str
    created: str  # That of the record, or "" if it was not stored.
    fingerprint: str | None  # That of the spend, or None if it was not stored.


class Epoch(TypedDict):
    epoch: int
    step: int
    train_loss: StoredNumber
    val_loss: StoredNumber
    seconds: float


class ParentTraining(TypedDict):
    weights_sha256: str
    epoch: int
    val_loss: StoredNumber
    rescored_val_loss: StoredNumber
    history: list[Epoch]


class FrozenState(TypedDict):
    frozen_tensors: dict[str, str]
    frozen_moments: Json


class Receipt(FrozenState):
    """The evidence that a head-only training changed no other tensor."""

    parent_weights_sha256: str
    result_weights_sha256: str
    trained_tensors: list[str]
    data: str
    examples: int
    sampler: Json


class ModelManifest(TypedDict):
    """A model's `manifest.json`. The file also repeats the study-specific keys of `network.json`."""

    schema_version: int
    weights_sha256: str
    parameters: int
    recipe: Json
    inputs: dict[str, str]
    stop_reason: str
    steps: int
    best_epoch: int
    best_val_loss: StoredNumber
    seconds: float
    threads: int
    git_commit: str | None
    git_dirty: bool
    cpu_model: str | None
    libraries: dict[str, str] | None
    opening: list[list[StoredNumber]]  # [loss, update norm] for each initial step.
    jobs: list[Json]  # The first step and environment of each job that trained.
    history: list[Epoch]
    continued_from: NotRequired[ParentTraining]
    receipt: NotRequired[Receipt]
