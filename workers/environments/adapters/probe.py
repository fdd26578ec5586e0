"""Finds what an environment's spaces do not declare, by taking a few steps: masks and reward components."""

from contextlib import suppress
from typing import Any

import numpy as np

from workers.environments.actions import ActionSpec
from workers.environments.adapters.action_masks import ActionMasks, flatten_mask
from workers.environments.adapters.action_space import ActionConverter
from workers.environments.adapters.episodes import flatten_reward
from workers.environments.adapters.interface import EnvAdapter, StepResult
from workers.environments.adapters.legacy_gym import reject_legacy_step
from workers.environments.adapters.space_info import SpaceInfo
from workers.settings import SettingError

PROBE_STEPS = 50


def probe_env(adapter: EnvAdapter, space_info: SpaceInfo) -> SpaceInfo:
    """Return `space_info` with the findings of at most one episode. `adapter` must control slot 0."""
    findings: dict[str, Any] = {"has_masks": False, "reward_size": 1}
    try:
        _play_episode(adapter, space_info, findings)
    except SettingError:
        raise
    except Exception:  # The random play that follows reports it.
        pass
    return space_info.model_copy(update=findings)


def _play_episode(adapter: EnvAdapter, space_info: SpaceInfo, findings: dict[str, Any]) -> None:
    action_space, rng = space_info.get_action_space(), np.random.default_rng(0)
    spec, converter = action_space.build_spec(), ActionConverter(action_space, num_envs=1)
    masks = ActionMasks(spec, np.ones((sum(spec.sizes), 1), np.float32))
    results: list[StepResult] = [(None, 0, False, False, {})]
    raw_masks: list[Any] = [None]
    adapter.reset(0, results)
    for _ in range(PROBE_STEPS):
        actions = spec.sample_batch(rng, num_envs=1)
        adapter.read_masks(results, raw_masks)
        if _is_mask(raw_masks[0], spec):
            findings["has_masks"] = True
            masks.update_values(raw_masks)
            actions = masks.replace_masked_actions(actions)
        adapter.step(converter.split_batch(converter.to_env_units(actions)), results)
        reject_legacy_step(results[0])
        _, reward, terminated, truncated, _ = results[0]
        findings["reward_size"] = max(findings["reward_size"], len(flatten_reward(reward)))
        if terminated or truncated:
            return


def _is_mask(value: Any, spec: ActionSpec) -> bool:
    """A value that does not fit the action space has another meaning than evo's."""
    with suppress(ValueError, TypeError):
        return value is not None and spec.kind != "box" and flatten_mask(value, spec) is not None
    return False
