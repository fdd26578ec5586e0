import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from pydantic import ValidationError

from workers.arrays import get_substate
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, Description
from workers.learners.dqn.settings import DQN
from workers.learners.interface import DivergedError
from workers.networks.backends import build_network

CELL_COUNT = 4
LEFT, RIGHT = range(2)
CORRIDOR = Description(CELL_COUNT + 1, 2, LEFT, {"arrived": "", "moved": ""}, {}, [])
SMALL = {
    "hidden": (16,),
    "batch": 32,
    "steps_per_update": 64,
    "seats": 24,
    "replay": 2000,
    "target_period": 10,
}


class Corridor:
    """A chain with one-hot observations. It starts in cell 0, and terminates after the last cell."""

    def __init__(self, num_envs):
        self.observations = np.zeros((CELL_COUNT + 1, num_envs), np.float32)
        self.restore({"cells": np.zeros(num_envs, np.int32)})

    def step(self, actions, features, step_types):
        restarted = self.cells == CELL_COUNT
        self.restore({"cells": np.where(restarted, 0, np.maximum(self.cells + 2 * actions - 1, 0))})
        features[:] = self.cells == CELL_COUNT, ~restarted
        step_types[:] = np.where(
            restarted, RESTARTED, np.where(self.cells == CELL_COUNT, TERMINATED, CONTINUES)
        )

    def state(self):
        return {"cells": self.cells}

    def restore(self, state):
        self.cells = state["cells"]
        self.observations[:] = np.arange(CELL_COUNT + 1)[:, None] == self.cells


def reward_arrival(features):
    return features[:, 0]


def build_learner(*, reward=reward_arrival, seed=0, horizon=10_000, **overrides):
    settings = DQN(**SMALL | overrides)
    env = Corridor(settings.seats)
    return settings.start(CORRIDOR, env, reward, horizon=horizon, seed=seed), env


def train_learner(steps, **overrides):
    learner, _ = build_learner(horizon=steps, **overrides)
    learner.train(steps)
    return learner


def compute_q_values(learner):
    values = np.empty((2, CELL_COUNT), np.float32)
    build_network("compiled", learner.weights()).forward(
        np.eye(CELL_COUNT + 1, CELL_COUNT, dtype=np.float32), values
    )
    return values


def assert_equal_states(actual, expected):
    assert safetensors.numpy.save(actual) == safetensors.numpy.save(expected)


@pytest.mark.parametrize("double", [False, True])
def test_it_learns_the_optimal_q_values(double):
    overrides = {"n_steps": 1, "discount": 0.5, "epsilon_end": 0.5, "learning_rate": 0.01, "averaging": 0.2}
    values = compute_q_values(train_learner(60_000, double=double, **overrides))
    np.testing.assert_allclose(values[RIGHT], [1 / 8, 1 / 4, 1 / 2, 1], atol=0.005)
    np.testing.assert_allclose(values[LEFT], [1 / 16, 1 / 16, 1 / 8, 1 / 4], atol=0.005)


def test_it_learns_the_optimal_policy_from_n_step_returns():
    assert (compute_q_values(train_learner(30_000, n_steps=3, discount=0.8)).argmax(0) == RIGHT).all()


def test_the_compiled_and_torch_backends_agree():
    # Actions are random, because rounding could flip a greedy action and make the rollouts differ.
    compiled_learner, torch_learner = (
        train_learner(4000, network=name, epsilon_end=1.0) for name in ("compiled", "torch")
    )
    np.testing.assert_allclose(compute_q_values(compiled_learner), compute_q_values(torch_learner), atol=1e-4)


def test_a_zero_reward_leaves_every_action_tied():
    assert not compute_q_values(train_learner(5000, reward=lambda features: 0 * features[:, 0])).any()


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"network": "torch"},
        {"double": True, "averaging": 0, "steps_per_update": 100, "batch": 700},
        {"seats": 1100, "replay": 1, "n_steps": 2},
        {"replay": 100_000, "steps_per_update": 3000},
    ],
)
def test_checkpointing_does_not_change_the_result(overrides):
    uninterrupted, _ = build_learner(**overrides)
    uninterrupted.train(7000)
    learner, env = build_learner(**overrides)
    for checkpoint_step in (0, 1, 1500, 1501, 4000, 7000):
        learner.train(checkpoint_step)
        learner_state, env_state = (
            safetensors.numpy.load(safetensors.numpy.save(learner.state())),
            env.state(),
        )
        for array in learner_state.values():
            array.flags.writeable = False
        learner, env = build_learner(**overrides)
        learner.restore(learner_state)
        env.restore(env_state)
    assert_equal_states(learner.state(), uninterrupted.state())


