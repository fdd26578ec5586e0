"""Contract tests for all seven learners, and tests of the simulated teacher."""

from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save

from workers.environments.actions import ActionSpec
from workers.environments.interface import RESTARTED, TRUNCATED, Description
from workers.feedback.delays import Delay
from workers.feedback.interface import TimedFeedback
from workers.feedback.learners.normalizer import CumulativeNormalizer, WindowNormalizer
from workers.feedback.settings import FEEDBACK_LEARNERS, Coach, DeepTamer, Tamer
from workers.feedback.teachers import SimulatedTeacher, TeacherConfig
from workers.learners.interface import DivergedError
from workers.settings import SettingError

DESCRIPTION = Description(2, 2, 0, {"right": ""}, {}, ["none"])


class SignEnv:
    """The correct action is 1 if the first observation value is positive. Episodes have 9 steps."""

    def __init__(self, num_envs):
        self.observations = np.zeros((2, num_envs), np.float32)
        self.restore({"timestep": np.array([0])})

    def step(self, actions, features, step_types):
        features[0] = np.where(actions == (self.observations[0] > 0), 1, -1)
        step_types[:] = {8: TRUNCATED, 9: RESTARTED}.get(self.timestep % 10, 0)
        self.restore({"timestep": np.array([self.timestep + 1])})

    def restore(self, state):
        self.timestep = state["timestep"].item()
        self.observations[:] = np.random.default_rng(self.timestep).normal(size=self.observations.shape)


def build_loop(algorithm_class, teacher_config, seed=0, **settings):
    env = SignEnv(3)
    algorithm = algorithm_class(**{"learning_rate": 0.003 if algorithm_class.REPLAYS else 0.02} | settings)
    return env, algorithm.build_simulated_loop(
        DESCRIPTION, env, lambda features: features[:, 0], teacher_config, seed
    )


@pytest.mark.parametrize("algorithm_class", FEEDBACK_LEARNERS)
def test_learns_from_delayed_feedback_and_exports_its_policy(algorithm_class):
    settings = {"trace_decay": 0.1} if "trace_decay" in algorithm_class.model_fields else {}
    settings |= {"discount": 0.1} if "discount" in algorithm_class.model_fields else {}
    _, loop = build_loop(algorithm_class, TeacherConfig(delay=0.15), **settings)
    loop.train(400)
    observations = np.random.default_rng(1).normal(size=(2, 200)).astype(np.float32)
    expected_actions = np.array(
        [loop.learner.act(np.tile(column, (3, 1)))[1].argmax(axis=1) for column in observations.T]
    ).T
    for trial in range(3):
        actions = np.zeros(200, np.int32)
        algorithm_class().policy(DESCRIPTION, loop.learner.weights(trial), seats=200, randomness=0, seed=0)(
            observations, actions
        )
        assert np.array_equal(actions, expected_actions[trial])
        assert np.mean(actions == (observations[0] > 0)) > 0.85


@pytest.mark.parametrize("algorithm_class", FEEDBACK_LEARNERS)
def test_checkpoint_restores_exactly_and_seeds_differ(algorithm_class):
    teacher_config = TeacherConfig(rate=0.5, delay=[0.05, 0.4], error=0.1, limit=60)
    (_, uninterrupted), (env, interrupted), (resumed_env, resumed), (_, other_seed) = (
        build_loop(algorithm_class, teacher_config, seed) for seed in (0, 0, 0, 1)
    )
    interrupted.train(75)
    resumed_env.restore({"timestep": np.array([env.timestep])})
    resumed.restore(load(save(interrupted.state())))
    for loop in (uninterrupted, resumed, other_seed):
        loop.train(150)
    assert save(resumed.state()) == save(uninterrupted.state())
    assert (
        save(other_seed.weights()) != save(uninterrupted.weights()) != save(uninterrupted.learner.weights(1))
    )


def test_learner_without_replay_has_a_bounded_checkpoint():
    _, loop = build_loop(Tamer, TeacherConfig(delay=[0.2, 0.8]))
    loop.train(250)
    size = len(save(loop.state()))
    loop.train(500)
    assert len(save(loop.state())) == size


def test_divergence_raises():
    _, loop = build_loop(Tamer, TeacherConfig(), learning_rate=10.0)
    with pytest.raises(DivergedError):
        loop.train(300)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (ActionSpec.box([-1], [1]), "a box action space"),
        (ActionSpec.multi_discrete([2, 3]), "a multi_discrete action space"),
        (ActionSpec.multi_binary(2), "a multi_binary action space"),
        (ActionSpec.discrete(2, mask_offset=0), "action masks"),
    ],
)
def test_unsupported_action_spaces_are_rejected(spec, message):
    with pytest.raises(SettingError, match=f"tamer requires a Discrete action space .* has {message}"):
        Tamer().check_game(replace(DESCRIPTION, actions=spec))


def test_temperature_samples_from_the_scaled_predictions_and_is_exported():
    learner = Tamer(temperature=0.5, hidden=[], normalise=False).open(
        DESCRIPTION, trials=2000, seed=0, delay=None
    )
    learner.network.parameters[:, -1] = 0.5 * np.log(3)
    actions, probabilities = learner.act(np.ones((2000, 2), np.float32))
    assert probabilities[0] == pytest.approx([0.25, 0.75])
    assert actions.mean() == pytest.approx(0.75, abs=0.03)
    assert learner.weights(0)["0.bias"] == pytest.approx([0, np.log(3)])


def sample_actions(learner, predictions, step_count=1):
    """Return the actions [steps, trials] of a linear learner of 1,000 trials with constant `predictions`."""
    learner.network.parameters[:, -2:] = predictions
    return np.array([learner.act(np.ones((1000, 2), np.float32))[0] for _ in range(step_count)])


