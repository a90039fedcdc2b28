import pytest

import tma
from tests.helpers.workspaces import REPOSITORY, ScratchWorkspace

SMALL_PLAN = """
schema_version: 1
id: small
dataset:
  seed: 9005
  ranges: {extends: iter3, samples: [90, 96], bearing_sigma_deg: 1}
  splits: {validation: 16}
estimators: {classical: {kind: least_squares}}
evaluations: [{split: validation}]
"""


@pytest.fixture(scope="session")
def warm_workspace(tmp_path_factory):
    created = ScratchWorkspace.from_fixtures(tmp_path_factory.mktemp("warm") / "space")
    tma.pin(created.write("plans/small.yaml", SMALL_PLAN))
    tma.apply(created.root / "plans/small.yaml", page=False)
    return created


@pytest.fixture
def workspace(warm_workspace, tmp_path, monkeypatch):
    """A workspace whose store already contains the data and the self-test of `plans/small.yaml`."""
    created = warm_workspace.copy(tmp_path / "space", "experiments")
    monkeypatch.chdir(created.root)
    return created


@pytest.fixture
def released(tmp_path, monkeypatch):
    """See `test_format_version_1.py`."""
    workspace = ScratchWorkspace(REPOSITORY / "tests/fixtures/released").copy(tmp_path / "released")
    (workspace.root / "store").rename(workspace.root / ".tma")
    monkeypatch.chdir(workspace.root)
    return workspace
