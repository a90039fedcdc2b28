"""A parallel map for many short tasks."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import current_process, get_context
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def map_parallel(function: Callable[[Item], Output], items: list[Item], jobs: int) -> list[Output]:
    """Apply `function` to `items` on up to `jobs` workers.

    The first item runs in this process, so that forked workers inherit the loaded kernels. If forking is unsafe,
    threads are used, which run in parallel only inside kernels.
    """
    if jobs == 1 or len(items) < 3:
        return list(map(function, items))
    first_output, jobs = function(items[0]), min(jobs, len(items) - 1)
    is_fork_safe = threading.active_count() == 1 and "tensorflow" not in sys.modules and not current_process().daemon
    should_fork = sys.platform == "linux" and is_fork_safe
    with ProcessPoolExecutor(jobs, get_context("fork")) if should_fork else ThreadPoolExecutor(jobs) as pool:
        return [first_output, *pool.map(function, items[1:])]
