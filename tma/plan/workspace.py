"""The workspace, whose registry of ranges, gates and seeds extends the shipped registry."""

from dataclasses import dataclass
from pathlib import Path

from tma.engine.canonical import Json
from tma.engine.store import STORE_DIRECTORY, Store
from tma.package_data import REGISTRY
from tma.plan.schema_errors import validate_document
from tma.plan.yaml_reader import read_yaml

PLAN_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @staticmethod
    def find_enclosing(directory: Path) -> "Workspace":
        """Return the nearest directory at or above `directory` that contains `registry/`, else `directory`."""
        directory = directory.resolve()
        return Workspace(next((f for f in (directory, *directory.parents) if (f / "registry").is_dir()), directory))

    @property
    def store(self) -> Store:
        return Store(self.root / STORE_DIRECTORY)

    @property
    def registries(self) -> list[Path]:
        return list(dict.fromkeys((REGISTRY, self.root / "registry")))

    def list_registry_files(self, kind: str) -> dict[str, Path]:
        """Return the `ranges` or `gates` files by name. Workspace files override shipped ones."""
        files = (file for registry in self.registries for file in sorted((registry / kind).glob("*")))
        return {file.stem: file for file in files if file.suffix in PLAN_SUFFIXES}

    def load_reservations(self) -> Json:
        """Return the merged `seeds.yaml` of all registries."""
        merged: Json = {"reserved": {}, "iterations": {}}
        for file in (registry / "seeds.yaml" for registry in self.registries):
            content = validate_document(read_yaml(file), "seeds.schema.json").data if file.is_file() else {}
            for owner, seeds in content.get("reserved", {}).items():
                merged["reserved"].setdefault(owner, []).extend(seeds)
            for name, iteration in content.get("iterations", {}).items():
                existing = merged["iterations"].get(name, {})
                merged["iterations"][name] = {
                    key: list(dict.fromkeys(existing.get(key, []) + values)) for key, values in iteration.items()
                }
        return merged

    def to_relative_path(self, path: Path) -> str | None:
        """Return `path` relative to the workspace, as records store it, or None if it is outside."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def list_plan_files(self) -> list[Path]:
        root_files = sorted(file for file in self.root.glob("*") if file.suffix.lower() in PLAN_SUFFIXES)
        return root_files + find_plan_files(self.root / "plans")


def find_plan_files(directory: Path) -> list[Path]:
    """Return the YAML files under `directory`, excluding registries, records and hidden entries."""
    files = []
    for path in sorted(directory.glob("*")):
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink() and path.name not in ("registry", "experiments"):
            files += find_plan_files(path)
        elif path.suffix.lower() in PLAN_SUFFIXES:
            files.append(path)
    return files
