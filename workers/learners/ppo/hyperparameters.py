"""PPO's config keys. Those that the DQN also has keep its names; the others have Stable-Baselines3's."""

from typing import Annotated, Literal

from pydantic import Field

from workers.devices import Device
from workers.environments.interface import Description
from workers.learners.interface import Algorithm
from workers.networks.interface import Activation
from workers.settings import Count, Flag, Integer, Number, Share


class PPOHyperparameters(Algorithm):
    """The part of `PPO` that `PPOLearner` reads."""

    name: str
    network: Literal["compiled", "torch"] = "compiled"
    """The network back end. Both agree up to rounding."""
    device: Device = "cpu"
    """The device of `network: torch`."""
    hidden: Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(max_length=8)] = (64, 64)
    """The hidden layer sizes of the actor and of the critic, which share no weights."""
    activation_fn: Activation = "tanh"
    """The activation function of the hidden layers."""
    ortho_init: Flag = True
    """Whether to initialise the weights orthogonally, rather than from torch's default distribution."""
    log_std_init: Annotated[Number, Field(ge=-20, le=5)] = 0.0
    """The initial log standard deviation of Box actions, in units where finite bounds are -1 and 1."""
    pink_noise_fraction: Share = 0.0
    """The initial fraction of training in which Box action noise is pink, if episodes are long."""
    use_sde: Flag = False
    """Whether Box action noise is a random linear function of the actor's last hidden layer (gSDE)."""
    sde_sample_freq: Annotated[Integer, Field(ge=-1)] = -1
    """The steps between samples of that function. It is also sampled at the start of each rollout."""
    seats: Annotated[Count, Field(le=4096)] = 8
    """The number of env slots (`n_envs`)."""
    n_steps: Annotated[Count, Field(le=65_536)] = 128
    """The rollout length per env slot."""
    batch: Annotated[Count, Field(le=65_536)] = 64
    """The maximum minibatch size (`batch_size`). A rollout is split into minibatches of equal size."""
    n_epochs: Annotated[Count, Field(le=1000)] = 10
    """The number of passes over each rollout."""
    discount: Share = 0.99
    """The discount factor (`gamma`)."""
    gae_lambda: Share = 0.95
    """The lambda of generalised advantage estimation."""
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 1e-3
    """Adam's initial step size."""
    learning_rate_decay: Share = 1.0
    """The fraction by which the learning rate has decayed, linearly, at the end of training."""
    clip_range: Annotated[Number, Field(gt=0)] = 0.2
    """The probability ratio is clipped to `1 - clip_range` to `1 + clip_range`."""
    ent_coef: Annotated[Number, Field(ge=0)] = 0.0
    """The weight of the entropy bonus."""
    vf_coef: Annotated[Number, Field(gt=0)] = 0.5
    """The weight of the critic's mean squared error."""
    max_grad_norm: Annotated[Number, Field(gt=0)] = 0.5
    """The maximum L2 norm of the joint gradient of the actor and the critic."""
    normalize_advantage: Flag = True
    """Whether to standardise the advantages of each rollout."""
    norm_obs: Flag = True
    """Whether to standardise observations with running statistics, which are saved with the policy."""
    norm_reward: Flag = True
    """Whether to divide rewards by the running standard deviation of the discounted return."""

    def count_sde_latents(self, description: Description) -> int:
        """Return the number of inputs of the actor's output layer, or 0 without `use_sde`."""
        return (description.observation_size, *self.hidden)[-1] if self.use_sde else 0

    def get_noise_period(self) -> int:
        """Return the steps between samples of the noise, within a rollout."""
        if not self.use_sde:
            return 1
        return self.sde_sample_freq if self.sde_sample_freq > 0 else self.n_steps

    def compute_learning_rate(self, progress: float) -> float:
        """Return the learning rate after the fraction `progress` of the total timesteps."""
        return self.learning_rate * (1 - self.learning_rate_decay * min(progress, 1))
