import numpy as np
import pytest

from tma.errors import Refusal
from tma.learning.convolutional import Convolutional
from tma.learning.feed_forward import FeedForward
from tma.learning.network import assign_values, build_network
from tma.learning.recurrent import Bidirectional, Recurrent
from tma.learning.stepping import stepper_for
from tma.learning.transformer import Transformer

CONTEXT_ROWS = 6
SHAPE = {"dense_units": 5, "mixing_layers": 2, "units": 7, "layers": 2, "hidden_units": [6], "ablated_channels": [2]}
SHAPE |= {"filters": 4, "kernel_rows": 3, "conv_layers": 2}
SHAPE |= {"width": 8, "blocks": 2, "heads": 2, "inner_width": 8, "context_rows": CONTEXT_ROWS}
INPUTS = np.random.default_rng(0).standard_normal((3, 20, 4), np.float32)
LENGTHS = np.full(3, 20)


def make_random_network(backbone):
    network, rng = build_network(backbone, SHAPE, 4, 3, seed=0), np.random.default_rng(1)
    assign_values(network.weights, [rng.normal(0, 0.4, weight.shape) for weight in network.weights])
    return network


@pytest.fixture(scope="module")
def transformer():
    return stepper_for(make_random_network(Transformer))


@pytest.mark.parametrize("backbone", [Recurrent, Transformer, FeedForward, Convolutional])
def test_stepping_agrees_with_the_parallel_pass_also_beyond_the_context(backbone, transformer):
    stepper = transformer if backbone is Transformer else stepper_for(make_random_network(backbone))
    parallel = stepper.run_sequence(INPUTS)
    np.testing.assert_allclose(parallel.outputs, stepper.network(INPUTS, LENGTHS), rtol=0, atol=1e-5)
    for start in (0, 9):
        memory = stepper.build_memory(INPUTS[:, :start])
        for row in range(start, 20):
            response, memory = stepper.run_step(memory, INPUTS[:, row])
            for actual, expected in zip(response, parallel, strict=True):
                np.testing.assert_allclose(actual, expected[:, row], rtol=0, atol=1e-5)
    for channel, affects_output in ((2, False), (1, True)):
        changed = stepper.run_sequence(INPUTS + (np.arange(4) == channel))
        assert (changed.outputs != parallel.outputs).any() == affects_output


def test_receptive_field_equals_context_rows(transformer):
    changed = INPUTS + (np.arange(20) == 8)[:, None]
    is_changed = (transformer.run_sequence(changed).hidden != transformer.run_sequence(INPUTS).hidden).any(axis=(0, 2))
    assert np.flatnonzero(is_changed).tolist() == list(range(8, 8 + CONTEXT_ROWS))


def test_positions_count_from_the_start_of_the_window(transformer):
    late, early = transformer.run_sequence(INPUTS).hidden[:, 7:], transformer.run_sequence(INPUTS[:, 7:]).hidden
    np.testing.assert_allclose(late[:, CONTEXT_ROWS - 1 :], early[:, CONTEXT_ROWS - 1 :], atol=1e-5)
    same_rows = transformer.run_sequence(np.ones_like(INPUTS)).hidden
    assert np.abs(same_rows[:, 0] - same_rows[:, 1]).max() > 1e-2


def test_training_uses_disjoint_windows(transformer):
    window_outputs = [
        transformer.run_sequence(INPUTS[:, start : start + CONTEXT_ROWS]).outputs
        for start in range(0, 20, CONTEXT_ROWS)
    ]
    training_outputs = transformer.network(INPUTS, LENGTHS, training=True)
    np.testing.assert_allclose(training_outputs, np.concatenate(window_outputs, axis=1), atol=1e-5)


def test_non_causal_backbone_has_no_stepper():
    with pytest.raises(ValueError, match="causal"):
        stepper_for(build_network(Bidirectional, SHAPE | {"layers": 1}, 4, 3, seed=0))


def test_out_of_range_ablated_channel_is_rejected():
    with pytest.raises(Refusal, match="from 0 to 1, found 2"):
        build_network(FeedForward, SHAPE, 2, 3, seed=0)
