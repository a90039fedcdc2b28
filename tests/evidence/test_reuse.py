"""The output of user code is reused, from the store or from a record, only if every input that it read is unchanged."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import h5py
import pytest

import tma
from tests.helpers.user_estimators import apply_plan, get_range_error_pct, write_estimator
from tests.helpers.workspaces import ScratchWorkspace, get_executed_stages, replace_in_file
from tma.engine.cache_keys import CacheKeyBuilder
from tma.engine.context import RecordedTraining
from tma.engine.descriptions import Reads
from tma.engine.reuse import describe_restore, drop_system_files
from tma.engine.tracer import hash_path
from tma.engine.worker_pool import build_worker_environment

PLAN = "plans/fitted.yaml"
SECRET = "hunter2"
FIT_SOURCE = """
import glob, importlib, os, shutil, sqlite3, subprocess
from contextlib import suppress
from pathlib import Path

def fit(train, validation, folder, *, rng):
    import direct, h5py
    with suppress(ImportError):
        import optional
    with suppress(ImportError):
        importlib.import_module("overrides")
    with suppress(OSError):
        open("opened.txt")
    with suppress(OSError):
        os.stat("stat.txt")
    Path("exists.txt").exists(), Path("is_file.txt").is_file(), os.access("access.txt", os.R_OK)
    os.environ.get("GET"), os.path.exists(os.getenv("TOKEN")), "CONTAINS" in os.environ, os.environb.get(b"BYTES")
    Path.home(), shutil.which("sh"), direct.read_settings(), subprocess.run("true $EXPANDED x" + "yzzy", shell=True)
    os.makedirs("logs", exist_ok=True)
    total = sum(float(Path(file).read_text()) for file in glob.glob("data/*.txt"))
    total += len(list(os.scandir("scanned"))) + os.path.getsize("sized.bin")
    total += sqlite3.connect("file:a.db?mode=ro", uri=True).execute("pragma user_version").fetchone()[0]
    total += h5py.File("arrays/a.h5")["value"][()]
    (folder / "range.txt").write_text(str(1000 * total * direct.indirect.FACTOR))
"""
DIRECT_SOURCE = """
import os, indirect
def read_settings():
    return os.getenv("LIBRARY_SETTING"), dict(os.environ)
"""
ESTIMATE_BODY = "return float((settings['folder'] / 'range.txt').read_text()) * float(os.getenv('SCALE', 1))"


def install_package(workspace, module, version, source="FACTOR = 1"):
    """Install or upgrade a distribution whose name differs from that of its `module`."""
    for directory in workspace.root.parent.glob(f"site-packages/{module}_kit-*"):
        shutil.rmtree(directory)
    workspace.write(f"../site-packages/{module}.py", source)
    metadata_directory = f"../site-packages/{module}_kit-{version}.dist-info"
    workspace.write(f"{metadata_directory}/METADATA", f"Name: {module}-kit\nVersion: {version}\n")
    workspace.write(f"{metadata_directory}/top_level.txt", module)


def write_database(workspace, value):
    with closing(sqlite3.connect(workspace.root / "a.db")) as connection:
        connection.execute(f"pragma user_version = {value}")


def write_hdf5_file(workspace, value):
    (workspace.root / "arrays").mkdir(exist_ok=True)
    with h5py.File(workspace.root / "arrays/a.h5", "w") as file:
        file["value"] = value


def enter_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    monkeypatch.syspath_prepend(workspace.root.parent / "site-packages")
    monkeypatch.setenv("TOKEN", SECRET)


@pytest.fixture(scope="module")
def applied_workspace(warm_workspace, tmp_path_factory):
    """Apply `PLAN` once. Return the workspace, and a backup of its parent directory."""
    workspace = warm_workspace.copy(tmp_path_factory.mktemp("applied") / "space", "experiments")
    write_estimator(workspace, "plans/mine.py", ESTIMATE_BODY, FIT_SOURCE)
    for name in ("data/a.txt", "scanned/a", "sized.bin"):
        workspace.write(name, "1")
    write_database(workspace, 1)
    write_hdf5_file(workspace, 1)
    install_package(workspace, "direct", "1.0", DIRECT_SOURCE)
    install_package(workspace, "indirect", "1.0")
    estimators = {"classical": None, "mine": {"kind": "python", "function": "mine.py:estimate", "fit": "mine.py:fit"}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter_workspace(workspace, monkeypatch)
        splits = {"train": 16, "test": {"size": 16, "seed": 1}}
        plan = workspace.write_variant(
            "small", "fitted", dataset={"splits": splits}, estimators=estimators, evaluations=[{"split": "test"}]
        )
        apply_plan(plan)
    return workspace, shutil.copytree(workspace.root.parent, tmp_path_factory.mktemp("backup") / "copy")


@pytest.fixture
def workspace(applied_workspace, monkeypatch):
    """The applied workspace at its original path, on which the store's traces depend."""
    workspace, backup = applied_workspace
    shutil.rmtree(workspace.root.parent)
    shutil.copytree(backup, workspace.root.parent)
    enter_workspace(workspace, monkeypatch)
    return workspace