def test_a_saved_state_is_a_snapshot():
    learner = train_learner(1000)
    state = learner.state()
    learner.train(5000)
    assert_equal_states(state, train_learner(1000).state())


def test_different_seeds_differ():
    first, second = (train_learner(2000, seed=seed).state() for seed in (0, 1))
    assert (first["online.0.weight"] != second["online.0.weight"]).all()
    assert not np.array_equal(first["replay.observations"], second["replay.observations"])


@pytest.mark.parametrize(("seats", "steps_per_update"), [(64, 64), (24, 7), (100, 3000)])
def test_one_gradient_step_is_taken_per_steps_per_update(seats, steps_per_update):
    learner = train_learner(10_000, seats=seats, steps_per_update=steps_per_update)
    assert learner.state()["optimizer.updates"] == learner.steps // steps_per_update


@pytest.mark.parametrize(("target_period", "is_synchronized"), [(8, True), (32, True), (10, False)])
def test_the_target_network_is_updated_every_target_period(target_period, is_synchronized):
    state = train_learner(2048, seats=64, target_period=target_period).state()
    assert np.array_equal(state["target.1.weight"], state["online.1.weight"]) == is_synchronized


def test_weights_are_an_exponential_average():
    learner, _ = build_learner(seats=64, horizon=20_480, averaging=0.1)
    history = []
    for _ in range(4):
        learner.train(learner.steps + 1)
        history.append(learner.state()["online.1.weight"])
    expected = np.average(history, axis=0, weights=np.exp(np.arange(4) / 2))
    np.testing.assert_allclose(learner.weights()["1.weight"], expected, atol=1e-7)


def test_without_averaging_weights_are_the_latest():
    learner = train_learner(3000, averaging=0)
    assert_equal_states(learner.weights(), get_substate(learner.state(), "online"))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_reward_that_is_not_finite_is_divergence(value):
    with pytest.raises(DivergedError, match="reward"):
        train_learner(2000, reward=lambda features: np.where(features[:, 0], value, 0))


def test_the_reward_of_a_restart_is_ignored():
    train_learner(2000, reward=lambda features: np.where(features[:, 1], 0, np.nan))


def test_weights_that_are_not_finite_are_divergence():
    learner, env = build_learner()
    env.observations[:] = np.inf
    with pytest.raises(DivergedError, match="weights"):
        learner.train(2000)


def test_state_bytes_estimates_the_checkpoint_size():
    size_bytes = sum(array.nbytes for array in train_learner(3000).state().values())
    assert DQN(**SMALL).state_bytes(CORRIDOR) == pytest.approx(size_bytes, rel=0.01)


def test_schedules():
    settings = DQN(
        epsilon_start=1, epsilon_end=0.2, epsilon_span=0.5, learning_rate=0.1, learning_rate_decay=0.5
    )
    assert [settings.compute_epsilon(progress) for progress in (0, 0.25, 0.5, 2)] == pytest.approx(
        [1, 0.6, 0.2, 0.2]
    )
    assert [settings.compute_learning_rate(progress) for progress in (0, 1, 2)] == pytest.approx(
        [0.1, 0.05, 0.05]
    )
    assert DQN(epsilon_span=0, epsilon_end=0.1).compute_epsilon(0) == 0.1


@pytest.mark.parametrize(
    "invalid_settings",
    [{"hidden": [0]}, {"batch": True}, {"n_steps": 300}, {"discount": 1.5}, {"network": "jax"}],
)
def test_invalid_settings_are_rejected(invalid_settings):
    with pytest.raises(ValidationError):
        DQN(**invalid_settings)


def test_settings_import_neither_numba_nor_torch():
    script = "import sys, workers.learners.dqn.settings; assert not {'numba', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
