"""Conversion of a rollout to RLlib's episodes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED
from workers.learners.rollout import Rollout


def split_into_episodes(
    rollout: Rollout, rewards: Floats, module_outputs: StateDict
) -> list[SingleAgentEpisode]:
    """Return each episode chunk of each env slot. `module_outputs` are [steps, num_envs, ...]."""
    return [
        SingleAgentEpisode(
            observations=list(np.ascontiguousarray(rollout.observations[start : stop + 1, :, env_index])),
            actions=list(rollout.actions[start:stop, env_index]),
            rewards=list(rewards[start:stop, env_index]),
            terminated=bool(step_types[stop - 1] == TERMINATED),
            truncated=bool(step_types[stop - 1] == TRUNCATED),
            extra_model_outputs={
                name: list(array[start:stop, env_index]) for name, array in module_outputs.items()
            },
            len_lookback_buffer=0,
        )
        for env_index, step_types in enumerate(rollout.step_types.T)
        for start, stop in _find_episode_ranges(step_types)
    ]


def _find_episode_ranges(step_types: Ints) -> Iterator[tuple[int, int]]:
    """Return the half-open step range of each episode. A RESTARTED step belongs to no episode."""
    boundaries = sorted({0, *(np.flatnonzero(step_types != CONTINUES) + 1).tolist(), len(step_types)})
    return ((start, stop) for start, stop in pairwise(boundaries) if step_types[start] != RESTARTED)
