"""Construction of RLlib's `Learner` without a Ray instance."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core import DEFAULT_MODULE_ID

from workers.environments.interface import Description
from workers.learners.interface import DivergedError
from workers.learners.rllib.hyperparameters import RLlibHyperparameters

# Whenever RLlib builds a module, it logs a deprecation warning about its own use of RLModuleConfig.
logging.getLogger("ray._common.deprecation").addFilter(
    lambda record: "RLModuleConfig" not in record.getMessage()
)


def apply_common_settings(config: Any, settings: RLlibHyperparameters, total_timesteps: int) -> Any:
    """Apply the settings that both algorithms have to an `AlgorithmConfig`."""
    final_learning_rate = settings.learning_rate * (1 - settings.learning_rate_decay)
    config.training(
        gamma=settings.discount,
        lr=[[0, settings.learning_rate], [total_timesteps, final_learning_rate]],
        **settings.training.model_dump(),
    )
    model_config = {
        "fcnet_hiddens": list(settings.hidden),
        "fcnet_activation": "relu",
        "head_fcnet_hiddens": [],
    }
    return config.rl_module(model_config=model_config)


def build_learner(config: Any, description: Description, device: torch.device, heads: Sequence[str]) -> Any:
    """Return the algorithm's `Learner` with its default `RLModule`, whose output layers are `heads`."""
    observation_space = Box(-np.inf, np.inf, (description.observation_size,))
    module = config.get_multi_rl_module_spec(
        spaces={DEFAULT_MODULE_ID: (observation_space, Discrete(description.action_spec.discrete_count))}
    ).build()
    for name, parameter in module[DEFAULT_MODULE_ID].named_parameters():
        # Zero-initialize the output layers: nonzero initial values act as a survival bonus.
        if name.partition(".")[0] in heads:
            torch.nn.init.zeros_(parameter)
    learner_class: Any = config.learner_class

    class Learner(learner_class):  # type: ignore[misc]
        # By default RLlib queries Ray for the task's GPUs, which starts Ray.
        _device = property(lambda self: device, lambda self, ignored: None)

        def apply_gradients(self, gradients: dict[Any, torch.Tensor]) -> None:
            # RLlib would replace non-finite gradients with zeros, and the candidate would get a score.
            if not torch.cat([gradient.ravel() for gradient in gradients.values()]).isfinite().all():
                raise DivergedError("The gradients stopped being finite")
            super().apply_gradients(gradients)

    learner = Learner(config=config.framework(torch_skip_nan_gradients=True), module=module)
    learner.build()
    return learner
