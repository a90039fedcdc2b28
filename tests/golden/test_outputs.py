import pytest

from tests.golden.outputs import KINDS, is_close, read_golden_outputs

# Each of these takes over 20 s to compile, or to wait for the contract test that is compiling it.
SLOW_KINDS = ("estimator/imm/frequency", "estimator/range_parameterised/frequency")
PARAMETERS = [pytest.param(name, marks=pytest.mark.slow) if name in SLOW_KINDS else name for name in KINDS]


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_kind_computes_what_its_revision_did(name):
    (revision, compute), golden = KINDS[name], read_golden_outputs().get(name, {})
    assert golden.get("revision") == revision, "This kind or revision is new. Run `make golden`."
    assert is_close(compute(), golden["numbers"]), "If intended, increment the revision and run `make golden`."
