import os
import subprocess

import pytest

from tma.engine.open_monitor import OpenMonitor


def test_only_the_accesses_of_this_process_are_reported(tmp_path):
    root, events = tmp_path / "workspace", set()
    for name in ("workspace/deep/own", "workspace/other", "workspace/ignored/own", "target"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (root / "link").symlink_to(tmp_path / "target")
    try:
        monitor = OpenMonitor(str(root), lambda path: "ignored" not in path, lambda *event: events.add(event))
    except OSError:
        pytest.skip("fanotify is unavailable.")
    subprocess.run(["cat", root / "other"], check=True)
    for name in ("deep/own", "ignored/own", "link"):
        os.close(os.open(root / name, os.O_RDONLY))
    (root / "output").write_text("text")
    monitor.flush_events()
    expected = {("opened", f"{root}/deep/own"), ("opened", f"{root}/link"), ("modified", f"{root}/output")}
    assert events - {("opened", f"{root}/output")} == expected
