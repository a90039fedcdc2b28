"""Shared test helpers, including a temporary workspace in which to run the CLI."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

import tma
from tma.engine.job import import_object
from tma.studies.bearings.estimator_factory import build_estimator
from tma.studies.bearings.kinds import FIT_FUNCTIONS

REPOSITORY = Path(__file__).parents[2]
FIXTURES = REPOSITORY / "tests" / "fixtures" / "plans"
STUDY_TUNING = {"ekf": {"acceleration_mps2": 0.03, "noise_inflation": 8}}  # By kind: the defaults of release 0.2.


@dataclass
class ScratchWorkspace:
    root: Path
    package_root: Path = REPOSITORY

    @staticmethod
    def from_fixtures(root):
        """Omit the refused plans: every load of a plan searches them for its id, and one is slow to parse."""
        shutil.copytree(FIXTURES, root / "plans", ignore=shutil.ignore_patterns("refused"))
        (root / "registry").mkdir()
        return ScratchWorkspace(root)

    def copy(self, root, *ignore_patterns):
        return ScratchWorkspace(Path(shutil.copytree(self.root, root, ignore=shutil.ignore_patterns(*ignore_patterns))))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.root / name

    def write_variant(self, base, id_, **settings):
        """Write and pin a plan that extends the fixture plan `base`, and return its path."""
        text = yaml.safe_dump({"extends": f"{base}.yaml", "id": id_, **settings}, sort_keys=False)
        tma.pin(path := self.write(f"plans/{id_}.yaml", text))
        return path

    def start(self, *arguments, **options):
        command = [sys.executable, "-P", "-m", "tma", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.package_root)} | options.pop("env", {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, env=environment, text=True, **pipes, **options)

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=900)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run_json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def flip_byte(path, offset=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if offset is None else offset] ^= 1
    path.write_bytes(content)


def wait_until(condition, process=None):
    deadline = time.monotonic() + 600
    while not condition() and (process is None or process.poll() is None):
        assert time.monotonic() < deadline
        time.sleep(0.001)


def get_executed_stages(result):
    stages = result["stages"] if isinstance(result, dict) else [stage._asdict() for stage in result.stages]
    return {stage["name"] for stage in stages if stage["status"] == "ran"}


def get_error_codes(exc_info):
    return [diagnostic.code for diagnostic in exc_info.value.problems]


def run_git(directory, *arguments):
    identity = ("-c", "user.name=tests", "-c", "user.email=tests@localhost")
    return subprocess.run(
        ["git", *identity, *map(str, arguments)], cwd=directory, check=True, capture_output=True, text=True
    ).stdout


def run_kind(kind, observations, train, **settings):
    """Run any kind as a plan does. `naive` is fitted to `train`, and a hybrid gets two classical estimators."""
    fitted = import_object(FIT_FUNCTIONS[kind])(train) if kind in FIT_FUNCTIONS else {}
    estimator = build_estimator(kind, fitted | settings)
    sources = {role: "ekf" if role == "network" else "least_squares" for role in estimator.inputs}
    inputs = {role: tma.estimate(observations, name, **STUDY_TUNING.get(name, {})) for role, name in sources.items()}
    return estimator.estimate(observations, **inputs)


def estimate_by_least_squares(observations, *, rng):
    """A function for the `python` kind."""
    return tma.estimate(observations, "least_squares")


def commit_all(directory):
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--allow-empty", "--message", "Commit all files")
