"""The learner of a new run in an environment other than Pong, and the settings that its config omits.

They follow from the environment's description and the training budget, by one rule for all environments.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from workers.environments.interface import SELF, Description
from workers.learners.dqn.settings import DQN
from workers.learners.interface import Algorithm
from workers.learners.ppo.settings import PPO

NUM_ENVS = 16
PPO_ROLLOUT_COUNT = 128
DQN_GRADIENT_STEPS = 32_000
"""The approximate numbers of rollouts and of gradient steps in a training budget."""
HORIZONS_PER_EPISODE = 5
"""An episode's time limit divided by the effective horizon, `1 / (1 - discount)`."""

# Approximate CPU seconds per timestep: of the built-in networks, and of a small MLP on eager torch.
SECONDS_PER_WEIGHT_BYTE = 0.5e-9
EAGER_LEARNER_SECONDS = 300e-6


def select_learner(section: object, description: Description) -> object:
    """Return the unvalidated `learner` section with the `name` or `network` that the environment needs."""
    section = {} if section is None else {"name": section} if isinstance(section, str) else section
    if not isinstance(section, dict):
        return section
    if description.stack:
        return {"network": "nature"} | section if section.get("name", "dqn") == "dqn" else section
    return {"name": "ppo"} | section if _needs_ppo(section, description) else section


def set_num_envs(
    learner: Algorithm, description: Description, opponent_sets: Iterable[tuple[str, ...]]
) -> Algorithm:
    """Return `learner` with enough env slots for all training opponents, if it omits `seats`."""
    if type(learner) not in (PPO, DQN) or "seats" in learner.model_fields_set:
        return learner
    opponent_sets = list(opponent_sets)
    minimum = max(NUM_ENVS, *map(description.count_slots, opponent_sets))
    multiple = description.self_play_slots if any(SELF in names for names in opponent_sets) else 1
    return learner.model_copy(update={"seats": multiple * math.ceil(minimum / multiple)})


def choose_learner_settings(
    learner: Algorithm, description: Description, total_timesteps: int
) -> dict[str, Any]:
    """Return values for keys that `learner` omits. Plug-ins and the Nature DQN keep their own defaults."""
    if type(learner) is PPO:
        settings = _choose_ppo_settings(learner, description, total_timesteps)
    elif type(learner) is DQN and not description.stack:
        settings = _choose_dqn_settings(description, total_timesteps)
    else:
        return {}
    return {key: value for key, value in settings.items() if key not in learner.model_fields_set}


def estimate_learner_seconds(learner: Algorithm, description: Description) -> float:
    """Return the CPU seconds per timestep, without the environment, from a model rather than a timing."""
    if isinstance(learner, DQN | PPO) and learner.network != "torch":
        return SECONDS_PER_WEIGHT_BYTE * learner.weight_bytes(description)
    return EAGER_LEARNER_SECONDS


def _needs_ppo(section: Mapping[str, Any], description: Description) -> bool:
    """A section without a `name` is a DQN's, unless it is empty or its keys or the actions rule that out."""
    dqn_key_count, ppo_key_count = (len(section.keys() & model.model_fields) for model in (DQN, PPO))
    if dqn_key_count != ppo_key_count:
        return ppo_key_count > dqn_key_count
    return not section or description.action_spec.kind != "discrete"


def _choose_ppo_settings(learner: PPO, description: Description, total_timesteps: int) -> dict[str, Any]:
    rollout_timesteps = _round_to_power_of_two(total_timesteps / PPO_ROLLOUT_COUNT, 256, 8192)
    return {
        "n_steps": max(rollout_timesteps // learner.seats, 8),
        "batch": max(rollout_timesteps // 16, 64),
        "n_epochs": 8,
        "discount": _choose_discount(description, 0.995),
        **_choose_exploration_settings(learner, description),
        "norm_obs": True,
        "norm_reward": True,
    }


def _choose_exploration_settings(learner: PPO, description: Description) -> dict[str, Any]:
    if description.action_spec.kind != "box":
        return {"learning_rate": 2e-3, "ent_coef": 0.005}
    if learner.use_sde:
        # The standard deviation is multiplied by the norm of the latents, about exp(1.5) for 64 tanh units.
        return {"learning_rate": 1e-3, "log_std_init": -2.0}
    return {"learning_rate": 1e-3, "log_std_init": -0.5, "pink_noise_fraction": 0.2}


def _choose_dqn_settings(description: Description, total_timesteps: int) -> dict[str, Any]:
    return {
        "steps_per_update": _round_to_power_of_two(total_timesteps / DQN_GRADIENT_STEPS, 4, 256),
        "batch": 128,
        "discount": _choose_discount(description, 0.99),
        "learning_rate": 2e-3,
        "target_period": 64,
        "norm_obs": True,
        "norm_reward": True,
    }


def _choose_discount(description: Description, maximum: float) -> float:
    if description.time_limit is None:
        return 0.99
    return round(min(max(1 - HORIZONS_PER_EPISODE / description.time_limit, 0.97), maximum), 3)


def _round_to_power_of_two(value: float, minimum: int, maximum: int) -> int:
    """Return the largest power of two that is at most `value`, clipped to `minimum` and `maximum`."""
    return 1 << int(math.log2(min(max(value, minimum), maximum)))