@pytest.fixture
def record(workspace):
    return tma.list_experiments()[0]


class MessageCollector(tma.Listener):
    def __init__(self):
        self.text = ""

    def say(self, text):
        self.text += text


def predict_fit(plan=PLAN):
    return next(forecast for forecast in tma.dry_run(plan) if forecast.name == "fit/mine")


def assert_fit_runs_again(expected_reason):
    """Check the rule with the store, and then with only the record."""
    plan = tma.load_plan(PLAN)
    with_store = predict_fit(plan)
    shutil.rmtree(".tma/traces")
    for forecast in (with_store, predict_fit(plan)):
        assert forecast.action == "run" and expected_reason in forecast.reason


@pytest.mark.parametrize(
    ("name", "expected_reason"),
    [
        *((f"{name}.txt", f"{name}.txt appeared") for name in ("opened", "stat", "exists", "is_file", "access")),
        ("plans/overrides.py", "overrides.py appeared"),
        (SECRET, "${TOKEN} appeared"),
        ("sized.bin", "sized.bin changed"),
        ("data/b.txt", "the files in code/data changed"),
        ("scanned/b", "the files in code/scanned changed"),
    ],
)
def test_a_probed_path_or_a_listed_directory_is_an_input(workspace, name, expected_reason):
    workspace.write(name, "22")
    assert_fit_runs_again(expected_reason)


@pytest.mark.parametrize("name", ["GET", "TOKEN", "CONTAINS", "BYTES", "EXPANDED", "LIBRARY_SETTING"])
def test_an_environment_variable_is_an_input(workspace, monkeypatch, name):
    monkeypatch.setenv(name, "2")
    assert_fit_runs_again(f"the environment variable {name} changed")


@pytest.mark.parametrize(("module", "old"), [("direct", "1.0"), ("indirect", "1.0"), ("optional", "unknown")])
def test_a_package_is_an_input(workspace, module, old):
    install_package(workspace, module, "2.0")
    assert_fit_runs_again(f"{module} changed from {old} to 2.0")


@pytest.mark.parametrize(("write_file", "name"), [(write_database, "a.db"), (write_hdf5_file, "arrays/a.h5")])
def test_a_file_that_a_c_library_opens_is_an_input(workspace, write_file, name):
    write_file(workspace, 2)
    assert_fit_runs_again(f"{name} changed")


def test_a_fit_is_restored_in_a_clone_under_another_login_session(workspace, record, tmp_path, monkeypatch):
    workspace.write("unrelated.txt", "")
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    for name, value in {"HOME": tmp_path, "PATH": f"{tmp_path}:{os.environ['PATH']}", "UNRELATED": 1}.items():
        monkeypatch.setenv(name, str(value))
    assert not get_executed_stages(apply_plan(PLAN))
    clone, listener = workspace.copy(tmp_path / "deeper/clone", "traces", "logs"), MessageCollector()
    result = apply_plan(clone.root / PLAN, listener=listener)
    assert ("fit/mine", "restored") in [stage[:2] for stage in result.stages]
    assert result.experiment.name == record.folder.name and "It did not run" in listener.text
    clone.write("exists.txt", "")
    assert predict_fit(clone.root / PLAN).action == "run"


def test_a_record_has_the_names_of_variables_but_no_value_and_no_system_file(record, tmp_path, monkeypatch):
    manifest = (record.folder / "manifest.json").read_text()
    digests = (hashlib.sha256(text.encode()).hexdigest()[:8] for text in (SECRET, f'"{SECRET}"', f"TOKEN={SECRET}"))
    assert '"TOKEN"' in manifest and not any(text in manifest for text in (SECRET, "xyzzy", *digests))
    snapshots = {file for file in record.manifest["files"] if file.startswith(("code/", "outside/"))}
    assert snapshots == {"code/plans/mine.py", "code/data/a.txt", "code/a.db", "code/arrays/a.h5"}
    monkeypatch.setattr("tma.engine.variables.get_cache_directory", lambda: tmp_path)
    assert_fit_runs_again("TOKEN cannot be compared")


