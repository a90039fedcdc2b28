"""The environment of a run: git commit, CPU and library versions."""

import os
import platform
import subprocess
from pathlib import Path

from tma import __version__
from tma.engine.descriptions import Environment
from tma.engine.libraries import NUMERICAL_LIBRARIES, get_library_version

MAX_JOBS = 1024
RESULT_PATHS = ("experiments", "registry/spent", "registry/used")


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_environment(workspace: Path) -> Environment:
    """Return the environment. Files that tma writes (records and the usage log) do not count towards `git_dirty`."""
    commit = _capture_output("git", "-C", str(workspace), "rev-parse", "HEAD")
    status = ("--no-optional-locks", "status", "--porcelain", "--", ".", *(f":!{path}" for path in RESULT_PATHS))
    return {
        "git_commit": commit,
        "git_dirty": bool(_capture_output("git", "-C", str(workspace), *status)) if commit else None,
        "cpu_model": get_cpu_model(),
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "libraries": {"tma": __version__} | {name: get_library_version(name) for name in NUMERICAL_LIBRARIES},
    }


def get_cpu_model() -> str:
    """Return the CPU's name with its family and model numbers, because virtual machines often report a generic name."""
    if platform.system() != "Linux":
        return _capture_output("sysctl", "-n", "machdep.cpu.brand_string") or platform.processor()
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu_info = {key.strip(): value.strip() for key, _, value in lines}
    numbers = ", ".join(f"{key} {cpu_info[key]}" for key in ("cpu family", "model", "CPU part") if key in cpu_info)
    return f"{cpu_info.get('model name', platform.machine())} ({numbers})"


def _capture_output(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
