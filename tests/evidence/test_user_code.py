"""User code runs in isolation, and its cache key covers every file that it reads."""

import os
import py_compile
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import tma
from tests.helpers.user_estimators import apply_plan, get_range_error_pct, write_estimator, write_user_plan
from tests.helpers.workspaces import get_executed_stages, replace_in_file, run_git, wait_until

ESTIMATE_STAGE = "estimate/mine/validation"
LARGE_ERROR_PCT = 500  # Only a range of hundreds of kilometres gives an error of this many per cent.


def test_two_estimators_each_import_their_own_helper(workspace):
    estimators = {"classical": None}
    for name, range_m in (("a", 5e3), ("b", 5e5)):
        write_estimator(workspace, f"plans/{name}/est.py", "return utils.RANGE_M", "import utils")
        workspace.write(f"plans/{name}/utils.py", f"RANGE_M = {range_m}")
        estimators[name] = {"kind": "python", "function": f"{name}/est.py:estimate"}
    result = apply_plan(workspace.write_variant("small", "two", estimators=estimators))
    assert get_range_error_pct(result, "a") < LARGE_ERROR_PCT < get_range_error_pct(result, "b")


def test_two_functions_in_one_process_each_import_their_own_helper(workspace):
    """A training runs a backbone and a scenario function together, and so may a user's own program."""
    for name, range_m in (("a", 3000), ("b", 9000)):
        workspace.write(f"{name}/utils.py", f"RANGE_M = {range_m}")
        workspace.write(
            f"{name}/scene.py",
            "import numpy as np, tma\ndef scene(rng):\n    import utils\n    t = np.arange(9.0)\n"
            "    return tma.Engagement(t, t * t, t, 0 * t, 0 * t + utils.RANGE_M, score_from_s=4)",
        )
    script = """if True:
        import tma
        for name in "aba":
            ranges = {"kind": "python", "function": f"{name}/scene.py:scene", "bearing_sigma_deg": 1}
            print(tma.simulate(ranges, 1, seed=1).truth.y_m[0])"""
    environment = os.environ | {"PYTHONPATH": str(workspace.package_root)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [
        *(b"3000.0", b"9000.0", b"3000.0")
    ]


def test_an_edit_during_a_run_affects_neither_its_result_nor_its_record(workspace):
    source = write_estimator(workspace, "plans/mine.py", "return 5e3")
    original = source.read_text()

    class Editor(tma.Listener):
        def progress(self, name, *_):
            if name == ESTIMATE_STAGE and source.read_text() == original:
                source.write_text(original.replace("5e3", "5e5"))

    result = apply_plan(write_user_plan(workspace), listener=Editor())
    assert get_range_error_pct(result) < LARGE_ERROR_PCT
    assert (result.experiment / "code/plans/mine.py").read_text() == original
    assert get_range_error_pct(apply_plan("plans/mine.yaml")) > LARGE_ERROR_PCT


def test_a_data_file_that_changes_while_it_is_read_gives_no_result(workspace):
    data = workspace.write("range.txt", "5e3")
    body = "metres = float(open('range.txt').read())\nos.system('echo 5e5 >range.txt')\nreturn metres"
    write_estimator(workspace, "plans/mine.py", body, "import os")
    with pytest.raises(tma.Failure, match=r"range\.txt changed while the plan ran"):
        apply_plan(write_user_plan(workspace))
    assert data.read_text() == "5e5\n" and not tma.list_experiments()


def set_up_weights_path_in_setting(workspace, external_directory, monkeypatch):
    write_estimator(workspace, "plans/mine.py", "return np.load(settings['weights'])")
    return lambda range_m: np.save(external_directory / "w.npy", range_m), {
        "weights": str(external_directory / "w.npy")
    }


def set_up_weights_opened_by_c_library(workspace, external_directory, monkeypatch):
    write_estimator(workspace, "plans/mine.py", "return h5py.File(settings['weights'])['range'][()]", "import h5py")

    def save_range(range_m):
        import h5py

        with h5py.File(workspace.root / "w.h5", "w") as file:
            file["range"] = range_m

    return save_range, {"weights": "w.h5"}


def set_up_weights_directory(workspace, external_directory, monkeypatch):
    body = "return max(float(file.read_text()) for file in pathlib.Path(__file__).with_name('ensemble').glob('*'))"
    write_estimator(workspace, "plans/mine.py", body, "import pathlib")
    return lambda range_m: workspace.write(f"plans/ensemble/{range_m}.txt", str(range_m)), {}


def set_up_hardcoded_weights_path(workspace, external_directory, monkeypatch):
    write_estimator(
        workspace, "plans/mine.py", "return RANGE_M", f"RANGE_M = np.load({str(external_directory / 'w.npy')!r})"
    )
    return lambda range_m: np.save(external_directory / "w.npy", range_m), {}


def set_up_helper(workspace, external_directory, preamble):
    write_estimator(workspace, "plans/mine.py", "return helper.RANGE_M", preamble)
    return lambda range_m: (external_directory / "helper.py").write_text(f"RANGE_M = {range_m:e}\n")


def set_up_helper_on_sys_path(workspace, external_directory, monkeypatch):
    return set_up_helper(
        workspace, external_directory, f"import sys\nsys.path.insert(0, {str(external_directory)!r})\nimport helper"
    ), {}


def set_up_helper_via_importlib(workspace, external_directory, monkeypatch):
    monkeypatch.syspath_prepend(external_directory)
    return set_up_helper(
        workspace, external_directory, "import importlib\nhelper = importlib.import_module('helper')"
    ), {}


def set_up_editable_install(workspace, external_directory, monkeypatch):
    """Imitate setuptools, which installs a meta path finder that points to the source."""
    site_packages = external_directory.parent / "site-packages"
    site_packages.mkdir()
    (site_packages / "finder.py").write_text(
        "import importlib.util, sys\nclass Finder:\n    def find_spec(name, *_):\n        if name == 'helper':\n"
        f"            return importlib.util.spec_from_file_location(name, {str(external_directory / 'helper.py')!r})\n"
        "sys.meta_path.append(Finder)"
    )
    monkeypatch.syspath_prepend(site_packages)
    return set_up_helper(workspace, external_directory, "import finder\nimport helper"), {}


def set_up_stale_bytecode(workspace, external_directory, monkeypatch):
    write_estimator(workspace, "plans/mine.py", "return helper.RANGE_M", "import helper")

    def save_range(range_m):
        file = workspace.write("plans/helper.py", f"RANGE_M = {range_m:e}\n")
        os.utime(file, (1e9, 1e9))
        if not (workspace.root / "plans/__pycache__").exists():
            py_compile.compile(file)

    return save_range, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "setup",
    [
        *(
            set_up_weights_path_in_setting,
            set_up_weights_opened_by_c_library,
            set_up_weights_directory,
            set_up_hardcoded_weights_path,
        ),
        *(set_up_helper_on_sys_path, set_up_helper_via_importlib),
        *(set_up_editable_install, set_up_stale_bytecode),
    ],
)
def test_every_file_that_user_code_reads_is_in_the_cache_key_and_the_record(workspace, tmp_path, monkeypatch, setup):
    (external_directory := tmp_path / "elsewhere").mkdir()
    save_range, settings = setup(workspace, external_directory, monkeypatch)
    save_range(5e3)
    first = apply_plan(plan := write_user_plan(workspace, **settings))
    assert not get_executed_stages(apply_plan(plan))
    save_range(5e5)
    second = apply_plan(plan)
    assert get_range_error_pct(first) < LARGE_ERROR_PCT < get_range_error_pct(second)
    shutil.rmtree(".tma")
    comparison = tma.compare(first.experiment, second.experiment, run_code=True, jobs=1)
    assert comparison.notes == [] and comparison.ratios[0]["value"] > 10


