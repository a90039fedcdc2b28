"""Callbacks that run on the first JIT cache miss. This module does not import Numba, which would slow start-up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_callbacks: list[Callable[[], object]] = []


@contextmanager
def on_first_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` at most once, on the first JIT cache miss inside the block."""
    _callbacks.append(callback)
    try:
        yield
    finally:
        with suppress(ValueError):
            _callbacks.remove(callback)


def run_compilation_callbacks() -> None:
    while _callbacks:
        _callbacks.pop(0)()
