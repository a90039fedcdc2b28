import os
import resource
import runpy
import subprocess
import sys
from importlib import import_module

import pytest

import tma
import tma.tracking
from tests.helpers.workspaces import REPOSITORY, flip_byte
from tma.cli.main import COMPILING_MESSAGE
from tma.cli.solve import WARMUP_FUNCTION
from tma.engine.environment import count_usable_cores
from tma.engine.job import import_object
from tma.jit.decorator import kernel
from tma.jit.linking import Kernel

KERNELS = """
from tma.jit.decorator import kernel

@kernel
def scaled(x, factor):
    return x * factor

@kernel
def early(x):
    return scaled(x, 2) + scaled(x, 3)

@kernel
def late(x):
    return x + 1

def warm_up(x):
    late(x)
    open("warmed_up", "w").close()
"""
COMMAND = """
import os, sys, time
import kernels, tma.cli.main as cli
from tma.engine.jit_warmup import warm_up_kernels

def app(prog_name):
    with warm_up_kernels("kernels:warm_up", 1.0, jobs=int(sys.argv[1])):
        print(kernels.early(1.0))
        while sys.argv[2:] and not os.path.exists("warmed_up"):
            time.sleep(0.02)
        print(kernels.late(1.0), len(kernels.late.stats.cache_hits), len(kernels.scaled.signatures))

cli.app = app
cli.main()
"""


@pytest.fixture
def run_command(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    options = {"cwd": tmp_path, "env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, "timeout": 60, "text": True}
    return lambda *arguments: subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments], capture_output=True, **options
    )


def test_the_compiling_message_is_printed_once_and_only_on_a_cache_miss(run_command, tmp_path):
    first, second = run_command("1"), run_command("2")
    assert (first.stdout, first.stderr) == ("5.0\n2.0 0 0\n", COMPILING_MESSAGE + "\n")
    assert (second.stdout, second.stderr) == ("5.0\n2.0 1 0\n", "")
    assert not (tmp_path / "warmed_up").exists()


def test_editing_a_callee_recompiles_its_caller(run_command, tmp_path):
    assert run_command("1").stdout.startswith("5.0")
    (tmp_path / "kernels.py").write_text(KERNELS.replace("x * factor", "x + factor"))
    assert run_command("1").stdout.startswith("7.0")


def test_a_corrupt_cache_is_rebuilt_and_a_full_disk_runs_without_saving(tmp_path, monkeypatch):
    def compile_kernel():
        """Return whether the kernel was loaded from the cache."""
        compiled = kernel(runpy.run_path(str(source), run_name=__name__)["increment"])
        assert compiled(1.0) == 2.0
        return bool(compiled.stats.cache_hits)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (source := tmp_path / "increment.py").write_text("def increment(x):\n    return x + 1\n")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert not compile_kernel()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (compile_kernel(), compile_kernel()) == (False, True)
    for pattern, corrupt_file in (
        ("*.nbi", lambda file: os.truncate(file, 0)),
        ("*.nbc", lambda file: os.truncate(file, 100)),
        ("*.nbc", flip_byte),
    ):
        corrupt_file(next(tmp_path.rglob(pattern)))
        assert (compile_kernel(), compile_kernel()) == (False, True)


@pytest.mark.skipif(count_usable_cores() < 2, reason="JIT warm-up needs two cores.")
def test_a_second_process_compiles_what_the_first_needs_later(run_command):
    assert run_command("2", "wait").stdout == "5.0\n2.0 1 0\n"


def get_kernel_signatures(*modules):
    values = (value for module in modules for value in vars(import_module(f"tma.{module}")).values())
    return {kernel.__name__: set(kernel.signatures) for kernel in values if isinstance(kernel, Kernel)}


def test_jit_warmup_compiles_only_the_signatures_that_real_runs_use(tmp_path):
    modules = "tracking.batch.least_squares", "tracking.bounds", "stats.bootstrap"
    tma.solve(REPOSITORY / "examples/turning-target.rep")
    plan = tma.load_plan(tma.init(tmp_path))
    tma.apply(plan, smoke=True, page=False)
    drive = tma.tracking.ImmFilter.kernels.run_scenarios
    before = get_kernel_signatures(*modules, "recordings.diagnostics.coarse_fit"), set(drive.signatures)
    import_object(WARMUP_FUNCTION)()
    import_object(plan.graph["gate/G0"].warmup_function)(plan.graph["gate/G0"].settings)
    assert (get_kernel_signatures(*modules, "recordings.diagnostics.coarse_fit"), set(drive.signatures)) == before