def test_a_record_reproduces_in_a_clone_that_ignores_weights(workspace, tmp_path):
    write_estimator(workspace, "plans/mine.py", "return np.load('w.npy')")
    np.save(workspace.root / "w.npy", 5e3)
    workspace.write(".gitignore", "*.npy")
    record = apply_plan(write_user_plan(workspace)).experiment.relative_to(workspace.root)
    for command in (["init"], ["add", "."], ["commit", "-m", "Record"], ["clone", ".", tmp_path / "clone"]):
        run_git(workspace.root, *command)
    (workspace.root / "w.npy").unlink()
    assert tma.reproduce(tmp_path / "clone" / record, jobs=1).outcome == "identical"


def test_a_large_or_hidden_file_is_recorded_by_its_digest_alone(workspace):
    write_estimator(workspace, "plans/mine.py", "open('.env').close()\nreturn np.load('w.npy', mmap_mode='r')[-1]")
    np.save(workspace.root / "w.npy", np.full(3_000_000, 5e3))
    workspace.write(".env", "TOKEN=secret")
    record = tma.verify(apply_plan(write_user_plan(workspace)).experiment)
    assert [file for file in record.manifest["files"] if file.startswith("code/")] == ["code/plans/mine.py"]
    assert tma.reproduce(record.folder, jobs=1).outcome == "identical"
    np.save(workspace.root / "w.npy", np.full(3_000_000, 5e5))
    assert get_range_error_pct(apply_plan("plans/mine.yaml")) > LARGE_ERROR_PCT
    with pytest.raises(tma.Refusal, match=r"file-not-held: .* w\.npy"):
        tma.reproduce(record.folder)


