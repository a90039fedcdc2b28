"""Git pushes with one rate limit for all of a repository's CI jobs.

The remote is the jobs' only shared state. Each push therefore also writes a timestamp to the branch `last-push` by
compare-and-swap: git accepts the atomic push only if that branch is unchanged since the job fetched it.
"""

import itertools
import math
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tma.engine.remote import Remote
from tma.errors import Failure

LAST_PUSH_BRANCH = "last-push"
PUSH_INTERVAL_S = 12  # Five pushes a minute. GitHub recommends at most six per repository.
IDLE_INTERVALS = 3  # A low-priority push waits for this many idle intervals, so that required pushes go first.
MIRROR_PERIOD_INTERVALS = 5
MAX_BACKOFF_INTERVALS = 16
MAX_FAILURES = 3

# Returns git refspecs, or an empty sequence if there is nothing to push. It is called again for each attempt, so that
# it can build on commits that other jobs have pushed in the meantime.
RefspecFactory = Callable[[], Sequence[str]]


@dataclass(frozen=True)
class Pusher:
    remote: Remote
    interval_s: float

    def push(self, build_refspecs: RefspecFactory) -> None:
        """Push when the rate limit allows, retrying with randomised quadratic backoff to avoid collisions."""
        failure_count = 0
        for attempt in itertools.count(1):
            try:
                if self._push_once(build_refspecs, self.interval_s):
                    return
            except Failure:
                if (failure_count := failure_count + 1) == MAX_FAILURES:
                    raise
            time.sleep(random.uniform(0, self.interval_s * min(attempt**2, MAX_BACKOFF_INTERVALS)))

    def push_if_idle(self, build_refspecs: RefspecFactory) -> bool:
        return self._push_once(build_refspecs, IDLE_INTERVALS * self.interval_s)

    def _push_once(self, build_refspecs: RefspecFactory, min_idle_s: float) -> bool:
        """Attempt a push. Return False if another job has pushed within `min_idle_s`, or wins the race."""
        remote, last_ref = self.remote, f"refs/heads/{LAST_PUSH_BRANCH}"
        last_commit = remote.fetch_branch(LAST_PUSH_BRANCH)
        last_time = float(remote.read_files(last_commit).get("time", -math.inf))
        if abs(time.time() - last_time) < min_idle_s:  # abs(): a timestamp from a fast clock must not block pushes.
            return False
        if refspecs := build_refspecs():
            # The unique message gives different commits to two jobs with equal timestamps.
            new_commit = remote.create_commit({"time": f"{time.time()}\n".encode()}, f"Take the turn {uuid.uuid4()}")
            options = ("--quiet", "--atomic", f"--force-with-lease={last_ref}:{last_commit or ''}")
            try:
                remote.run_git("push", *options, "--", remote.name, f"{new_commit}:{last_ref}", *refspecs)
            except Failure:
                # Even with `--atomic`, git updates the timestamp when it rejects another commit for missing history.
                if remote.fetch_branch(LAST_PUSH_BRANCH) in (last_commit, new_commit):
                    raise
                return False
        return True


@contextmanager
def mirror_checkpoints(
    read_latest: Callable[[], Mapping[str, bytes]], branch: str, pusher: Pusher, log_message: Callable[[str], None]
) -> Iterator[None]:
    """Force-push the latest checkpoint to `branch`: periodically (best effort) during the block, and always on exit."""
    remote, stop = pusher.remote, threading.Event()
    pushed: Mapping[str, bytes] = remote.read_files(remote.fetch_branch(branch))

    def build_refspecs(files: Mapping[str, bytes]) -> list[str]:
        return [f"+{remote.create_commit(files, 'Keep a checkpoint')}:refs/heads/{branch}"]

    def push_periodically() -> None:
        nonlocal pushed
        # The jitter stops one job from always pushing first.
        while not stop.wait(random.uniform(0.5, 1.5) * max(MIRROR_PERIOD_INTERVALS * pusher.interval_s, 1)):
            try:
                if (files := read_latest()) and files != pushed and pusher.push_if_idle(partial(build_refspecs, files)):
                    pushed = files
            except Failure as failure:  # The next attempt may succeed. Only the final push is required.
                log_message(f"A checkpoint was not pushed: {failure}")

    thread = threading.Thread(target=push_periodically)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if (files := read_latest()) and files != pushed:
            pusher.push(partial(build_refspecs, files))
