"""The benchmark's compiled environments against the Gymnasium environments whose dynamics they copy."""

import importlib

import gymnasium
import numpy as np
import pytest

from scripts.benchmarks.search.task_loading import TASK_DIRECTORY


@pytest.mark.parametrize(
    ("module_name", "env_id", "gymnasium_actions"),
    [
        ("pendulum", "Pendulum-v1", {0: [-2.0], 1: [-0.5], 4: [2.0]}),
        ("mountain_car", "MountainCar-v0", {0: 0, 1: 1, 2: 2}),
        ("cart_pole", "CartPole-v1", {0: 0, 2: 1}),
    ],
)
def test_dynamics_equal_those_of_gymnasium(monkeypatch, module_name, env_id, gymnasium_actions):
    monkeypatch.syspath_prepend(TASK_DIRECTORY)
    module, env = importlib.import_module(module_name), gymnasium.make(env_id).unwrapped
    env.reset(seed=0)
    state, fields = (
        np.zeros(1, module.STATE_DTYPE).view(np.recarray)[0],
        module.STATE_DTYPE.names[: len(env.state)],
    )
    for field, value in zip(fields, env.state, strict=True):
        state[field] = value
    for action in np.random.default_rng(0).choice(list(gymnasium_actions), 100):
        _, terminated = module.advance_state.py_func(state, action)
        assert env.step(gymnasium_actions[action])[2] == terminated
        # Gymnasium does not wrap the pendulum's angle.
        differences = np.array([state[field] for field in fields]) - env.state
        np.testing.assert_allclose(np.sin(differences / 2), 0, atol=1e-7)
        if terminated:
            break