def test_compare_runs_each_records_own_copy_of_a_package(workspace, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    workspace.write("../site-packages/kit/__init__.py", "")
    source = write_estimator(workspace, "../site-packages/kit/fit.py", "return 5e3")
    first = apply_plan(write_user_plan(workspace, "kit.fit:estimate"))
    replace_in_file(source, "5e3", "5.0e5")
    second = apply_plan("plans/mine.yaml")
    shutil.rmtree(".tma")
    assert tma.compare(first.experiment, second.experiment, run_code=True, jobs=1).ratios[0]["value"] > 10


def test_nothing_runs_inside_a_record_and_a_log_file_is_not_an_input(workspace):
    body = "print(observations.time_s[-1], file=open(__file__ + '.log', 'a'))\nreturn 5e3"
    write_estimator(workspace, "plans/mine.py", body)
    record = apply_plan(write_user_plan(workspace, log="mine.py.log")).experiment
    assert not get_executed_stages(apply_plan("plans/mine.yaml"))
    assert tma.reproduce(record, jobs=1).outcome == "identical"
    tma.verify(record)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preamble", "body"),
    [
        ("np.random.seed(0)", "return np.random.uniform(1e3, 2e4)"),
        ("RNG = np.random.default_rng(0)", "return RNG.uniform(1e3, 2e4)"),
    ],
)
def test_results_are_the_same_for_any_number_of_jobs(workspace, tmp_path, preamble, body):
    write_estimator(workspace, "plans/mine.py", body, preamble)
    write_user_plan(workspace)
    other = workspace.copy(tmp_path / "other")
    assert apply_plan("plans/mine.yaml", jobs=1).metrics == apply_plan(other.root / "plans/mine.yaml", jobs=3).metrics


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_reads_in_a_multiprocessing_pool_are_traced(workspace, method):
    preamble = f"""
        import functools, multiprocessing
        def read(name): return float(open(name).read())
        @functools.cache
        def metres():
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                return pool.map(read, ["range.txt"])[0]"""
    write_estimator(workspace, "plans/mine.py", "return metres()", preamble)
    workspace.write("range.txt", "5e3")
    record = workspace.run_json("apply", write_user_plan(workspace), "--jobs", 1, "--time-limit", 100)["experiment"]
    assert (workspace.root / record / "code/range.txt").read_text() == "5e3"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_estimator_that_never_returns_is_stopped_with_its_children(workspace, signal_number):
    import psutil

    body = "subprocess.Popen(['sleep', '600'])\nopen('started', 'w').close()\nctypes.PyDLL(None).sleep(600)"
    write_estimator(workspace, "plans/mine.py", body, "import ctypes, subprocess")
    process = workspace.start("apply", write_user_plan(workspace), "--jobs", 1)
    wait_until((workspace.root / "started").exists, process)
    children, signal_time = psutil.Process(process.pid).children(recursive=True), time.monotonic()
    process.send_signal(signal_number)
    process.wait()

    def list_live_children():
        return [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    while list_live_children() and time.monotonic() < signal_time + 15:  # The graceful shutdown timeout is 20 s.
        time.sleep(0.05)
    survivors = list_live_children()
    for child in survivors:
        child.kill()
    assert len(children) >= 2 and not survivors and time.monotonic() < signal_time + 15
    assert process.returncode == (4 if signal_number == signal.SIGINT else -signal_number)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ctypes.string_at(0)", r"crashed with SIGSEGV \(Segmentation fault\) in range_m, at plans/mine.py:6"),
        ("os._exit(7)", "exited with status 7 before it had finished"),
        ("return np.sqrt(-4e6 + 0j) + 5e3", "expected real numbers in states, found complex ones"),
    ],
)
def test_a_failure_reports_its_root_cause(workspace, body, cause):
    write_estimator(workspace, "plans/mine.py", body, "import ctypes, os")
    with pytest.raises(tma.Failure, match=cause):
        apply_plan(write_user_plan(workspace))
