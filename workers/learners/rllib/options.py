"""The options of RLlib's `config.training` that a config can pass, under RLlib's names.

They are listed explicitly, because RLlib accepts many more that its current API stack silently ignores.
"""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from workers.settings import Flag, Number, SettingError, Settings, Share

Positive = Annotated[Number, Field(gt=0)]
Coefficient = Annotated[Number, Field(ge=0)]

LEARNER_KEYS_BY_OPTION = {
    "epsilon": "epsilon_start, epsilon_end and epsilon_span",
    "gamma": "discount",
    "hiddens": "hidden",
    "double_q": "double",
    "lr": "learning_rate",
    "minibatch_size": "batch",
    "model": "hidden",
    "n_step": "n_steps",
    "num_epochs": "epochs",
    "replay_buffer_config": "replay",
    "target_network_update_freq": "target_period",
    "train_batch_size": "batch, seats and fragment",
    "train_batch_size_per_learner": "batch, seats and fragment",
    "training_intensity": "steps_per_update",
}
"""RLlib's options that evo derives from keys of the `learner` section."""


class Options(Settings):
    grad_clip: Positive | None = 40.0
    """The threshold of gradient clipping. `null` disables clipping."""
    grad_clip_by: Literal["global_norm", "norm", "value"] = "global_norm"
    """The quantity that is clipped."""

    @model_validator(mode="before")
    @classmethod
    def _reject_derived_options(cls, value: object) -> object:
        for key in value if isinstance(value, dict) else ():
            if key in LEARNER_KEYS_BY_OPTION:
                raise SettingError(
                    f"evo sets this option from the learner's {LEARNER_KEYS_BY_OPTION[key]}.", key
                )
        return value


class DQNOptions(Options):
    dueling: Flag = True
    """Whether to use a dueling architecture, with separate value and advantage heads."""
    tau: Annotated[Share, Field(gt=0)] = 1.0
    """The Polyak coefficient of target network updates."""
    td_error_loss_fn: Literal["huber", "mse"] = "huber"
    """The loss function of the TD error."""


class PPOOptions(Options):
    lambda_: Share = 0.9
    """The lambda of generalized advantage estimation (GAE)."""
    clip_param: Positive = 0.3
    """The clip range of the probability ratio."""
    entropy_coeff: Coefficient = 0.01
    """The coefficient of the entropy bonus."""
    use_kl_loss: Flag = True
    """Whether to penalize the KL divergence from the policy that collected the rollout."""
    kl_coeff: Coefficient = 0.2
    """The initial coefficient of the KL penalty."""
    kl_target: Positive = 0.01
    """The target KL divergence, toward which the coefficient adapts."""
    vf_loss_coeff: Coefficient = 1.0
    """The coefficient of the value loss."""
    # With RLlib's default of 10, value errors above 3.2 have no gradient, so large rewards are never learned.
    vf_clip_param: Positive = 1e9
    """The threshold at which the squared value error is clipped."""
