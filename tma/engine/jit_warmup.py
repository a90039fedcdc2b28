"""JIT warm-up. Numba compiles on one core, so a second process compiles later kernels into the disk cache."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tma.engine.compilation_hooks import on_first_compilation
from tma.engine.environment import count_usable_cores
from tma.engine.job import import_object


@contextmanager
def warm_up_kernels(function: str, *arguments: object, jobs: int | None = None) -> Iterator[None]:
    """On the first JIT cache miss, call `function` ("module:function") in a subprocess, if a second core is available.

    `function` runs the kernels that will be needed later on toy data. It affects only the run time.
    """

    def start_process() -> None:
        command = [sys.executable, "-P", "-m", __name__, function, json.dumps(arguments)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with suppress(OSError):
            process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)

    with ExitStack() as stack:
        if min(jobs or 2, count_usable_cores()) > 1:
            stack.enter_context(on_first_compilation(start_process))
        yield


if __name__ == "__main__":
    import gc

    gc.disable()  # Compilation allocates many objects, and cycle detection would take 10% of its time.
    import_object(sys.argv[1])(*json.loads(sys.argv[2]))
