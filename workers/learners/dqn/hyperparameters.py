"""The DQN's config keys, and the sizes and schedules that follow from them."""

import math
from typing import Annotated

from pydantic import Field

from workers.devices import Device
from workers.environments.interface import Description
from workers.learners.interface import Algorithm
from workers.networks.backends import NetworkBackend
from workers.settings import Count, Flag, Number, Share

MIN_ROLLOUT_TIMESTEPS = 1024
"""The minimum timesteps in a rollout, summed over env slots. It amortizes the overhead of Python calls."""
MIN_PIXEL_ROLLOUT_TIMESTEPS = 128
"""The same for frame stacks, which are large and slow to compute."""


class DQNHyperparameters(Algorithm):
    """The part of `DQN` that `DQNLearner` reads."""

    name: str
    network: NetworkBackend = "compiled"
    """`compiled` and `torch` are MLPs that agree up to rounding. `nature` is a CNN on torch."""
    device: Device = "cpu"
    """The device of the `torch` and `nature` networks."""
    hidden: Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(max_length=8)] = (64, 64)
    """The size of each dense hidden layer."""
    batch: Annotated[Count, Field(le=65_536)] = 256
    """The batch size of a gradient step."""
    steps_per_update: Annotated[Count, Field(le=65_536)] = 256
    """Timesteps per gradient step."""
    seats: Annotated[Count, Field(le=4096)] = 256
    """The number of env slots."""
    replay: Annotated[Count, Field(le=10_000_000)] = 65_536
    """The size of the replay buffer in timesteps. It is raised to at least two per env slot."""
    n_steps: Annotated[Count, Field(le=100)] = 5
    """The n of n-step returns."""
    discount: Share = 0.97
    """The discount factor, gamma."""
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 3.5e-3
    """Adam's initial learning rate."""
    learning_rate_decay: Share = 1.0
    """The fraction by which the learning rate decreases, linearly, over the total timesteps."""
    weight_decay: Share = 0.005
    """Decoupled weight decay, as in AdamW."""
    epsilon_start: Share = 1.0
    """The initial probability of a random action."""
    epsilon_end: Share = 0.01
    """The final probability of a random action."""
    epsilon_span: Share = 0.2
    """The fraction of the total timesteps over which epsilon is annealed."""
    target_period: Annotated[Count, Field(le=1_000_000)] = 16
    """Gradient steps between updates of the target network."""
    double: Flag = False
    """Double Q-learning: the online network selects the next action, and the target network values it."""
    averaging: Share = 0.02
    """The time constant of the saved policy's exponential moving average (EMA) of weights, as a fraction of
    the total timesteps. 0 saves the latest weights.
    """
    norm_obs: Flag = False
    """Whether to standardize observations with running statistics, which are saved with the policy."""
    norm_reward: Flag = False
    """Whether to divide rewards by the running standard deviation of the discounted return."""

    _keeps_history: bool = False

    @property
    def keeps_history(self) -> bool:
        """Whether checkpoints store features, so that replayed rewards are recomputed on restore."""
        return self._keeps_history

    def get_layer_sizes(self, description: Description) -> tuple[int, ...]:
        """Return the number of inputs, followed by the size of each dense layer."""
        return (description.observation_size, *self.hidden, description.action_spec.discrete_count)

    def get_rollout_length(self) -> int:
        """Return the number of vector steps in a rollout."""
        timesteps = MIN_PIXEL_ROLLOUT_TIMESTEPS if self.network == "nature" else MIN_ROLLOUT_TIMESTEPS
        return math.ceil(timesteps / self.seats)

    def get_buffer_length(self) -> int:
        """Return the number of vector steps to sample from: at least two, as one may be all restarts."""
        return max(2, math.ceil(self.replay / self.seats))

    def compute_epsilon(self, progress: float) -> float:
        """Return epsilon after a fraction `progress` of the total timesteps."""
        if progress >= self.epsilon_span:
            return self.epsilon_end
        return self.epsilon_start + (self.epsilon_end - self.epsilon_start) * progress / self.epsilon_span

    def compute_learning_rate(self, progress: float) -> float:
        """Return the learning rate after a fraction `progress` of the total timesteps."""
        return self.learning_rate * (1 - self.learning_rate_decay * min(progress, 1))
