"""A real Dask scheduler and real workers, all on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from distributed import Client

import tma
from tests.helpers.workspaces import (
    REPOSITORY,
    ScratchWorkspace,
    get_error_codes,
    get_executed_stages,
    replace_in_file,
    wait_until,
)
from tma.engine.cluster import part_merge
from tma.engine.cluster.task import ClusterTask, run_task
from tma.engine.interpreter import open_interpreter
from tma.engine.stage import Stage
from tma.studies.bearings.planning import graph_context
from tma.studies.bearings.storage import write_rows

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


@contextmanager
def start_cluster(directory, workers, package_root=REPOSITORY, restart_workers=False):
    """Yield a client and the worker processes. With `restart_workers`, a nanny replaces each worker that dies."""

    def start_process(program, *arguments):
        command = [sys.executable, "-P", "-m", "dask", program, "--scheduler-file", file, *LOOPBACK, *arguments]
        return subprocess.Popen(command, cwd=directory, env=os.environ | {"PYTHONPATH": str(package_root)})

    file = directory / "scheduler.json"
    processes = [start_process("scheduler", "--port", "0")]
    try:
        processes += [
            start_process("worker", "--nthreads", "1", "--nanny" if restart_workers else "--no-nanny")
            for _ in range(workers)
        ]
        with Client(scheduler_file=file, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def list_child_pids(worker):
    return [child.pid for child in psutil.Process(worker.pid).children()]


@pytest.mark.slow
def test_a_cluster_gives_the_local_record_though_a_worker_is_killed(workspace, tmp_path):
    slow = {"kind": "posterior"}  # Slow enough to be split into parts.
    plan = workspace.write_variant(
        "network",
        "spread",
        dataset={"splits": {"validation": 600}},
        budget={"max_epochs": 12},
        estimators={"naive": None, "classical": slow},
    )
    assert tma.load_plan(plan).graph["estimate/classical/validation"].max_parts > 1
    cluster_workspace = workspace.copy(tmp_path / "elsewhere", ".tma")
    local = tma.verify(tma.apply(plan, page=False).experiment)

    with start_cluster(tmp_path, workers=2) as (client, workers):
        process = cluster_workspace.start(
            "apply", "plans/spread.yaml", "--scheduler", client.scheduler.address, "--json"
        )
        wait_until(lambda: any(cluster_workspace.root.glob(".tma/checkpoints/*/*.npz")), process)
        (address,) = (worker for worker, tasks in client.processing().items() if any("train/" in t for t in tasks))
        os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
        stdout, stderr = process.communicate(timeout=600)
        assert [worker.poll() for worker in workers].count(-signal.SIGKILL) == 1
    assert process.returncode in (0, 3), stderr

    distributed = tma.verify(cluster_workspace.root / json.loads(stdout)["experiment"])
    assert distributed.name == local.name  # The name is a digest of every stage's key and output.
    assert distributed.models["lstm"]["weights_sha256"] == local.models["lstm"]["weights_sha256"]
    assert distributed.manifest["files"]["metrics.csv"] == local.manifest["files"]["metrics.csv"]
    first, resumed = distributed.models["lstm"]["jobs"]
    assert 0 == first["from_step"] < resumed["from_step"]


class MaxProgressListener(tma.Listener):
    max_fraction = 0

    def progress(self, name, fraction, note):
        self.max_fraction = max(self.max_fraction, fraction)


def run_with_four_worker_kills(workspace, directory, function, reports_progress):
    """Kill four successive workers, as a batch queue does at its time limit. Return whether the stage finished."""
    stage = Stage("train/long", f"tests.helpers.stub_stages:{function}", resumable_with={}, threads=1)
    context = tma.load_plan("plans/classical.yaml").context
    listener = MaxProgressListener()
    attempts = workspace.write("attempts", "")
    with (
        ThreadPoolExecutor(1) as executor,
        start_cluster(directory, workers=1, restart_workers=True) as (client, _),
        open_interpreter(context, scheduler=client.scheduler.address, listener=listener) as run,
    ):
        future = executor.submit(run.run, {stage.name: stage}, {})
        for attempt_number in range(1, 5):
            wait_until(
                lambda attempt_number=attempt_number: (
                    future.done() or len(attempts.read_text().split()) == attempt_number
                )
            )
            wait_until(
                lambda attempt_number=attempt_number: (
                    future.done() or not reports_progress or listener.max_fraction == attempt_number / 5
                )
            )
            assert not future.done(), future.exception()
            os.kill(*client.run(os.getpid).values(), signal.SIGKILL)
        return future.result(timeout=120)


@pytest.mark.slow
def test_a_training_survives_any_number_of_worker_deaths_while_it_makes_progress(workspace, tmp_path):
    assert run_with_four_worker_kills(workspace, tmp_path, "finish_on_fifth_attempt", reports_progress=True)


@pytest.mark.slow
def test_a_training_without_progress_fails_after_four_worker_deaths(workspace, tmp_path):
    with pytest.raises(tma.Failure, match="4 Dask workers in a row died"):
        run_with_four_worker_kills(workspace, tmp_path, "run_without_progress", reports_progress=False)


def test_the_tasks_of_one_run_share_a_process_and_another_run_has_its_own(workspace, tmp_path):
    context, processes = tma.load_plan("plans/classical.yaml").context, []
    with start_cluster(tmp_path, workers=1) as (client, _):
        for names in ("ab", "cd"):
            stages = {name: Stage(name, "tests.helpers.stub_stages:write_process_id", {"name": name}) for name in names}
            with open_interpreter(context, scheduler=client.scheduler.address) as run:
                assert run.run(stages, {})
            processes += [(run.outcomes[name].entry.directory / "process").read_text() for name in names]
    assert processes[0] == processes[1] != processes[2] == processes[3]


@pytest.mark.slow
def test_a_training_stops_at_a_checkpoint_when_asked_and_ends_when_apply_dies(workspace, tmp_path):
    plan = workspace.write_variant("network", "long", budget={"max_epochs": 10_000})
    tma.apply(plan, only="naive")

    def get_checkpoint_mtimes():
        return {file.stat().st_mtime_ns for file in workspace.root.glob(".tma/checkpoints/*/*.npz")}

    with start_cluster(tmp_path, workers=1) as (client, (worker,)):
        for signal_number, status in ((signal.SIGTERM, 4), (signal.SIGKILL, -9)):
            process = workspace.start("apply", plan, "--only", "lstm", "--scheduler", client.scheduler.address)
            before = get_checkpoint_mtimes()
            wait_until(lambda before=before: get_checkpoint_mtimes() != before, process)
            (child,) = list_child_pids(worker)
            if signal_number == signal.SIGTERM:  # A task that is terminated externally is rescheduled.
                os.kill(child, signal_number)
                wait_until(lambda child=child: list_child_pids(worker) not in ([], [child]), process)
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=120)
            assert process.returncode == status, stderr
            wait_until(lambda: not list_child_pids(worker))
    (log,) = workspace.root.glob(".tma/logs/train-*")
    assert "Resuming from step" in log.read_text()


def test_a_worker_with_different_code_is_refused(workspace, tmp_path):
    shutil.copytree(REPOSITORY / "tma", tmp_path / "other" / "tma", ignore=shutil.ignore_patterns("__pycache__"))
    replace_in_file(tmp_path / "other/tma/units.py", "KM = ", "KM = 2 * ")
    with start_cluster(tmp_path, 1, tmp_path / "other") as (client, _), pytest.raises(tma.Refusal) as exc_info:
        tma.apply("plans/classical.yaml", scheduler=client.scheduler.address)
    assert set(get_error_codes(exc_info)) == {"code-differs"}
    assert "tma/units.py" in str(exc_info.value)


def test_a_worker_without_the_store_is_refused(tmp_path):
    with pytest.raises(tma.Refusal) as exc_info:
        run_task(
            ClusterTask("a", None, {"output": tmp_path / "unseen", "workspace": tmp_path}, {}, tmp_path / "log", "run")
        )
    assert get_error_codes(exc_info) == ["store-not-shared"]


def test_an_empty_address_starts_no_cluster(workspace):
    assert "no-address" in workspace.run("apply", "plans/classical.yaml", "--scheduler", "", status=2).stderr


def test_the_default_opens_no_socket(tmp_path):
    workspace = ScratchWorkspace.from_fixtures(tmp_path / "workspace")
    program = (
        "import sys, tma; opened = [];"
        "sys.addaudithook(lambda event, _: event == 'socket.__new__' and opened.append(event));"
        "tma.apply('plans/classical.yaml'); sys.exit(bool(opened) or 'distributed' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=workspace.root, check=True)


@pytest.mark.parametrize("seed", range(5))
def test_merging_parts_is_order_independent_and_idempotent(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(part_merge, "BLOCK_BYTES", 5000)
    random = np.random.default_rng(seed)
    rows, edges = random.random((9000, 3)), [0, *np.sort(random.choice(np.arange(1, 9000), 4, replace=False)), 9000]
    (merged_directory := tmp_path / "whole").mkdir()
    for number, part in enumerate(random.permutation([0, 1, 2, 3, 4, 2])):
        (directory := tmp_path / str(number)).mkdir()
        for name, total_rows in (("sized", len(rows)), ("growing", None)):
            write_rows(directory / name, rows[edges[part] : edges[part + 1]], edges[part], total_rows)
        part_merge.merge_part(directory, merged_directory)
    assert (merged_directory / "sized").read_bytes() == (merged_directory / "growing").read_bytes() == rows.tobytes()


def test_a_split_made_in_parts_on_a_cluster_has_its_pinned_digest(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(graph_context, "MIN_PARTITIONED_COST_S", 0.02)
    monkeypatch.setattr(graph_context, "MIN_PART_COST_S", 0.02)
    plan = tma.load_plan(workspace.write_variant("classical", "parts", estimators={"classical": None}, evaluations=[]))
    tma.gc(everything=True)
    assert plan.graph["data/validation"].max_parts > 1
    with start_cluster(tmp_path, workers=2) as (client, _):
        result = tma.apply(plan, scheduler=client.scheduler.address, page=False)
    assert "data/validation" in get_executed_stages(result)
    digest = tma.verify(result.experiment).manifest["stages"]["data/validation"]["digest"]
    assert digest == tma.load_plan("plans/classical.yaml").pins["validation"]
