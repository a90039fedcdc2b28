"""Run the manual's commands and `pycon` examples as they are written."""

import doctest
import os
import re
import subprocess
import sys

import pytest

from tests.helpers.workspaces import REPOSITORY

INSTALLATION_PREFIXES = ("make ", ". .venv/")
NUMBER = re.compile(r"[-+]?\d[\d.,]*")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A current directory that has the checkout's `examples`."""
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_code_blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL)


def build_script(blocks):
    """Return a shell script that runs each `sh` block, and writes each file that a block's first line names."""
    lines = [f'tma() {{ "{sys.executable}" -P -m tma "$@"; }}']
    for language, block in blocks:
        if language == "sh":
            lines += [line for line in block.splitlines() if not line.startswith(INSTALLATION_PREFIXES)]
        elif language != "text":
            header, _, content = block.partition("\n")
            lines.append(f"cat > {header.removeprefix('# ')} <<'EOF'\n{content}EOF")
    return "\n".join(lines)


def normalise_output(text):
    """Mask the numbers and the padding, which vary between CPU types."""
    return " ".join(NUMBER.sub("0", text).split())


@pytest.mark.parametrize(
    ("page", "expected_files"),
    [
        ("README.md", ["solution.png"]),
        ("docs/getting-started/solve.md", ["solution.png", "fox.geojson", "exercise.html"]),
        ("docs/getting-started/compare.md", ["study/experiments/mine/001-*/report.html"]),
    ],
)
def test_the_commands_succeed_and_print_the_quoted_lines(checkout, page, expected_files):
    blocks = read_code_blocks(page)
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    process = subprocess.run(["bash", "-ec", build_script(blocks)], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert [pattern for pattern in expected_files if not list(checkout.glob(pattern))] == []
    for line in "".join(block for language, block in blocks if language == "text").splitlines():
        assert normalise_output(line.removesuffix("...")) in normalise_output(process.stdout)


@pytest.mark.parametrize(
    "page",
    [
        "getting-started/library.md",
        "how-to/work-in-python.md",
        pytest.param("explanation/unlabelled.md", marks=pytest.mark.slow),
    ],
)
def test_the_python_examples_give_the_quoted_results(checkout, page):
    failed, attempted = doctest.testfile(str(REPOSITORY / "docs" / page), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 0) == (0, True)
