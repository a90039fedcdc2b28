"""Environment variables as inputs of user code.

A value may be a secret, so it is identified by a fingerprint: an HMAC whose key never leaves the user's cache
directory. Without that key, a fingerprint can neither be reversed nor be used to test a guess.
"""

import hmac
import os
import re
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from tma.engine.canonical import write_atomically
from tma.engine.import_graph import get_cache_directory

ALL_VARIABLES = "*"  # The name that is traced when user code iterates over the environment.
THREAD_VARIABLES = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
# These prefixes select TensorFlow, NumPy and BLAS kernels, so inheriting them could give other bits under the same key.
NUMERICAL_VARIABLES = ("TF_", "XLA_", "KERAS_", "ONEDNN_", "DNNL_", "OPENBLAS_", "MKL_CBWR", "MKL_ENABLE_", "NPY_")
# These point to an empty directory, so that Keras finds no `keras.json` and user Numba kernels find no stale cache.
SCRATCH_VARIABLES = ("TMA_SCRATCH", "TMPDIR", "KERAS_HOME", "NUMBA_CACHE_DIR")
FIXED_VARIABLES = {
    "KERAS_BACKEND": "tensorflow",
    # Without these, glibc returns each step's large tensors to the system, and faults them in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_MMAP_THRESHOLD_": str(2**28),
    "MALLOC_ARENA_MAX": "1",  # A per-thread arena cannot retain a block larger than 64 MB.
}
_RUNNER_VARIABLES = {*THREAD_VARIABLES, *SCRATCH_VARIABLES, *FIXED_VARIABLES, "PYTHONPATH", "CUDA_VISIBLE_DEVICES"}
_SESSION_VARIABLES = re.compile(
    r"""_|USER|USERNAME|LOGNAME|LNAME|MAIL|HOST|HOSTNAME|SHELL|SHLVL|PWD|OLDPWD|TMP|TEMP|EDITOR|PAGER|LANG|LANGUAGE|TZ
    |COLUMNS|LINES|DISPLAY|WINDOWID|STY|CI|MPLBACKEND|MPLCONFIGDIR|HOME|PATH|(LD|DYLD)_\w+|(CUDA|JAVA)_(HOME|PATH)
    |(COLOR)?TERM\w*|TMUX\w*|(NO|FORCE)_COLOR|LS_COLORS|PYTHON\w+|VIRTUAL_ENV\w*|\w+_(PROXY|proxy|CA_BUNDLE)
    |(LC|XDG|SSH|SSL|DBUS|WAYLAND|CONDA|PYENV|PIP|UV|PYTEST|JPY|VSCODE|GITHUB|RUNNER|SLURM|PBS)_\w+""",
    re.VERBOSE,
)
_KEY_BYTES = 32
_MIN_MASKED_LENGTH = 4
_key_lock = threading.Lock()


def is_inherited(name: str) -> bool:
    """Return whether a worker's value of `name` is the user's, rather than one that the runner sets or removes."""
    return name not in _RUNNER_VARIABLES and not name.startswith(NUMERICAL_VARIABLES)


def is_session_variable(name: str) -> bool:
    """Return whether `name` describes the host or login session. It is an input only if user code reads it by name."""
    return bool(_SESSION_VARIABLES.fullmatch(name))


def compute_fingerprints(environment: Mapping[str, str]) -> dict[str, str]:
    """Return "<key identifier>:<HMAC>" for each inherited variable in `environment`."""
    key = load_fingerprint_key()

    def compute_hmac(text: str) -> str:
        return hmac.digest(key, os.fsencode(text), "sha256").hex()[:16]

    key_id = compute_hmac("")[:8]
    inherited = filter(is_inherited, environment)
    return {name: f"{key_id}:{compute_hmac(f'{name}={environment[name]}')}" for name in inherited}


def select_fingerprints(names: Collection[str], fingerprints: Mapping[str, str]) -> dict[str, str | None]:
    """Return the fingerprint of each variable in `names`, or None if it is unset."""
    iterated = [name for name in fingerprints if not is_session_variable(name)] if ALL_VARIABLES in names else []
    return {name: fingerprints.get(name) for name in sorted({*names, *iterated})}


def mask_values(text: str, names: Iterable[str]) -> str:
    """Replace the value of each variable in `names` with "${name}". Code may test whether a secret is a path."""
    for name in names:
        if len(value := os.environ.get(name, "").strip("/")) >= _MIN_MASKED_LENGTH and f"${{{name}}}" not in text:
            text = text.replace(value, f"${{{name}}}")
    return text


def expand_values(text: str, names: Iterable[str]) -> str:
    """The inverse of `mask_values`."""
    for name in reversed(list(names)):
        text = text.replace(f"${{{name}}}", os.environ.get(name, "").strip("/"))
    return text


def has_same_key(first_fingerprint: str, second_fingerprint: str) -> bool:
    return first_fingerprint.partition(":")[0] == second_fingerprint.partition(":")[0]


def load_fingerprint_key() -> bytes:
    """Return the user's HMAC key, creating it on first use. If it cannot be saved, it lasts only for this process."""
    with _key_lock:
        return _load_key(get_cache_directory() / "private" / "fingerprint.key")


@cache
def _load_key(path: Path) -> bytes:
    with suppress(OSError):
        if len(key := path.read_bytes()) == _KEY_BYTES:
            return key
    key = os.urandom(_KEY_BYTES)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, key)
    return key