def test_exploration_noise_lasts_half_of_the_credit_window_and_decays():
    algorithm = DeepTamer(hidden=[], temperature=None, delay=[0.2, 4])
    learner = algorithm.open(DESCRIPTION, trials=1000, seed=0, delay=None)
    predictions = [0, 0.08 * 3.8 * np.log(3)]
    actions = sample_actions(learner, predictions, 80)
    assert np.flatnonzero(np.diff(actions, axis=0).any(axis=1)).tolist() == [37, 75]
    assert actions.mean() == pytest.approx(3 / 4, abs=0.03)
    learner.restore(learner.state() | {"acted": np.array([80 * 38])})
    assert sample_actions(learner, predictions).mean() == pytest.approx(9 / 10, abs=0.03)
    algorithm.stop_exploration(learner)
    assert sample_actions(learner, predictions).all()


@pytest.mark.parametrize(
    ("best_prediction", "exploration", "expected"), [(-1, 1, 3 / 4), (-1, 0.5, 9 / 10), (-1, 0, 1), (0, 1, 1)]
)
def test_fixed_delay_explores_only_where_every_prediction_is_negative(best_prediction, exploration, expected):
    algorithm = DeepTamer(hidden=[], temperature=None, delay=3, exploration=exploration)
    learner = algorithm.open(DESCRIPTION, trials=1000, seed=0, delay=None)
    actions = sample_actions(learner, [best_prediction - 0.3 * np.log(3), best_prediction], 3)
    assert actions.mean() == pytest.approx(expected, abs=0.025)


def test_ties_between_actions_are_broken_uniformly():
    learner = Tamer().open(DESCRIPTION, trials=400, seed=0, delay=None)
    assert learner.act(np.ones((400, 2), np.float32))[0].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("delay", [Delay(low=0.2, high=0.8), Delay(low=0.3, high=0.3), Delay(low=0, high=0)])
def test_credit_of_an_event_sums_to_one(delay):
    start_times = np.cumsum(np.random.default_rng(0).integers(1, 120, 100))
    for event_times in start_times[50:60, None] + [0, 1, 17]:
        assert delay.compute_credit(event_times[:, None], start_times[:-1], start_times[1:]).sum(
            axis=1
        ) == pytest.approx(1)


def simulate_feedback(teacher_config, values, trials=4000):
    teacher = SimulatedTeacher(teacher_config, lambda features: features[:, 0], trials=trials, seed=0)
    step_types = np.zeros(trials, np.int32)
    responses = [
        teacher.give_feedback(timestep, np.full((1, trials), value, np.float32), step_types)
        for timestep, value in enumerate(values)
    ]
    return np.array(
        [
            sum((event.feedback for event in response.feedback_events), np.zeros(trials))
            for response in responses
        ]
    )


@pytest.mark.parametrize("seconds", [0.025, 0.07, 0.275, 0.3, 0.375])
def test_fixed_delay_matches_credit_assignment(seconds):
    teacher_config = TeacherConfig(delay=seconds)
    arrivals = simulate_feedback(teacher_config, [1] + [0] * 9, trials=1)[:, 0]
    assert arrivals.tolist() == teacher_config.delay.compute_credit(25 + 50 * np.arange(10), 0, 50).tolist()


def test_delay_range_matches_credit_assignment():
    teacher_config = TeacherConfig(delay=[0.1, 0.3])
    arrivals = simulate_feedback(teacher_config, [1] + [0] * 8).mean(axis=1)
    assert arrivals == pytest.approx([0, 0, 1 / 8, 1 / 4, 1 / 4, 1 / 4, 1 / 8, 0, 0], abs=0.02)
    assert arrivals == pytest.approx(
        teacher_config.delay.compute_credit(25 + 50 * np.arange(9), 0, 50), abs=0.02
    )


def test_simulated_teacher_applies_rate_error_and_limit():
    feedback = simulate_feedback(TeacherConfig(rate=0.25, error=0.2), [1] * 5)
    assert [(feedback == value).mean() for value in (1, -1)] == pytest.approx([0.2, 0.05], abs=0.01)
    assert simulate_feedback(TeacherConfig(limit=2), [0, 1, 0, -1, 1], trials=1)[:, 0].tolist() == [
        0,
        1,
        0,
        -1,
        0,
    ]


def test_window_normalizer_returns_clipped_z_scores_over_200_steps():
    normalizer = WindowNormalizer(1, 1)
    for value in [1000] * 50 + [1, 5] * 100:
        normalizer.update_statistics(np.array([[value]], np.float32), [])
    assert normalizer(np.array([[[3], [7], [99]]], np.float32)).ravel() == pytest.approx([0, 2, 5])


def test_cumulative_normalizer_adopts_the_statistics_of_all_steps_at_feedback():
    normalizer = CumulativeNormalizer(2, 1)
    for value in [1] * 300 + [5] * 299:
        normalizer.update_statistics(np.full((2, 1), value, np.float32), [])
    normalizer.update_statistics(
        np.full((2, 1), 5, np.float32), [TimedFeedback(np.array([-1, 0], np.float32))]
    )
    normalizer.update_statistics(np.full((2, 1), 1000, np.float32), [])
    assert normalizer(np.full((2, 1), 4, np.float32)).ravel() == pytest.approx([(4 - 3) / 2, 4])


@pytest.mark.parametrize("algorithm_class", [Tamer, Coach])
def test_policy_is_constant_without_feedback(algorithm_class):
    _, loop = build_loop(algorithm_class, TeacherConfig(limit=30))
    loop.train(50)
    weights = save(loop.weights())
    loop.train(100)
    assert save(loop.weights()) == weights
