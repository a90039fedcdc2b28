"""The generated tables of docs/evaluation, and the commands that write them."""

import subprocess
import sys
from functools import partial

import pytest
import typer

from benchmarks import __main__ as benchmarks
from docs import marked, results

PAGE = "Before.\n\n<!-- table: a -->\nold\n<!-- end -->\n\n<!-- table: a_b -->\nother\n<!-- end -->\n"


def test_the_tables_match_the_newest_records():
    expected = {name: table.strip() for name, table in results.render_tables().items()}
    assert {name: marked.find_table(name)[1]["body"].strip() for name in expected} == expected, "Run `make results`."


def test_each_table_has_one_generator_and_each_generator_one_table():
    expected = [*results.render_tables(), *benchmarks.ONE_THREAD, *benchmarks.ALL_CORES]
    assert sorted(match["name"] for _, match in marked.list_tables()) == sorted(set(expected)) == sorted(expected)


def test_publishing_replaces_only_the_named_table(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    marked.publish_table("a", "| \\1 |\n\n", tmp_path)
    assert page.read_text() == PAGE.replace("old\n", "\n| \\1 |\n\n")


@pytest.mark.parametrize("page_count", [0, 2])
def test_publishing_raises_unless_exactly_one_table_has_the_name(tmp_path, page_count):
    for index in range(page_count):
        (tmp_path / f"{index}.md").write_text(PAGE)
    with pytest.raises(LookupError, match=f"{page_count} markers"):
        marked.publish_table("a", "new", tmp_path)


@pytest.fixture
def commands(monkeypatch):
    """Replace each benchmark's process with a mock that prints `| new |`, and return the list of its commands."""
    commands = []

    def run_benchmark(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, 0, "| new |\n\n")

    monkeypatch.setattr(benchmarks.subprocess, "run", run_benchmark)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")  # `main` removes the variable, and this restores it.
    return commands


def test_a_name_without_a_table_fails_before_any_benchmark_runs(commands):
    with pytest.raises(typer.BadParameter, match="table: missing"):
        benchmarks.main(["steps", "missing"], should_publish=True)
    assert commands == []


@pytest.mark.parametrize(
    ("name", "arguments"), [("clutter_peer", ["benchmarks.clutter", "peer"]), ("first_run", ["benchmarks.first_run"])]
)
def test_a_benchmark_publishes_its_output_and_machine(commands, monkeypatch, tmp_path, name, arguments):
    (tmp_path / "page.md").write_text(f"<!-- table: {name} -->\n<!-- end -->\n")
    monkeypatch.setattr(benchmarks, "publish_table", partial(marked.publish_table, directory=tmp_path))
    benchmarks.main([name], should_publish=True)
    assert commands == [[sys.executable, "-m", *arguments]]
    assert marked.find_table(name, tmp_path)[1]["body"].startswith("\n| new |\n\n*tma ")
