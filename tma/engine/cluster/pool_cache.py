"""Reuse a Dask worker's subprocess for the next task of the same run, to avoid repeating its imports."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tma.engine.worker_pool import WorkerPool

IDLE_TIMEOUT_S = 5  # Workers are not notified when a run ends, so an idle pool is closed after this timeout.


class IdlePool(NamedTuple):
    run_id: str  # Pools are not shared between runs, whose code may differ.
    pool: WorkerPool
    timer: threading.Timer


_idle_pools: list[IdlePool] = []
_lock = threading.Lock()


@contextmanager
def acquire_worker_pool(run_id: str) -> Iterator[WorkerPool]:
    """Yield a cached or new pool for `run_id`. It is cached afterwards, or closed if the block raises."""
    with _lock:
        if cached := next((idle for idle in _idle_pools if idle.run_id == run_id), None):
            _idle_pools.remove(cached)
            cached.timer.cancel()
    pool = cached.pool if cached else WorkerPool()
    try:
        yield pool
    except BaseException:
        pool.close()
        raise
    idle: IdlePool = IdlePool(run_id, pool, threading.Timer(IDLE_TIMEOUT_S, lambda: _close_idle_pool(idle)))
    idle.timer.daemon = True
    with _lock:
        _idle_pools.append(idle)
        idle.timer.start()


def _close_idle_pool(idle: IdlePool) -> None:
    with _lock:
        if idle in _idle_pools:
            _idle_pools.remove(idle)
            idle.pool.close()
