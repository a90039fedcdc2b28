"""Read records: the write-once directories under `experiments/`."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from tma.engine.canonical import Json, read_json
from tma.engine.job import import_object
from tma.evidence.formats import Manifest, ModelManifest, SpendStatus
from tma.evidence.migration import migrate_manifest, migrate_model_manifest, migrate_verdicts
from tma.evidence.result_formats import MetricRow, StoredNumber, Verdict
from tma.evidence.seals import has_valid_seal

SCHEMA_VERSION = 1  # Of plans and verdicts.
RECORD_VERSION = 2  # Of manifests and spends.
WEIGHTS_FILE, FITTED_FILE = "weights.npz", "fitted.zip"  # Outputs of a training and of a user's `fit`.
VIEW_FILES = ("report.html",)
METRIC_COLUMNS = (
    *("estimator", "split", "slice", "point", "metric", "statistic", "value", "n", "lower", "upper", "cell"),
    *("band_lower", "band_upper", "seed_count", "seed_sd"),
)


@dataclass(frozen=True)
class Record:
    """The directory that a finished `apply` writes. Its files are read on first use. A notebook displays it as tables.

    Attributes:
        folder: The directory, `experiments/<id>/<number>-<digest>`.
    """

    folder: Path

    @property
    def name(self) -> str:
        """The directory's path relative to the workspace."""
        return "/".join(self.folder.parts[-3:])

    @property
    def workspace(self) -> Path:
        """The workspace's directory."""
        return self.folder.parents[2]

    @cached_property
    def stored_manifest(self) -> Json:
        """The content of `manifest.json` before migration, which `seal` covers."""
        return self.read("manifest.json")

    @cached_property
    def manifest(self) -> Manifest:
        """The content of `manifest.json` in the current format: the stages, the file digests and the environment."""
        return migrate_manifest(self.stored_manifest)

    @cached_property
    def plan(self) -> Json:
        """The content of `plan.json`: the plan with its ranges, gates and defaults expanded."""
        return self.read("plan.json")

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The gate verdicts. On an already spent split, `verdict` is the first and `reproduced_verdict` this run's."""
        return migrate_verdicts(
            self._read_verdicts(), self.manifest, lambda name: Record(self.workspace / name)._read_verdicts()
        )

    @property
    def spends(self) -> dict[str, SpendStatus]:
        return {spend["name"]: spend for spend in self.manifest["spends"]}

    @property
    def weight_digests(self) -> dict[str, str]:
        """The digest of the weights file of each stage that produced one."""
        stages = self.manifest["stages"].items()
        return {name: digest for name, stage in stages if (digest := get_weights_entry(stage["outputs"]))}

    @property
    def trained_under_other_code(self) -> list[str]:
        """The models that this run restored from an earlier record after a restore check."""
        stages = self.manifest["stages"].values()
        return [
            get_weights_entry(stage["recorded"]).split("/")[1] for stage in stages if stage["origin"] == "witnessed"
        ]

    @cached_property
    def models(self) -> dict[str, ModelManifest]:
        """The manifest of each network's training, by name."""
        files = (file.split("/") for file in self.manifest["files"])
        return {
            file[1]: read_model_manifest(self.folder.joinpath(*file[:2]))
            for file in files
            if file[::2] == ["models", "manifest.json"]
        }

    @cached_property
    def tuning(self) -> dict[str, Json]:
        """The trials and the choice of each tuned estimator."""
        return {Path(file).stem: self.read(file) for file in self.manifest["files"] if file.startswith("tuning/")}

    @cached_property
    def metrics(self) -> list[MetricRow]:
        """A dict for each row of `metrics.csv`, by column. A missing number is NaN."""
        with (self.folder / "metrics.csv").open(encoding="utf-8", newline="") as file:
            return [
                cast(MetricRow, row | {column: parse_number(row.get(column)) for column in _NUMERIC_COLUMNS})
                for row in csv.DictReader(file)
            ]

    def _repr_html_(self) -> str:
        """Return the tables of results and verdicts, which a notebook displays."""
        return import_object("tma.report.summary:render_results_html")(self.metrics, self.verdicts, self.tuning)

    def read(self, file: str) -> Any:
        """Return the parsed content of `file`, which is the path of a JSON file relative to `folder`."""
        return read_json(self.folder / file)

    def _read_verdicts(self) -> list[Verdict]:
        return [self.read(file) for file in self.manifest["files"] if file.startswith("verdicts/")]


_NUMERIC_COLUMNS = ("value", "n", "lower", "upper", "band_lower", "band_upper", "seed_count", "seed_sd")


def parse_number(stored: StoredNumber) -> float:
    """Parse a stored number, where "inf" is infinity and an empty value is NaN."""
    return float("nan" if stored in (None, "") else stored)


def format_current_time() -> str:
    """Return the time in the format of `created`, whose string order is chronological."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def get_weights_entry(outputs: Mapping[str, str]) -> str:
    """Return the value of `outputs` for `WEIGHTS_FILE` or `FITTED_FILE`, or "" if it has neither."""
    return outputs.get(WEIGHTS_FILE) or outputs.get(FITTED_FILE, "")


def read_model_manifest(model_directory: Path) -> ModelManifest:
    return migrate_model_manifest(read_json(model_directory / "manifest.json"))


def list_record_directories(workspace: Path) -> list[Path]:
    return sorted(directory for directory in workspace.glob("experiments/*/[0-9]*-*/") if not has_only_views(directory))


def has_only_views(directory: Path) -> bool:
    """Detect the git-ignored views that remain when git removes a record, for example on a branch switch."""
    return all(file.name in VIEW_FILES for file in directory.iterdir())


def load_records(workspace: Path) -> list[Record]:
    """Return the records whose manifest has a valid seal, oldest first."""
    records = []
    for record in map(Record, list_record_directories(workspace)):
        with suppress(OSError, ValueError, TypeError):
            if has_valid_seal(record.stored_manifest):
                records.append(record)
    return sorted(records, key=lambda record: record.manifest["created"])
