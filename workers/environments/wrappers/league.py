"""Training against a pool of frozen policies, in any environment that supports self-play."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.environments.actions import Actions
from workers.environments.interface import LEAGUE, SELF, Environment

OpponentPolicy = Callable[[int], Callable[[Floats, Actions], None]]
"""Builds a policy for a number of env slots."""


class LeagueWrapper:
    """A `VectorEnv` whose `LEAGUE` envs are self-play envs whose slots are hidden, except the first.

    Those envs are divided evenly among `opponent_policies`.
    """

    def __init__(
        self,
        environment: Environment,
        opponents: Sequence[str],
        opponent_policies: Sequence[OpponentPolicy],
        seed: int,
    ) -> None:
        # League envs go last, so that their hidden slots follow all of the learner's slots.
        league_count, description = opponents.count(LEAGUE), environment.describe()
        other_opponents = [name for name in opponents if name != LEAGUE]
        self._env = environment.open(other_opponents + [SELF] * league_count, seed)
        slot_count, policy_count = self._env.observations.shape[1], len(opponent_policies)
        hidden_count = description.self_play_slots - 1
        num_envs = slot_count - league_count * hidden_count
        self._learner_slots = slice(num_envs)
        self.observations: Floats = self._env.observations[:, self._learner_slots].copy("K")
        self._actions = description.action_spec.allocate_batch(slot_count)
        self._step_types = np.zeros(slot_count, np.int32)
        self._features = np.zeros((len(description.features), slot_count), np.float32)
        bounds = [
            num_envs + league_count * index // policy_count * hidden_count
            for index in range(policy_count + 1)
        ]
        self._policies = [
            (build_policy(stop - start), slice(start, stop))
            for build_policy, (start, stop) in zip(opponent_policies, pairwise(bounds), strict=True)
            if stop > start
        ]

    def step(self, actions: Actions, features: Floats, step_types: Ints) -> None:
        env, learner_slots = self._env, self._learner_slots
        self._actions[..., learner_slots] = actions
        for policy, slots in self._policies:
            policy(env.observations[:, slots], self._actions[..., slots])
        env.step(self._actions, self._features, self._step_types)
        features[...], step_types[...] = self._features[:, learner_slots], self._step_types[learner_slots]
        self.observations[...] = env.observations[:, learner_slots]

    def state(self) -> StateDict:
        return self._env.state()

    def restore(self, state: StateDict) -> None:
        self._env.restore(state)
        self.observations[...] = self._env.observations[:, self._learner_slots]
