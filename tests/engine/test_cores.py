import pytest

import tma
from tma.engine.interpreter import open_interpreter
from tma.engine.stage import Stage


@pytest.mark.parametrize(("jobs", "cores"), [(1, "1"), (3, "3")])
def test_a_workers_core_limit_includes_exactly_the_idle_cores(workspace, jobs, cores):
    stage = Stage("alone", "tests.helpers.stub_stages:write_core_limit", threads=1)
    with open_interpreter(tma.load_plan("plans/classical.yaml").context, jobs=jobs) as run:
        assert run.run({stage.name: stage}, {})
    assert (run.outcomes[stage.name].entry.directory / "cores").read_text() == cores
