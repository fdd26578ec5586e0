import math

import numpy as np
import pytest

from workers.environments.actions import ActionSpec
from workers.learners.distributions import (
    allocate_evaluation,
    build_distribution,
    evaluate_actions,
    sample_actions,
    select_modes,
)

SAMPLE_COUNT = 20_000


def to_columns(values, count=1):
    return np.repeat(np.float32(values).reshape(-1, 1), count, axis=1)


def evaluate(spec, outputs, action, masks=(), log_std=0):
    """Return one sample's log-probability, its gradient, and the gradient of the entropy."""
    result = allocate_evaluation(spec, capacity=1)
    evaluate_actions(
        build_distribution(spec, log_std), *map(to_columns, (outputs, [1], masks, action)), 1, result
    )
    return result.log_probs[0], result.log_prob_gradients[:, 0], result.entropy_gradients[:, 0]


def sample(spec, outputs, masks=(), log_std=0):
    actions, env_actions = np.zeros((2, spec.dimension_count, SAMPLE_COUNT), np.float32)
    arrays = (to_columns(values, SAMPLE_COUNT) for values in (outputs, [1], masks))
    sample_actions(tuple(build_distribution(spec, log_std)), *arrays, 1, 0, 1, actions, env_actions)
    return actions, env_actions


def select(spec, outputs, epsilon, masks=()):
    actions = np.zeros((spec.dimension_count, SAMPLE_COUNT), np.float32)
    arrays = (to_columns(values, SAMPLE_COUNT) for values in (outputs, masks))
    select_modes(tuple(build_distribution(spec)), *arrays, epsilon, 1, 0, actions)
    return actions


def get_frequencies(actions, size):
    return np.bincount(actions.astype(int), minlength=size) / len(actions)


def test_masked_categorical_worked_by_hand():
    # The probabilities are 1/4, 3/4 and 0.
    log_prob, gradient, entropy_gradient = evaluate(
        ActionSpec.discrete(3), [0, math.log(3), 50], [1], masks=[1, 1, 0]
    )
    assert log_prob == pytest.approx(math.log(0.75))
    assert gradient == pytest.approx([-0.25, 0.25, 0], abs=1e-6)
    slope = 0.25 * 0.75 * math.log(3)
    assert entropy_gradient == pytest.approx([slope, -slope, 0], abs=1e-6)


def test_multi_discrete_dimensions_are_independent():
    log_prob, _, _ = evaluate(ActionSpec.multi_discrete([2, 3]), [7, 7, -1, -1, -1], [1, 2])
    assert log_prob == pytest.approx(-math.log(6))


def test_bernoulli_worked_by_hand():
    log_prob, gradient, _ = evaluate(ActionSpec.multi_binary(2), [math.log(3), 0], [0, 1])
    assert log_prob == pytest.approx(math.log(0.25 * 0.5))
    assert gradient == pytest.approx([-0.75, 0.5])


def test_gaussian_worked_by_hand_for_an_action_outside_the_bounds():
    # The z-score is (7 - 1) / 2 = 3. The gradients are with respect to the mean and the variance.
    log_prob, gradient, entropy_gradient = evaluate(ActionSpec.box([-1], [1]), [1], [7], log_std=math.log(2))
    assert log_prob == pytest.approx(-4.5 - math.log(2 * math.sqrt(2 * math.pi)))
    assert gradient == pytest.approx([1.5, 1])
    assert entropy_gradient == pytest.approx([0, 1 / 8])


def test_a_sample_with_no_allowed_choice_stays_finite():
    log_prob, gradient, entropy_gradient = evaluate(ActionSpec.discrete(2), [1, 2], [0], masks=[0, 0])
    assert np.isfinite([log_prob, *gradient, *entropy_gradient]).all()


def test_sampled_choices_follow_the_masked_probabilities():
    outputs, masks = np.log([1, 3, 1, 100, 4]), [1, 1, 1, 0, 1]
    (first, second), _ = sample(ActionSpec.multi_discrete([2, 3]), outputs, masks)
    assert get_frequencies(first * 3 + second, 6) == pytest.approx([0.05, 0, 0.2, 0.15, 0, 0.6], abs=0.01)
    assert not (second == 1).any()


def test_sampled_box_actions_are_rescaled_and_clipped_for_the_environment_only():
    spec = ActionSpec.box([0, 3], [10, math.inf])
    actions, env_actions = sample(spec, [0.5, 0], log_std=math.log(2))
    assert actions.mean(axis=1) == pytest.approx([0.5, 0], abs=0.05)
    np.testing.assert_allclose(np.cov(actions), 4 * np.eye(2), atol=0.15)
    expected = [np.clip(5 + 5 * actions[0], 0, 10), np.maximum(3 + actions[1], 3)]
    np.testing.assert_allclose(env_actions, expected, atol=1e-5)


def test_noise_octaves_are_correlated_over_time_and_keep_the_variance():
    distribution = tuple(build_distribution(ActionSpec.box([-1], [1]), math.log(2)))
    actions = np.zeros((5, 1, SAMPLE_COUNT), np.float32)
    outputs, latents, masks = (to_columns(values, SAMPLE_COUNT) for values in ([0], [1], []))
    for step, step_actions in enumerate(actions):
        sample_actions(distribution, outputs, latents, masks, 1, step, 3, step_actions, step_actions.copy())
    # Steps 1 to 4 share 2, 1, 1 and 0 of their 3 octaves with step 0.
    expected = 4 * np.array([3, 2, 1, 1, 0]) / 3
    np.testing.assert_allclose(np.cov(actions[:, 0])[0], expected, atol=0.12)


def test_state_dependent_noise_is_linear_in_the_latents():
    distribution = build_distribution(ActionSpec.box([-1], [1]), sde_latent_count=2)
    distribution.log_std[0] = np.log([3, 1])
    actions = np.zeros((3, 1, SAMPLE_COUNT), np.float32)
    for values, noise in zip([[1, 0], [0, 1], [1, -4]], actions, strict=True):
        arrays = (to_columns(column, SAMPLE_COUNT) for column in ([0], values, []))
        sample_actions(tuple(distribution), *arrays, 1, 0, 1, noise, noise.copy())
    np.testing.assert_allclose(actions[2], actions[0] - 4 * actions[1], atol=1e-5)
    np.testing.assert_allclose(actions.std(axis=(1, 2)), [3, 1, 5], rtol=0.02)


def test_epsilon_replaces_the_mode_with_uniform_allowed_actions():
    (actions,) = select(ActionSpec.discrete(4), [0, 1, 9, 0], 0.3, masks=[1, 1, 0, 1])
    assert get_frequencies(actions, 4) == pytest.approx([0.1, 0.8, 0, 0.1], abs=0.01)
    assert not (actions == 2).any()


def test_the_mode_of_a_box_is_clipped_and_its_random_actions_are_uniform():
    (actions,) = select(ActionSpec.box([2], [6]), [100], 0.5)
    assert (actions == 6).mean() == pytest.approx(0.5, abs=0.01)
    assert np.quantile(actions[actions < 6], [0, 0.25, 0.5, 1]) == pytest.approx([2, 3, 4, 6], abs=0.06)
