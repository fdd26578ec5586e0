"""The base class of feedback learners: one network per trial, action selection and checkpointing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.devices import prepare_torch_device
from workers.environments.interface import Description
from workers.feedback.delays import Delay
from workers.feedback.interface import FeedbackStep, TimedFeedback
from workers.feedback.learners.gradients import compute_softmax
from workers.feedback.learners.history import FeedbackBuffer, History, Timesteps
from workers.feedback.learners.hyperparameters import Hyperparameters
from workers.feedback.learners.normalizer import NORMALIZERS
from workers.feedback.networks.network import BatchedNetwork, CompiledBatchedNetwork
from workers.feedback.networks.optimizer import BatchedOptimizer
from workers.seeds import derive_seed

# Identifiers of independent random streams.
ACTION_STREAM, REPLAY_STREAM, EXPLORATION_STREAM, DELAY_STREAM = range(4)


class Stateful(Protocol):
    def state(self) -> StateDict: ...

    def restore(self, state: StateDict) -> None: ...


class BatchedLearner(ABC):
    """A `FeedbackLearner` whose network outputs are predicted feedback in TAMER, and logits in COACH."""

    def __init__(
        self, settings: Hyperparameters, description: Description, *, trials: int, seed: int, delay: Delay
    ) -> None:
        self.settings, self.delay, self._trial_count, self._seed = settings, delay, trials, seed
        self._input_and_hidden_sizes = (description.observation_size, *settings.hidden)
        self.network = self.build_network("actor", description.action_spec.discrete_count)
        self.ascent = BatchedOptimizer(
            self.network, settings.optimizer, settings.learning_rate, settings.clip
        )
        self.history = History(trials, description.observation_size)
        self.buffer = FeedbackBuffer(trials)
        self._normalizer = (
            NORMALIZERS[settings.normaliser](trials, description.observation_size)
            if settings.normalise
            else None
        )
        self._act_count, self._logit_scale = 0, settings.get_logit_scale()
        self.tensors: dict[str, Any] = self.ascent.get_arrays("actor")
        """The arrays or CPU tensors that a checkpoint holds, by name. They must be updated in place."""
        self.set_up()

    # Overflow is divergence, which `is_finite` reports.
    @np.errstate(all="ignore")
    def act(self, observations: Floats) -> tuple[Ints, Floats]:
        logits = self._compute_outputs(observations) * self._logit_scale
        actions = self._select_actions(logits)
        self._act_count += 1
        return actions.astype(np.int32), compute_softmax(logits)

    @np.errstate(all="ignore")
    def learn(self, step: FeedbackStep) -> None:
        if self._normalizer:
            self._normalizer.update_statistics(step.observations, step.feedback_events)
        self.history.append(step)
        self.learn_from_events(step.feedback_events)

    def is_finite(self) -> bool:
        return all(np.isfinite(np.asarray(tensor)).all() for tensor in self.tensors.values())

    def weights(self, trial: int) -> StateDict:
        weights = self.network.get_weights(trial)
        for name in ("weight", "bias"):
            weights[f"{len(self.settings.hidden)}.{name}"] *= self._logit_scale
        return self._normalizer.prepend_to_weights(weights, trial) if self._normalizer else weights

    def state(self) -> StateDict:
        tensors = {name: np.asarray(tensor).copy() for name, tensor in self.tensors.items()}
        components = {name: component.state() for name, component in self._get_components().items()}
        return {"acted": np.array([self._act_count]), **flatten_state(tensors=tensors, **components)}

    def restore(self, state: StateDict) -> None:
        self._act_count = state["acted"].item()
        for name, tensor in self.tensors.items():
            np.asarray(tensor)[...] = state[f"tensors.{name}"]
        for name, component in self._get_components().items():
            component.restore(get_substate(state, name))

    def set_up(self) -> None:  # noqa: B027 (most learners need nothing more)
        """Create any state that the subclass needs in addition to `network`."""

    @abstractmethod
    def learn_from_events(self, feedback_events: Sequence[TimedFeedback]) -> None:
        """Learn from the step just appended to `history`, and from its `feedback_events`."""

    def build_network(self, role: str, output_size: int) -> BatchedNetwork:
        return self._create_network(
            (*self._input_and_hidden_sizes, output_size), derive_seed(self._seed, role)
        )

    def sample_feedback(self, batch_size: int) -> tuple[Timesteps, Floats]:
        """Return the positions and values of sampled feedback, both [trials, batch_size, 1]."""
        return self.buffer.sample(batch_size, self._create_rng(REPLAY_STREAM, self.history.step_count))

    def _create_rng(self, stream: int, counter: int) -> np.random.Generator:
        """Return a generator that depends only on the seed and the arguments, and so needs no checkpoint."""
        return np.random.default_rng((self._seed, stream, counter))

    def batch_at(self, position: int) -> Timesteps:
        """Broadcast a timestep or time to [trials, 1, 1]: a batch of one window of one step."""
        return np.full((self._trial_count, 1, 1), position)

    def read_inputs(self, timesteps: Timesteps) -> Floats:
        return self._to_inputs(self.history.read("observations", timesteps))

    def _compute_outputs(self, observations: Floats) -> Floats:
        """Return the outputs from which `act` selects."""
        return self.network.forward(self._to_inputs(observations))

    def _select_actions(self, logits: Floats) -> NDArray[np.intp]:
        if self.settings.is_greedy():
            is_best = logits == logits.max(axis=1, keepdims=True)
            if np.count_nonzero(is_best) == len(logits):
                return np.asarray(is_best.argmax(axis=1))
            # The Gumbel noise then only breaks ties.
            logits = np.where(is_best, np.float32(0), np.float32(-np.inf))
        rng = self._create_rng(ACTION_STREAM, self._act_count)
        return np.asarray((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))

    def _create_network(self, sizes: Sequence[int], seed: int) -> BatchedNetwork:
        device = self.settings.get_requested_device()
        if device == "cpu" or prepare_torch_device(device).type == "cpu":
            return CompiledBatchedNetwork(sizes, trials=self._trial_count, seed=seed)
        from workers.feedback.networks.torch_network import TorchBatchedNetwork

        return TorchBatchedNetwork(sizes, trials=self._trial_count, seed=seed, device=device)

    def _to_inputs(self, observations: Floats) -> Floats:
        return self._normalizer(observations) if self._normalizer else observations

    def _get_components(self) -> dict[str, Stateful]:
        components: dict[str, Stateful] = {"history": self.history, "buffer": self.buffer}
        return components | {"normaliser": self._normalizer} if self._normalizer else components
