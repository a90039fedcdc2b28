"""Jobs that push to one bare repository, each from a separate clone."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.helpers.workspaces import run_git, wait_until
from tma.engine import rate_limited_push
from tma.engine.branch_names import get_checkpoint_branch, parse_checkpoint_source_ref
from tma.engine.rate_limited_push import Pusher, mirror_checkpoints
from tma.engine.remote import Remote


@pytest.fixture
def create_remote(tmp_path):
    run_git(tmp_path, "init", "--bare", "remote")
    run_git(tmp_path / "remote", "config", "core.logAllRefUpdates", "always")
    numbers = itertools.count()

    def clone_repository():
        run_git(tmp_path, "clone", "remote", name := f"job{next(numbers)}")
        return Remote(tmp_path / name, "origin")

    return clone_repository


def make_refspec_factory(remote, name):
    def build_refspecs():
        tip = remote.fetch_branch("shared")
        return [f"{remote.create_commit({name: b''}, name, [tip] if tip else [])}:refs/heads/shared"]

    return build_refspecs


def test_parallel_jobs_respect_the_push_interval_and_lose_no_commit(create_remote, tmp_path, monkeypatch):
    sleeps, interval_s = [], 3
    # The fake clock advances by 1 s per sleep, so a slow machine cannot satisfy the interval by accident.
    monkeypatch.setattr(rate_limited_push, "time", SimpleNamespace(time=lambda: len(sleeps), sleep=sleeps.append))

    def run_job(name, remote):
        for number in "12":
            Pusher(remote, interval_s).push(make_refspec_factory(remote, name + number))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run_job, "abc", [create_remote() for _ in range(3)]))

    pushes = run_git(tmp_path / "remote", "log", "--walk-reflogs", "--format=%H", "last-push").split()
    times = [float(run_git(tmp_path / "remote", "show", f"{commit}:time")) for commit in pushes]
    assert len(times) == 6 and min(later - earlier for later, earlier in itertools.pairwise(times)) >= interval_s
    assert run_git(tmp_path / "remote", "ls-tree", "--name-only", "shared").split() == [
        "a1",
        "a2",
        "b1",
        "b2",
        "c1",
        "c2",
    ]


def test_a_job_that_loses_the_race_pushes_nothing(create_remote):
    slow, fast = create_remote(), create_remote()

    def push_competitor_first():
        Pusher(fast, 0).push(make_refspec_factory(fast, "first"))
        return [f"{slow.create_commit({}, 'Late')}:refs/heads/late"]

    assert not Pusher(slow, 0).push_if_idle(push_competitor_first)
    assert slow.list_branches() == ["last-push", "shared"]


def test_a_future_timestamp_does_not_block_pushes(create_remote, monkeypatch):
    remote, tomorrow = create_remote(), time.time() + 86_400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: tomorrow)
        Pusher(remote, 12).push(make_refspec_factory(remote, "early"))
    assert Pusher(remote, 12).push_if_idle(make_refspec_factory(remote, "next"))
    assert not Pusher(remote, 12).push_if_idle(make_refspec_factory(remote, "too-soon"))


def test_a_checkpoint_is_pushed_while_training_and_at_the_end_but_never_twice(create_remote):
    job, observer, files = create_remote(), create_remote(), [{"state": b"1"}]
    with mirror_checkpoints(lambda: files[-1], "mirror", Pusher(job, 0), pytest.fail):
        wait_until(lambda: time.sleep(0.1) or "mirror" in observer.list_branches())
        files.append({"state": b"2"})
    assert observer.read_files(observer.fetch_branch("mirror")) == {"state": b"2"}
    last_push = observer.fetch_branch("last-push")
    with mirror_checkpoints(lambda: files[-1], "mirror", Pusher(create_remote(), 0), pytest.fail):
        pass
    assert observer.fetch_branch("last-push") == last_push


@pytest.mark.parametrize("model", ["m.", "m.lock", "a..b", "網" * 48 + "@" + "+".join(["units=" + "8" * 54] * 3)])
def test_every_model_has_a_checkpoint_branch(create_remote, model):
    remote, name = create_remote(), get_checkpoint_branch("train/a", "a", model)
    Pusher(remote, 0).push(lambda: [f"{remote.create_commit({}, 'Empty')}:refs/heads/{name}"])
    assert name in remote.list_branches() and parse_checkpoint_source_ref(name) == "train/a"