def test_a_changed_variable_cannot_show_a_spent_test_split(workspace, record, monkeypatch):
    monkeypatch.setenv("SCALE", "100")
    with pytest.raises(tma.Refusal, match=r"test-spent: .* the environment variable SCALE changed"):
        apply_plan(PLAN)
    reproduction = tma.reproduce(record.folder, jobs=1)
    assert reproduction.differences[0] == "the environment variable SCALE changed"
    assert (reproduction.outcome, len(reproduction.differences), reproduction.result.metrics) == ("different", 2, [])
    tma.gc(everything=True)
    with pytest.raises(tma.Refusal, match=r"test-spent: .* SCALE changed"):
        tma.results(record.folder, jobs=1)


def test_a_replay_sees_the_recorded_paths_and_listings(workspace, record):
    for name in ("data/b.txt", "scanned/b", "sized.bin"):
        workspace.write(name, "22")
    write_hdf5_file(workspace, 2)
    assert tma.reproduce(record.folder, jobs=1).outcome == "identical"


def test_an_indirect_upgrade_fits_again_and_compare_names_the_package(workspace, record):
    install_package(workspace, "indirect", "2.0", "FACTOR = 100")
    result = apply_plan(PLAN)
    assert get_range_error_pct(result) > 10 * get_range_error_pct(record)
    assert ("libraries.indirect", "1.0", "2.0") in tma.compare(record.folder, result.experiment, jobs=1).settings


def test_a_copy_of_the_environment_and_a_modification_time_are_inputs(workspace, monkeypatch):
    def predict_action():
        return {forecast.name: forecast.action for forecast in tma.dry_run(plan)}["estimate/mine/validation"]

    body = "os.path.getmtime('sized.bin')\nreturn float(os.environ.copy().get('RANGE', 5e3))"
    write_estimator(workspace, "plans/other.py", body, "import os")
    estimators = {"classical": None, "mine": {"kind": "python", "function": "other.py:estimate"}}
    apply_plan(plan := workspace.write_variant("small", "other", estimators=estimators), only="mine")
    monkeypatch.setenv("RANGE", "1")
    assert predict_action() == "run"
    monkeypatch.delenv("RANGE")
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert predict_action() == "cached"
    os.utime("sized.bin", (0, 0))
    assert predict_action() == "run"


def test_a_record_from_tma_0_2_is_restored_with_a_caveat_and_without_its_system_files(record):
    stage = record.manifest["stages"]["fit/mine"]
    reads = {key: stage["reads"][key] for key in Reads.__required_keys__}
    old_reads = reads | {
        "files": reads["files"] | {"outside/3/bin/sh": "0"},
        "aliases": {hash_path("/bin/sh"): "outside/3/bin/sh"},
    }
    assert drop_system_files(old_reads, record.workspace)["files"] == reads["files"]
    training = RecordedTraining(record.name, record.folder, stage | {"reads": old_reads}, has_restore_check=False)
    assert "were not checked" in describe_restore(training, stage)[1]


def test_foreign_code_runs_only_on_request(workspace, record, tmp_path, monkeypatch):
    shutil.rmtree(".tma")
    monkeypatch.chdir(ScratchWorkspace.from_fixtures(tmp_path / "reader").root)
    with pytest.raises(tma.Refusal, match=r"foreign-code: .*code/plans/mine\.py"):
        tma.results(record.folder, jobs=1)
    monkeypatch.chdir(workspace.root)
    replace_in_file(workspace.root / "plans/mine.py", "'SCALE'", "'OTHER'")
    with pytest.raises(tma.Refusal, match=r"foreign-code: .*code/plans/mine\.py"):
        tma.compare(record.folder, record.folder, jobs=1)
    assert len(tma.results(record.folder, points="final", run_code=True, jobs=1)) == 16


def test_the_blas_of_numba_is_in_the_cache_key_and_workers_do_not_inherit_its_kernel_choice(workspace, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert "OPENBLAS_CORETYPE" not in build_worker_environment(1)
    plan = tma.load_plan("plans/network.yaml", to_run=False)
    description = CacheKeyBuilder(plan.context).describe_stage(plan.graph["train/lstm"], dict.fromkeys(plan.graph, ""))
    assert "scipy" in description["libraries"]
