"""Prepare this checkout and the latest release to run with this environment's libraries."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.timing import REPOSITORY, run_command

RELEASE, COMMIT = "0.2.0", "083cf57"


@contextmanager
def prepare_versions() -> Iterator[tuple[Path, Path]]:
    """Yield both versions' directories, byte-compiled as if installed. The release needs a full git clone."""
    with tempfile.TemporaryDirectory(prefix="tma-release-") as directory:
        run_command("git", "-C", REPOSITORY, "archive", "--output", f"{directory}/release.tar", COMMIT)
        run_command("tar", "-xf", f"{directory}/release.tar", "-C", directory)
        run_command(sys.executable, "-m", "compileall", "-q", REPOSITORY / "tma", f"{directory}/tma")
        yield REPOSITORY, Path(directory)


def start_worker(checkout: Path, code: str) -> subprocess.Popen:
    """Run Python `code` with the tma of `checkout`, with text pipes for its input and output."""
    environment, pipe = os.environ | {"PYTHONPATH": str(checkout)}, subprocess.PIPE
    return subprocess.Popen([sys.executable, "-P", "-c", code], stdin=pipe, stdout=pipe, env=environment, text=True)
