"""Rollout collection: the one loop that steps a vector environment with a policy."""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from workers.arrays import Floats, Ints
from workers.environments.actions import Actions
from workers.environments.interface import RESTARTED, Description, VectorEnv
from workers.learners.interface import DivergedError, Policy, Reward
from workers.networks.alignment import aligned_zeros


class Rollout(NamedTuple):
    """Consecutive steps of a vector environment. Env slots are the last axis of every array."""

    observations: Floats
    """[steps + 1, observation_size, num_envs]: before each step, and after the last. Empty if unrecorded."""
    actions: Actions
    """[steps, *action_spec.shape, num_envs]"""
    features: Floats
    """[steps, feature_count, num_envs]"""
    step_types: Ints
    """[steps, num_envs]: CONTINUES, TERMINATED, TRUNCATED or RESTARTED."""

    def truncate(self, step_count: int) -> "Rollout":
        """Return a view of the first `step_count` steps."""
        steps = slice(step_count)
        return Rollout(
            self.observations[: step_count + 1],
            self.actions[steps],
            self.features[steps],
            self.step_types[steps],
        )

    def copy(self) -> "Rollout":
        return Rollout._make(array.copy() for array in self)


class RolloutCollector:
    """Collects rollouts of up to `rollout_length` steps into arrays that it allocates once.

    It has no state of its own to save: each rollout starts from the environment's current observations.
    """

    def __init__(
        self,
        env: VectorEnv,
        description: Description,
        rollout_length: int,
        *,
        num_envs: int | None = None,
        record_observations: bool = True,
    ) -> None:
        """A learner passes `num_envs` to check the shape of the observations that its kernels will read."""
        shape, expected_shape = env.observations.shape, (description.observation_size, num_envs)
        if num_envs is not None and shape != expected_shape:
            raise ValueError(f"env.observations has shape {shape}, expected {expected_shape}.")
        observation_size, num_envs = shape
        observation_count = rollout_length + 1 if record_observations else 0
        self._env = env
        self._records_observations = record_observations
        self._rollout = rollout = Rollout(
            observations=allocate_observations(
                observation_count, observation_size, num_envs, stacked=bool(description.stack)
            ),
            actions=description.action_spec.allocate_batch(num_envs, (rollout_length,)),
            features=np.zeros((rollout_length, len(description.features), num_envs), np.float32),
            step_types=np.zeros((rollout_length, num_envs), np.int32),
        )
        # Slicing an array costs as much as a small kernel call, so each step's views are created once.
        observations = list(rollout.observations) if record_observations else repeat(None)
        self._step_views = list(
            zip(observations, rollout.actions, rollout.features, rollout.step_types, strict=False)
        )

    def collect_rollout(self, policy: Policy, step_count: int | None = None) -> Rollout:
        """Take `step_count` steps (by default `rollout_length`), calling `policy` once before each.

        The next call overwrites the arrays of the result. Use `Rollout.copy` to keep them.
        """
        env, rollout, step_views = self._env, self._rollout, self._step_views
        if step_count is not None and step_count != len(step_views):
            if not 0 <= step_count < len(step_views):
                raise ValueError(f"step_count={step_count} must be from 0 to {len(step_views)}.")
            step_views = step_views[:step_count]
            rollout = rollout.truncate(step_count)
        for recorded_observations, actions, features, step_types in step_views:
            if recorded_observations is None:
                policy(env.observations, actions)
            else:
                recorded_observations[...] = env.observations
                policy(recorded_observations, actions)
            env.step(actions, features, step_types)
        if self._records_observations:
            rollout.observations[-1] = env.observations
        return rollout


def compute_rewards(reward: Reward, features: Floats, step_types: Ints, timestep: int) -> Floats:
    """Return the rewards [steps, num_envs], or raise a `DivergedError` that names `timestep`."""
    rewards = np.ascontiguousarray(reward(features), np.float32)
    if rewards.shape != step_types.shape:
        raise ValueError(f"The rewards have shape {rewards.shape}, but must have shape {step_types.shape}.")
    is_finite = np.isfinite(rewards)
    # A RESTARTED step is not a transition, and a formula may divide by its features, which are zero.
    if not (is_finite.all() or is_finite[step_types != RESTARTED].all()):
        raise DivergedError(f"The reward stopped being finite by step {timestep:,}.")
    return rewards


def allocate_observations(
    batch_count: int, observation_size: int, batch_size: int, *, stacked: bool
) -> Floats:
    """Return zeros [batch_count, observation_size, batch_size], aligned to a cache line.

    With `stacked`, each observation is contiguous in memory, as frame stacks are stored and convolved.
    """
    if stacked:
        return aligned_zeros(batch_count, batch_size, observation_size).swapaxes(1, 2)
    return aligned_zeros(batch_count, observation_size, batch_size)
