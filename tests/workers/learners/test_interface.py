from dataclasses import replace

import pytest

from workers.environments.actions import ActionSpec
from workers.environments.interface import Description
from workers.learners.dqn.settings import DQN
from workers.learners.interface import Algorithm
from workers.learners.rllib.settings import RLlibDQN, RLlibPPO
from workers.settings import SettingError

DESCRIPTION = Description(8, 3, 0, {}, {}, [])


class MinimalAlgorithm(Algorithm):
    def seat_count(self):
        return 1

    def start(self, description, env, reward, *, horizon, seed):
        raise NotImplementedError

    def policy(self, description, weights, *, seats, randomness, seed):
        raise NotImplementedError


def test_size_estimates_default_to_a_small_mlp():
    algorithm, weight_bytes = MinimalAlgorithm(), 4 * (9 * 64 + 65 * 64 + 65 * 3)
    assert algorithm.weight_bytes(DESCRIPTION) == weight_bytes
    assert algorithm.state_bytes(DESCRIPTION) == 4 * weight_bytes


@pytest.mark.parametrize("algorithm", [DQN(), RLlibDQN(), RLlibPPO()], ids=lambda algorithm: algorithm.name)
def test_discrete_learners_reject_continuous_actions(algorithm):
    with pytest.raises(SettingError, match=f"{algorithm.name} supports only discrete actions.* box actions"):
        algorithm.check_game(replace(DESCRIPTION, actions=ActionSpec.box([-1], [1])))
