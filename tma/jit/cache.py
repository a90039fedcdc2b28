"""A disk cache of machine code that is invalidated by an edit to any file that a kernel imports."""

import hashlib
import os
import pickle
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, UserProvidedCacheLocator
from numba.core.runtime import rtsys

from tma.engine.import_graph import get_cache_directory
from tma.engine.source_digests import load_cached_closure

_config_lock = threading.Lock()


class CacheLocator(UserProvidedCacheLocator):
    """Omits paths and timestamps, so that all installations of the same sources share one cache directory."""

    @classmethod
    def get_suitable_cache_subpath(cls, file: str) -> str:
        return Path(file).parent.name

    def get_source_stamp(self) -> str:
        return "in the directory's name"

    def ensure_cache_path(self) -> None:
        with suppress(OSError):  # Numba would refuse to compile the function.
            super().ensure_cache_path()


class VerifiedCacheFile(IndexDataCacheFile):
    """Treats a corrupt index or entry as a cache miss, and skips an entry that cannot be written.

    Each entry has a checksum, because corrupt machine code can still unpickle. It also has its key, because a rebuilt
    index can refer to the file of another signature.
    """

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling corrupt data can raise any exception.
            checksum, payload = super().load(key)
            if hashlib.sha256(payload).digest() == checksum:
                stored_key, data = pickle.loads(payload)
                return data if stored_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((key, data))
        with suppress(OSError):
            super().save(key, (hashlib.sha256(payload).digest(), payload))

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


class KernelCache(FunctionCache):
    """Loads machine code without importing Numba's implementations of NumPy and Python, which only compilation needs.

    Those take a quarter of a second. They also define the symbols of `hash`, so a kernel must not hash anything.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def enable_caching(compiled: Any, directory: Path) -> bool:
    """Cache a Numba function in `directory`, which is from `locate_cache`. Return whether that is writable."""
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):
        return False
    with _config_lock:  # Numba reads these from its global configuration.
        config = numba.config
        previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(directory), f"{__name__}.CacheLocator"
        try:
            compiled.enable_caching()
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous
    compiled._cache._cache_file.__class__ = VerifiedCacheFile  # Numba has no option that selects this class.
    return True


@cache
def locate_cache(source_file: str) -> Path:
    """Return the directory that is named by the digest of `source_file` and its imports."""
    digests = numba.__version__ + "".join(sorted(load_cached_closure([Path(source_file)])["files"].values()))
    return get_cache_directory() / hashlib.sha256(digests.encode()).hexdigest()[:16]
