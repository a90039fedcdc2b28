"""This process's current core limit. A worker's limit is raised when other stages leave cores idle."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_core_limit = 1


def set_core_limit(count: int) -> None:
    global _core_limit
    _core_limit = count


def map_in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `function`, which should release the GIL, over `items` in threads.

    The calls must be independent, so that the results do not depend on the thread count.
    """
    thread_count = min(_core_limit, len(items))
    if thread_count < 2:
        return list(map(function, items))
    return list(_get_thread_pool(thread_count).map(function, items))


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count)
