import numpy as np
import pytest

from tma.studies.gravity.batches import WindowExamples, compute_event_traces
from tma.studies.gravity.detection import Detection, detect_objects
from tma.studies.gravity.episodes import Episodes
from tma.studies.gravity.policies import generate_episodes
from tma.studies.gravity.rendering import BACKGROUND_COLOUR, BALL_COLOUR, PADDLE_COLOUR, render_frames
from tma.studies.gravity.world import GRAVITY, RIGHT, STAY, WorldState, compute_reward, replay_actions, unpack_states


def make_episodes(policy="mix", count=20, **world):
    world = {"gravity_axis": "y", "first_sign": "random"} | world
    return generate_episodes(
        {"name": "test", "seed": 1, "world": world, "episodes": [{"policy": policy, "count": count, "steps": 200}]}
    )


def simulate_path(initial_state, action, steps, side_wind=False):
    return unpack_states(replay_actions(np.array([initial_state]), np.full((1, steps), action), side_wind)[0])


@pytest.mark.parametrize("side_wind", [False, True])
@pytest.mark.parametrize("sign", [-1, 1])
def test_free_flight_is_a_parabola_along_one_axis(side_wind, sign):
    path = simulate_path(WorldState(0.5, 0.5, 0.01, 0.01, 0.5, sign), STAY, 10, side_wind)
    parallel, perpendicular = (path.x, path.y) if side_wind else (path.y, path.x)
    np.testing.assert_allclose(np.diff(parallel, 2), sign * GRAVITY)
    np.testing.assert_allclose(np.diff(perpendicular, 2), 0, atol=1e-15)


def test_the_paddle_flips_the_sign_and_drags_the_ball_and_the_floor_does_neither():
    hit, no_hit = (
        simulate_path(WorldState(0.3, 0.14, 0.0, -0.02, paddle_x, -1.0), RIGHT, 5) for paddle_x in (0.3, 0.7)
    )
    assert (hit.sign.tolist(), no_hit.sign.tolist()) == ([-1, 1, 1, 1, 1, 1], [-1] * 6)
    assert (hit.vx[-1], no_hit.vx[-1]) == (pytest.approx(0.35 * 0.03), 0)
    assert min(hit.vy[-1], no_hit.vy[-1]) > 0


@pytest.mark.parametrize(("policy", "original_episode_count", "flips"), [("sticky", 150, 1.05), ("mix", 300, 1.68)])
def test_flips_are_as_common_as_in_the_original_within_its_sampling_error(policy, original_episode_count, flips):
    episodes = make_episodes(policy, 2000)
    flip_counts = np.bincount(episodes.episode_indices, episodes.contacts)
    assert flip_counts.mean() == pytest.approx(flips, abs=2 * flip_counts.std() / np.sqrt(original_episode_count))


def test_episode_depends_only_on_its_index_and_the_first_sign_can_be_fixed():
    small_split, large_split, fixed = make_episodes(count=3), make_episodes(), make_episodes(first_sign="fixed")
    np.testing.assert_array_equal(small_split.states, large_split.states[: len(small_split.states)])
    assert [set(unpack_states(e.states[e.starts[:-1]]).sign) for e in (large_split, fixed)] == [{-1, 1}, {-1}]


def test_flips_do_not_cross_episode_boundaries():
    states = np.zeros((7, 6))
    states[:, -1] = [1, -1, -1, -1, 1, 1, -1]
    episodes = Episodes(np.array([0, 4, 7]), states, np.zeros(7, int))
    assert np.flatnonzero(episodes.contacts).tolist() == [0, 5]
    assert episodes.frames_since_flip.tolist() == [-1, 0, 1, 2, -1, -1, 0]


def test_frames_have_expected_colours_and_subpixel_positions():
    frame = render_frames(np.array([WorldState(0.25, 0.75, 0, 0, 0.5, 1)], float), 64)[0]
    assert [tuple(frame[pixel]) for pixel in ((16, 16), (63, 32), (40, 40))] == [
        BALL_COLOUR,
        PADDLE_COLOUR,
        BACKGROUND_COLOUR,
    ]
    states = make_episodes(count=2).states
    expected = unpack_states(states := states[unpack_states(states).y > 0.16])
    detected = Detection(*detect_objects(render_frames(states, 32) / 255).T)
    np.testing.assert_allclose(detected[:3], (expected.x, expected.y, expected.paddle_x), atol=0.1 / 32)
    assert detected.well_formed.all()


def test_an_absent_or_split_ball_is_not_well_formed():
    one, other = render_frames(np.array([WorldState(x, 0.5, 0, 0, 0.5, 1) for x in (0.2, 0.8)], float), 32) / 255
    detected = Detection(
        *detect_objects(np.array([np.full_like(one, np.divide(BACKGROUND_COLOUR, 255)), (one + other) / 2])).T
    )
    assert (np.isnan(detected.x[0]), detected.well_formed.tolist()) == (True, [0, 0])


def test_training_targets_align_with_their_input_frame_and_action():
    episodes = make_episodes()
    posteriors = np.stack([episodes.states, np.full_like(episodes.states, -np.inf)], axis=1)
    examples = WindowExamples(episodes, posteriors, {"window_frames": 128, "window_stride": 8, "train_seed": 1})
    assert len(examples.get_lengths(0)) == 20 * 10
    batch = examples.get_batch(np.arange(0, 200, 7), 0)
    inputs, targets = batch.inputs.reshape(-1, 9), batch.targets.reshape(-1, 12)
    states, next_states = replay_actions(inputs[:, :6].copy(), inputs[:, None, 6:].argmax(axis=-1), False).swapaxes(
        0, 1
    )
    flips = unpack_states(states).sign != unpack_states(next_states).sign
    expected = np.column_stack(
        [next_states - states, flips, compute_reward(next_states), unpack_states(states).sign > 0]
    )
    np.testing.assert_allclose(targets[:, :9], expected, atol=1e-6)
    assert flips.sum() > 10


def test_the_trace_of_an_event_starts_on_the_frame_after_it():
    trace = compute_event_traces(np.array([[False, True, False, False]]))[0, :, 0]
    np.testing.assert_allclose(trace, [0, 0, 1, np.exp(-1 / 4)])
