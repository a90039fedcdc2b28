"""Progress on stderr: bars on a terminal, and plain lines elsewhere."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tma.engine.listener import Listener

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOG_INTERVAL_S = 20


class LineProgressListener(Listener):
    def __init__(self) -> None:
        self._first_progress: dict[str, tuple[float, float]] = {}
        self._last_print_time: dict[str, float] = {}

    def format_remaining_time(self, name: str, fraction: float) -> str:
        """Extrapolate from the rate since the first progress update, which excludes start-up time and resumed work."""
        if not fraction:
            return ""
        start_time, first_fraction = self._first_progress.setdefault(name, (time.monotonic(), fraction))
        if fraction <= first_fraction:
            return ""
        minutes, seconds = divmod(
            round((time.monotonic() - start_time) * (1 - fraction) / (fraction - first_fraction)), 60
        )
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"

    def progress(self, name: str, fraction: float, note: str) -> None:
        now, remaining = time.monotonic(), self.format_remaining_time(name, fraction)
        if now - self._last_print_time.setdefault(name, now) >= LOG_INTERVAL_S:
            self._last_print_time[name] = now
            self.say(", ".join(filter(None, (f"{name}: {fraction:.0%}", remaining, note))))

    def finished(self, name: str, status: str, seconds: float) -> None:
        if status != "cached":
            self.say(f"{name}: {status}" + f" in {seconds:.1f} s" * (status == "ran"))

    def say(self, text: str) -> None:
        sys.stderr.write(text + "\n")


class BarProgressListener(LineProgressListener):
    def __init__(self, bars: "Progress") -> None:
        super().__init__()
        self._bars, self._lock = bars, threading.Lock()
        self._tasks: dict[str, TaskID] = {}

    def progress(self, name: str, fraction: float, note: str) -> None:
        note = "  ".join(filter(None, (self.format_remaining_time(name, fraction), note)))
        with self._lock:
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task(name, total=1, note="")
            self._bars.update(self._tasks[name], completed=fraction, note=note)

    def finished(self, name: str, status: str, seconds: float) -> None:
        with self._lock:
            if name in self._tasks:
                self._bars.remove_task(self._tasks.pop(name))
        super().finished(name, status, seconds)

    def say(self, text: str) -> None:
        self._bars.console.print(text, markup=False, highlight=False)


@contextmanager
def show_progress() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield LineProgressListener()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(24), TaskProgressColumn(), TextColumn("{task.fields[note]}")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bars:
        yield BarProgressListener(bars)


def install_stop_handlers() -> threading.Event:
    """Return an event that the first SIGINT or SIGTERM sets, to request a graceful stop.

    A second SIGINT terminates the process, and its workers exit with it.
    """
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, request_stop)
    return stop
