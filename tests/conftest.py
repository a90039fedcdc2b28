import gc
import os

import pytest

from tests.helpers.workspaces import ScratchWorkspace
from tma.engine.job import import_object
from tma.engine.worker_pool import WorkerPool

os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
# TensorFlow and Numba keep millions of objects alive, which the default threshold rescans for a sixth of the run.
gc.set_threshold(200_000)


def pytest_collection_modifyitems(items):
    """Start with the longest file. It compiles most kernels, while the other worker runs tests that need few."""
    items.sort(key=lambda item: item.path.name != "test_contract.py")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A workspace with the fixture plans, set as the current directory."""
    scratch = ScratchWorkspace.from_fixtures(tmp_path / "workspace")
    monkeypatch.chdir(scratch.root)
    return scratch


@pytest.fixture
def eager_workers(monkeypatch):
    """Run worker stages in this process, and train eagerly: graph compilation would dominate a two-step training."""
    import tensorflow as tf

    def run_in_process(pool, function, job, threads, log_path, count_idle_cores):
        tf.config.run_functions_eagerly(job.checkpoint is not None)
        import_object(function)(job)

    monkeypatch.setattr(WorkerPool, "run", run_in_process)
    yield
    tf.config.run_functions_eagerly(False)
