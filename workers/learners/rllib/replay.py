"""RLlib's replay buffer, made deterministic and serializable as arrays."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.replay_buffers.episode_replay_buffer import EpisodeReplayBuffer

from workers.arrays import StateDict
from workers.environments.interface import RESTARTED
from workers.learners.rllib.hyperparameters import RLlibDQNHyperparameters
from workers.learners.rollout import Rollout


class ReplayBuffer:
    """Its state is its rollouts. Restoring recomputes their rewards, which allows warm starts."""

    def __init__(
        self, settings: RLlibDQNHyperparameters, build_episodes: Callable[[Rollout], list[SingleAgentEpisode]]
    ) -> None:
        self._settings, self._build_episodes = settings, build_episodes
        self._buffer: Any = EpisodeReplayBuffer(settings.replay)
        self._rollouts: deque[Rollout] = deque()
        self._transition_count = 0
        self._pending_rollouts: list[Rollout] = []

    def add_rollout(self, rollout: Rollout) -> None:
        for pending_rollout in [*self._pending_rollouts, rollout]:
            self._insert_rollout(pending_rollout)
        self._pending_rollouts = []

    def sample_transitions(self, seed: int) -> list[SingleAgentEpisode]:
        """Return a batch of n-step transitions, each as an episode of one step."""
        settings = self._settings
        # No seed in RLlib's config reaches this generator.
        self._buffer.rng = np.random.default_rng(seed)
        samples: list[SingleAgentEpisode] = self._buffer.sample(
            settings.batch, n_step=settings.n_steps, gamma=settings.discount, sample_episodes=True
        )
        for sample in samples:
            # If an episode ends within n steps, RLlib drops its terminated flag and discounts by all n steps.
            if final_info := sample.get_infos(-1):
                sample.is_terminated = final_info["terminated"]
                step_count = final_info["length"] - sample.t_started
                sample.set_extra_model_outputs(key="n_step", new_data=step_count, at_indices=0)
        return samples

    def get_state(self) -> StateDict:
        """Return the rollouts, stacked. Observations are stored as [rollouts, steps + 1, num_envs, size]."""
        rollouts = [*self._pending_rollouts, *self._rollouts]
        if not rollouts:
            return {}
        observations, actions, features, step_types = map(np.stack, zip(*rollouts, strict=True))
        return {
            "observations": np.ascontiguousarray(observations.swapaxes(2, 3)),
            "actions": actions,
            "features": features,
            "ends": step_types,
        }

    def set_state(self, state: StateDict) -> None:
        """Queue the rollouts for the next `add_rollout`: only `train` may raise if their rewards diverge."""
        if state:
            columns = state["observations"].swapaxes(2, 3), state["actions"], state["features"], state["ends"]
            self._pending_rollouts = [Rollout(*arrays) for arrays in zip(*columns, strict=True)]

    def _insert_rollout(self, rollout: Rollout) -> None:
        episodes = self._build_episodes(rollout)
        for episode in episodes:
            episode.get_infos(-1).update(length=len(episode), terminated=episode.is_terminated)
        self._buffer.add(episodes)
        self._rollouts.append(rollout)
        self._transition_count += _count_transitions(rollout)
        while self._transition_count - _count_transitions(self._rollouts[0]) >= self._settings.replay:
            self._transition_count -= _count_transitions(self._rollouts.popleft())


def _count_transitions(rollout: Rollout) -> int:
    return int(np.count_nonzero(rollout.step_types != RESTARTED))
