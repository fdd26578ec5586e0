"""The config keys of RLlib's learners. A key that the built-in DQN also has keeps its name."""

from typing import Annotated

from pydantic import Field

from workers.devices import Device
from workers.learners.interface import Algorithm
from workers.learners.rllib.options import DQNOptions, Options, PPOOptions
from workers.settings import Count, Flag, Number, Share

BatchSize = Annotated[Count, Field(le=65_536)]
NumEnvs = Annotated[Count, Field(le=4096)]
LayerSize = Annotated[Count, Field(le=4096)]


class RLlibHyperparameters(Algorithm):
    """The keys that both algorithms have."""

    name: str
    hidden: Annotated[tuple[LayerSize, ...], Field(min_length=1, max_length=8)] = (64, 64)
    """The size of each hidden layer."""
    seats: NumEnvs
    """The number of env slots."""
    # At least two, because a single vector step may be all restarts.
    fragment: Annotated[Count, Field(ge=2, le=4096)] = 32
    """The rollout length, in vector steps."""
    batch: BatchSize
    """The batch size of a gradient step."""
    discount: Share = 0.97
    """The discount factor, gamma."""
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 3e-3
    """Adam's initial learning rate."""
    learning_rate_decay: Share = 1.0
    """The fraction by which the learning rate decreases, linearly, over the total timesteps."""
    device: Device = "cpu"
    """The device that trains the networks."""
    training: Options
    """Further arguments of RLlib's `config.training`."""


class RLlibDQNHyperparameters(RLlibHyperparameters):
    seats: NumEnvs = 16
    batch: BatchSize = 64
    steps_per_update: BatchSize = 64
    """Timesteps per gradient step."""
    replay: Annotated[Count, Field(le=1_000_000)] = 32_768
    """The size of the replay buffer in timesteps."""
    # Above 3, RLlib's buffer miscounts samples near an episode's end, and hangs on short episodes.
    n_steps: Annotated[Count, Field(le=3)] = 3
    """The n of n-step returns."""
    epsilon_start: Share = 1.0
    """The initial probability of a random action."""
    epsilon_end: Share = 0.01
    """The final probability of a random action."""
    epsilon_span: Share = 0.2
    """The fraction of the total timesteps over which epsilon is annealed."""
    target_period: Annotated[Count, Field(le=1_000_000)] = 16
    """Gradient steps between updates of the target network."""
    double: Flag = True
    """Double Q-learning."""
    training: DQNOptions = DQNOptions()


class RLlibPPOHyperparameters(RLlibHyperparameters):
    seats: NumEnvs = 64
    batch: BatchSize = 512
    epochs: Annotated[Count, Field(le=100)] = 4
    """Epochs per rollout."""
    training: PPOOptions = PPOOptions()
