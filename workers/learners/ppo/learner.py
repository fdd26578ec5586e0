"""The PPO training loop: collect a rollout, estimate its advantages, then optimize for several epochs."""

import numpy as np

from workers.arrays import Floats, StateDict, flatten_state, get_substate
from workers.environments.interface import RESTARTED, Description, VectorEnv
from workers.learners.distributions import get_mask_rows
from workers.learners.interface import DivergedError, Reward
from workers.learners.normalization import (
    ObservationNormalizer,
    RewardNormalizer,
    get_normalization,
    normalize_observations,
)
from workers.learners.ppo.actor_critic import ActorCritic
from workers.learners.ppo.advantages import compute_advantages
from workers.learners.ppo.hyperparameters import PPOHyperparameters
from workers.learners.ppo.loss import Batch, compute_log_probs
from workers.learners.ppo.noise_schedule import NoiseSchedule
from workers.learners.ppo.policies import SamplingPolicy
from workers.learners.ppo.update import Updater
from workers.learners.rollout import Rollout, RolloutCollector, compute_rewards
from workers.seeds import derive_seed

_ADVANTAGE_EPSILON = 1e-8


class PPOLearner:
    """Pauses only between rollouts. `steps` counts every env slot's steps, autoreset steps included."""

    def __init__(
        self,
        settings: PPOHyperparameters,
        description: Description,
        env: VectorEnv,
        reward: Reward,
        *,
        total_timesteps: int,
        seed: int,
    ) -> None:
        self.steps = 0
        self._settings, self._reward, self._seed = settings, reward, seed
        self._total_timesteps = max(total_timesteps, 1)
        self._model = model = ActorCritic(settings, description, seed)
        self._updater = Updater(settings, model)
        self._observation_normalizer = ObservationNormalizer(
            description.observation_size, is_enabled=settings.norm_obs
        )
        self._reward_normalizer = RewardNormalizer(settings.seats, settings.discount)
        self._collector = RolloutCollector(env, description, settings.n_steps, num_envs=settings.seats)
        self._policy = SamplingPolicy(
            settings, model, self._observation_normalizer, derive_seed(seed, "training")
        )
        self._noise_schedule = NoiseSchedule(settings.pink_noise_fraction * total_timesteps / settings.seats)
        # The latest rollout's features and rewards, from which `restore` detects a change of reward.
        self._features: Floats = np.zeros(
            (settings.n_steps, len(description.features), settings.seats), np.float32
        )
        self._rewards: Floats = np.zeros((settings.n_steps, settings.seats), np.float32)

    def train(self, until: int) -> None:
        while self.steps < until:
            learning_rate = self._settings.compute_learning_rate(self.steps / self._total_timesteps)
            rollout = self._collect_rollout()
            self.steps += rollout.step_types.size
            self._features = rollout.features
            self._rewards = compute_rewards(self._reward, rollout.features, rollout.step_types, self.steps)
            if (rollout.step_types != RESTARTED).any():
                seed = derive_seed(self._seed, "minibatches", self.steps)
                self._updater.train_epochs(self._build_samples(rollout), learning_rate, seed)
            if not self._model.is_finite():
                raise DivergedError(f"The weights stopped being finite by step {self.steps:,}.")

    def weights(self) -> StateDict:
        return self._model.get_policy_weights() | self._observation_normalizer.get_weights()

    def state(self) -> StateDict:
        return flatten_state(
            counts={"steps": np.array([self.steps])},
            noise={"has_short_episodes": np.array([self._noise_schedule.has_short_episodes])},
            model=self._model.get_state(),
            normalizer={name: array.copy() for name, array in self._get_normalizer_arrays().items()},
            rollout={"features": self._features.copy(), "rewards": self._rewards.copy()},
        )

    def restore(self, state: StateDict) -> None:
        self.steps = state["counts.steps"].item()
        self._policy.step = self.steps // self._settings.seats
        self._noise_schedule.has_short_episodes = bool(state.get("noise.has_short_episodes"))
        self._model.set_state(get_substate(state, "model"))
        for name, array in self._get_normalizer_arrays().items():
            array[...] = state[f"normalizer.{name}"]
        self._features = state["rollout.features"].copy()
        self._rewards = np.array(self._reward(self._features), np.float32)
        # After a warm start, the return statistics would impose the scale of the parent's reward.
        if not np.array_equal(self._rewards, state["rollout.rewards"], equal_nan=True):
            self._reward_normalizer.reset()

    def _collect_rollout(self) -> Rollout:
        first_step = self._policy.step
        self._policy.octave_count = self._noise_schedule.get_octave_count(first_step)
        rollout = self._collector.collect_rollout(self._policy)
        self._noise_schedule.record_rollout(first_step, rollout.step_types)
        return rollout

    def _get_normalizer_arrays(self) -> StateDict:
        return {
            "observation_moments": self._observation_normalizer.moments,
            "return_moments": self._reward_normalizer.moments,
            "returns": self._reward_normalizer.returns,
        }

    def _build_samples(self, rollout: Rollout) -> Floats:
        """Return one row per transition, holding the concatenated fields of `Batch`."""
        settings, policy, loss = self._settings, self._policy, self._updater.loss
        rewards, is_transition = self._rewards.copy(), rollout.step_types != RESTARTED
        if settings.norm_reward:
            self._reward_normalizer.update_and_normalize(rewards, rollout.step_types)
        values = self._compute_values(rollout)
        advantages = compute_advantages(
            rewards, values, rollout.step_types, discount=settings.discount, gae_lambda=settings.gae_lambda
        )
        returns = advantages + values[:-1]
        if settings.normalize_advantage:
            advantages = _standardize_values(advantages, advantages[is_transition])

        masks = np.ascontiguousarray(rollout.observations[:-1, get_mask_rows(self._model.action_spec)])
        log_probs = np.empty_like(advantages[:, None], order="C")
        arrays = (policy.outputs, policy.latents, masks, policy.actions)
        compute_log_probs(tuple(loss.distribution), tuple(loss.evaluation), *arrays, log_probs)
        fields = Batch(
            policy.observations, masks, policy.actions, log_probs, advantages[:, None], returns[:, None]
        )
        samples: Floats = np.concatenate(fields, axis=1).swapaxes(1, 2)[is_transition]
        return np.ascontiguousarray(samples)

    def _compute_values(self, rollout: Rollout) -> Floats:
        """Return the critic's values [steps + 1, num_envs]."""
        final_observations = np.empty_like(rollout.observations[-1])
        normalization = get_normalization(self._observation_normalizer.get_weights())
        normalize_observations(*normalization, rollout.observations[-1], final_observations)
        observations = np.concatenate(
            [self._policy.observations.swapaxes(0, 1), final_observations[:, None]], axis=1
        )
        values = np.empty(observations.shape[1:], np.float32)
        self._model.critic.forward(observations.reshape(len(observations), -1), values.reshape(1, -1))
        return values


def _standardize_values(values: Floats, population: Floats) -> Floats:
    """Standardise `values` with the statistics of `population`, unless that has only one entry."""
    if len(population) < 2:
        return values
    mean, std = population.mean(dtype=np.float64), population.std(dtype=np.float64)
    return np.asarray((values - mean) / (std + _ADVANTAGE_EPSILON), np.float32)
