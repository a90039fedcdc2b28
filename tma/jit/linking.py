"""Compile a kernel fully only if Python calls it. A kernel that other kernels call is only linked into its callers.

By default Numba optimises each function, generates its Python wrapper and machine code, and then repeats most of that
work in each caller. Here it is done once, in the outermost kernel.

Without this module, a first run takes at least a third longer.
"""

import copy
import fcntl
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from tma.engine.compilation_hooks import run_compilation_callbacks
from tma.jit.cache import KernelCache, enable_caching


class Kernel(CPUDispatcher):
    cache_directory: Path

    @cached_property
    def lock_path(self) -> Path | None:
        """The file that is locked during compilation, so that other processes wait and load from the disk cache.

        The first access enables that cache. Most kernels are only linked into others, and never need it.
        """
        if not enable_caching(self, self.cache_directory):
            return None
        self._cache.__class__ = KernelCache
        return self.cache_directory / f"{self.py_func.__qualname__}.lock"

    def compile(self, sig: Any) -> Any:
        with ExitStack() as stack:
            with suppress(OSError):  # Some file systems do not support locks.
                if self.lock_path:
                    fcntl.flock(file := stack.enter_context(self.lock_path.open("a")), fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # Otherwise a forked child would keep the lock.
            return super().compile(sig)

    @cached_property
    def _numba_type_(self) -> Any:
        """The Numba type that calling kernels see, which dispatches to a link-only version of this kernel."""
        options = self.targetoptions | {"no_cpython_wrapper": True}
        self._callee = Callee(self.py_func, targetoptions=options, pipeline_class=CalleeCompiler)
        return types.Dispatcher(self._callee)  # This holds only a weak reference to the callee.


class NotifyingCompiler(Compiler):
    """Runs the compilation callbacks. Numba instantiates a compiler only on a cache miss."""

    def define_pipelines(self) -> Any:
        run_compilation_callbacks()
        return super().define_pipelines()


class Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Strip literal types from `args`, so that Numba does not compile a specialisation for each constant."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class CalleeCompiler(Compiler):
    def define_pipelines(self) -> Any:
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen.set_env = lambda *_: None  # There is no machine code to store the environment's address in.
        self.state.library = LinkOnlyLibrary(codegen, self.state.func_id.func_qualname)
        return super().define_pipelines()


class LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Skip optimisation, which runs after linking into the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
