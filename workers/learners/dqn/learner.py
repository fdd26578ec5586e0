"""The DQN training loop."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, StateDict, flatten_state, get_substate
from workers.environments.interface import Description, VectorEnv
from workers.learners.dqn.exploration import EpsilonGreedy
from workers.learners.dqn.frame_replay import FrameStore
from workers.learners.dqn.history import FeatureHistory
from workers.learners.dqn.hyperparameters import DQNHyperparameters
from workers.learners.dqn.normalization import ReplayNormalizer
from workers.learners.dqn.replay import DenseStore, ReplayBuffer, Samples
from workers.learners.dqn.targets import compute_td_targets
from workers.learners.interface import DivergedError, Reward
from workers.learners.rollout import RolloutCollector, compute_rewards
from workers.networks.backends import build_network
from workers.networks.interface import initialize_weights
from workers.seeds import derive_seed

# Consecutive gradient steps are sampled and run in chunks of about this many samples. That needs few Python
# calls, and still fits in the L2 cache.
_CHUNK_SAMPLES = 4096
_PIXEL_CHUNK_SAMPLES = 64


class DQNLearner:
    """A `Learner` that stops only between rollouts. `steps` includes RESTARTED steps."""

    def __init__(
        self,
        settings: DQNHyperparameters,
        description: Description,
        env: VectorEnv,
        reward: Reward,
        *,
        total_timesteps: int,
        seed: int,
    ) -> None:
        self.steps = 0
        self._gradient_steps = 0
        self._settings = settings
        self._action_spec = description.action_spec
        self._reward = reward
        self._total_timesteps = max(total_timesteps, 1)

        weights = initialize_weights(
            settings.get_layer_sizes(description), derive_seed(seed, "weights"), description.stack
        )
        self._q_network, self._target_network, self._ema_network = (
            build_network(settings.network, weights, settings.device) for _ in range(3)
        )
        self._optimizer = self._q_network.build_optimizer(settings.weight_decay)
        self._normalizer = ReplayNormalizer(settings, description.observation_size)
        self._policy = EpsilonGreedy(
            self._q_network,
            description,
            num_envs=settings.seats,
            epsilon=settings.epsilon_start,
            seed=derive_seed(seed, "training"),
            normalize=self._normalizer.observations.update_and_normalize if settings.norm_obs else None,
        )
        self._collector = RolloutCollector(
            env, description, settings.get_rollout_length(), num_envs=settings.seats
        )
        self._replay_buffer = ReplayBuffer(
            description.observation_size,
            length=settings.get_buffer_length(),
            num_envs=settings.seats,
            n_steps=settings.n_steps,
            gamma=settings.discount,
            seed=seed,
            build_store=partial(FrameStore, description.stack) if description.stack else DenseStore,
        )
        self._history = None
        if settings.keeps_history:
            history_length = settings.get_buffer_length() + settings.n_steps
            self._history = FeatureHistory(history_length, len(description.features), settings.seats)

        stacked = bool(description.stack)
        self._max_chunk_steps = math.ceil(
            (_PIXEL_CHUNK_SAMPLES if stacked else _CHUNK_SAMPLES) / settings.batch
        )
        self._samples = self._sample_storage = Samples.allocate_arrays(
            description.observation_size, self._max_chunk_steps * settings.batch, stacked=stacked
        )

    def train(self, until: int) -> None:
        settings = self._settings
        if self._history and self.steps:
            self._relabel_rewards(self._history)

        while self.steps < until:
            previous_steps, progress = self.steps, self.steps / self._total_timesteps

            # Collect a rollout with the epsilon-greedy policy, and store it.
            self._policy.epsilon = settings.compute_epsilon(progress)
            rollout = self._collector.collect_rollout(self._policy)
            self.steps += rollout.step_types.size
            rewards = compute_rewards(self._reward, rollout.features, rollout.step_types, self.steps)
            self._replay_buffer.add_rollout(rollout, rewards)
            self._normalizer.add_rewards(rewards, rollout.step_types)
            if self._history:
                self._history.add_rollout(rollout)

            # Take one gradient step for each multiple of `steps_per_update` that the rollout reached.
            if self._replay_buffer.is_ready():
                train_freq = settings.steps_per_update
                gradient_step_count = self.steps // train_freq - previous_steps // train_freq
                self._take_gradient_steps(gradient_step_count, settings.compute_learning_rate(progress))
            if not self._q_network.is_finite():
                raise DivergedError(f"The weights stopped being finite by step {self.steps:,}.")

            # Update the moving average of the weights, which is the policy that is saved.
            tau = _compute_ema_tau(previous_steps, self.steps, settings.averaging * self._total_timesteps)
            self._ema_network.polyak_update(self._q_network, tau)

    def _relabel_rewards(self, history: FeatureHistory) -> None:
        """After a warm start, the replay buffer and the return statistics come from another formula."""
        actions, features, step_types = history.read_steps()
        rewards = compute_rewards(self._reward, features, step_types, self.steps)
        previous_returns = self._replay_buffer.get_returns()
        self._replay_buffer.relabel_rewards(actions, rewards, step_types)
        if not np.array_equal(previous_returns, self._replay_buffer.get_returns()):
            self._normalizer.rewards.reset()
            self._normalizer.add_rewards(rewards, step_types)

    def _take_gradient_steps(self, remaining_steps: int, learning_rate: float) -> None:
        batch_size, target_interval = self._settings.batch, self._settings.target_period
        while remaining_steps:
            # A chunk never crosses an update of the target network.
            steps_to_target_update = target_interval - self._gradient_steps % target_interval
            chunk_steps = min(remaining_steps, self._max_chunk_steps, steps_to_target_update)
            samples = self._sample_transitions(chunk_steps * batch_size)
            next_masks = self._action_spec.get_masks(samples.next_observations)
            self._normalizer.normalize_samples(samples)
            targets = self._compute_targets(samples, next_masks)
            self._optimizer.fit_huber(
                samples.observations,
                samples.actions,
                targets,
                batch_size=batch_size,
                learning_rate=learning_rate,
            )
            remaining_steps -= chunk_steps
            self._gradient_steps += chunk_steps
            if chunk_steps == steps_to_target_update:
                self._target_network.polyak_update(self._q_network, 1)

    def _sample_transitions(self, sample_count: int) -> Samples:
        if len(self._samples.actions) != sample_count:
            self._samples = self._sample_storage.create_view(sample_count)
        self._replay_buffer.sample_transitions(self._samples, self._gradient_steps * self._settings.batch)
        return self._samples

    def _compute_targets(self, samples: Samples, next_masks: NDArray[np.bool_] | None) -> Floats:
        """Return a whole chunk's targets. Double Q therefore uses the Q-network of the chunk's start."""
        shape = (self._action_spec.discrete_count, len(samples.actions))
        next_values = selection_values = np.empty(shape, np.float32)
        self._target_network.forward(samples.next_observations, next_values)
        if self._settings.double:
            selection_values = np.empty_like(next_values)
            self._q_network.forward(samples.next_observations, selection_values)
        if next_masks is not None:
            selection_values = np.where(next_masks, selection_values, np.float32(-np.inf))
        return compute_td_targets(samples.rewards, samples.discounts, next_values, selection_values)

    def weights(self) -> StateDict:
        return self._ema_network.get_weights() | self._normalizer.get_weights()

    def state(self) -> StateDict:
        return flatten_state(
            counts={"steps": np.array([self.steps]), "updates": np.array([self._gradient_steps])},
            online=self._q_network.get_weights(),
            target=self._target_network.get_weights(),
            average=self._ema_network.get_weights(),
            optimizer=self._optimizer.get_state(),
            replay=self._replay_buffer.get_state(),
            history=self._history.get_state() if self._history else {},
            normalizer=self._normalizer.get_state(),
        )

    def restore(self, state: StateDict) -> None:
        self.steps = state["counts.steps"].item()
        self._gradient_steps = state["counts.updates"].item()
        self._policy.step_index = self.steps // self._settings.seats
        self._q_network.set_weights(get_substate(state, "online"))
        self._target_network.set_weights(get_substate(state, "target"))
        self._ema_network.set_weights(get_substate(state, "average"))
        self._optimizer.set_state(get_substate(state, "optimizer"))
        self._replay_buffer.set_state(get_substate(state, "replay"))
        self._normalizer.set_state(get_substate(state, "normalizer"))
        if self._history:
            self._history.set_state(get_substate(state, "history"))


def _compute_ema_tau(previous_steps: int, steps: int, time_constant: float) -> float:
    """Return the coefficient of the newest weights in an EMA, debiased to exclude the initial weights."""
    if time_constant == 0:
        return 1
    return math.expm1((previous_steps - steps) / time_constant) / math.expm1(-steps / time_constant)
