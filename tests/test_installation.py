"""Checks of the Makefile, pyproject.toml and constraints.txt. `make floors` tests the minimum versions."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace, commit_all, replace_in_file, run_git
from tma.cli.main import app

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
DEPENDENCIES = list(map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cluster"]))


def test_the_command_prints_its_version():
    assert ScratchWorkspace(REPOSITORY).run("--version").stdout == f"tma {tma.__version__}\n"


@pytest.mark.parametrize("command", ["apply x --time-limit", "ci train --push-gap"])
def test_an_option_with_limits_rejects_nan(command):
    result = CliRunner().invoke(app, [*command.split(), "nan"])
    assert result.exit_code == 2 and f"Invalid value for '{command.split()[-1]}'" in result.output


def test_make_quickstart_gives_a_verdict_and_leaves_git_status_clean_when_its_record_differs(workspace):
    for name in ("Makefile", ".gitignore"):
        shutil.copy(REPOSITORY / name, name)
    plan = (workspace.root / "plans/classical.yaml").rename("plans/quickstart.yaml")
    replace_in_file(plan, "id: classical", "id: quickstart")
    tma.apply(plan, page=False)
    replace_in_file(plan, "{kind: least_squares}", "{kind: least_squares}\n  copy: {kind: least_squares}")
    run_git(workspace.root, "init")
    commit_all(workspace.root)
    command = ["make", "quickstart", "--assume-old=install", f"BIN={Path(sys.executable).parent}"]
    stdout = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(REPOSITORY)}, text=True)
    assert "better on validation for classical: pass" in stdout
    assert "Recorded in build/quickstart/experiments/quickstart/002-" in stdout  # The committed record was 001.
    assert run_git(workspace.root, "status", "--porcelain") == ""


def test_every_imported_library_is_a_dependency():
    nodes = [node for file in (REPOSITORY / "tma").rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    libraries = {module.partition(".")[0] for module in modules} - {"tma", *sys.stdlib_module_names}
    declared = {canonicalize_name(requirement.name) for requirement in DEPENDENCIES}
    providers = packages_distributions()
    assert [name for name in libraries if not declared & set(map(canonicalize_name, providers[name]))] == []


def test_every_dependency_has_a_minimum_version_that_its_lock_satisfies():
    lines = (REPOSITORY / "constraints.txt").read_text().splitlines()
    locks = [Requirement(line) for line in lines if not line.startswith("#")]
    locked = {canonicalize_name(lock.name): str(lock.specifier).removeprefix("==") for lock in locks}
    for requirement in DEPENDENCIES:
        assert (
            ">=" in str(requirement.specifier) and locked[canonicalize_name(requirement.name)] in requirement.specifier
        ), requirement
