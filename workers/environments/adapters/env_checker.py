"""Validates an environment with a short random rollout, before any training."""

import difflib
import hashlib
import re
from typing import cast

import numpy as np

from workers.environments.actions import Actions
from workers.environments.adapters.feature_spec import FeatureSpec
from workers.environments.adapters.info_values import find_info_value, iterate_info_paths
from workers.environments.adapters.vector_env import SyncVectorEnv
from workers.environments.interface import Environment
from workers.settings import SettingError

# Enough for the episodes of most small environments to end, which exposes state that survives a reset.
CHECK_STEPS = 210
_MAX_LISTED_PATHS = 20


def check_env(environment: Environment, spec: FeatureSpec, plugin_source: str) -> bool:
    """Raise `SettingError` for an invalid feature, and return whether the environment is repeatable."""
    description = environment.describe()
    # Use at least two envs, which exposes a random generator that they share.
    opponents = [*description.opponents, description.opponents[-1]]
    env, replayed_env = (cast("SyncVectorEnv", environment.open(opponents, seed=0)) for _ in range(2))
    rng, num_envs = np.random.default_rng(0), env.observations.shape[-1]
    player = _RandomPlayer(spec, description.action_spec.sample_batch(rng, num_envs, (CHECK_STEPS,)))
    player.hash_rollout(env)
    is_replayed = replayed_env.replay_episodes(env.state())
    expected_digest = player.hash_rollout(env)
    player.check_info_paths(plugin_source, env)
    return is_replayed and player.hash_rollout(replayed_env) == expected_digest


class _RandomPlayer:
    def __init__(self, spec: FeatureSpec, actions: Actions) -> None:
        self._actions, self._feature_names = actions, list(spec.describe_features())
        self._missing_paths, self._seen_paths = list(spec.info_paths.values()), set[str]()

    def hash_rollout(self, env: SyncVectorEnv) -> bytes:
        """Apply the actions, and return a digest of every observation and feature."""
        digest, step_types = hashlib.sha256(), np.zeros(self._actions.shape[-1], np.int32)
        features = np.zeros((len(self._actions), len(self._feature_names), len(step_types)), np.float32)
        for step_actions, step_features in zip(self._actions, features, strict=True):
            env.step(step_actions, step_features, step_types)
            if not np.isfinite(env.observations).all():
                raise SettingError("in random play, an observation was not finite.")
            digest.update(env.observations.tobytes() + step_features.tobytes())
            self._record_info_paths(env)
        for row, name in enumerate(self._feature_names):
            if not np.isfinite(features[:, row]).all():
                raise SettingError(f'in random play, the feature "{name}" was not always a finite number.')
        return digest.digest()

    def check_info_paths(self, plugin_source: str, env: SyncVectorEnv) -> None:
        """Reject a path that never occurred, unless the source code has its keys: it is then a rare event."""
        source = plugin_source + env.read_source() if self._missing_paths else ""
        for setting_key, path in self._missing_paths:
            is_misplaced = any(
                seen.rpartition(".")[-1] == path.rpartition(".")[-1] for seen in self._seen_paths
            )
            if is_misplaced or not _contains_keys(source, path):
                raise SettingError(self._format_missing_path(path), "info", setting_key)

    def _record_info_paths(self, env: SyncVectorEnv) -> None:
        for *_, info in env.get_step_results() if self._missing_paths else ():
            self._seen_paths.update(iterate_info_paths(info))
            self._missing_paths = [
                entry for entry in self._missing_paths if find_info_value(info, entry.path) is None
            ]

    def _format_missing_path(self, path: str) -> str:
        seen_paths = sorted(self._seen_paths)
        matches = [seen for seen in seen_paths if seen.endswith(f".{path}")]
        matches += difflib.get_close_matches(path, seen_paths, n=1)
        return (
            f"in random play, a step's info had {', '.join(seen_paths[:_MAX_LISTED_PATHS]) or 'nothing'}, "
            f'and never "{path}". '
            + (f'Did you mean "{matches[0]}"? ' if matches else "")
            + "If it marks a rare event, read it in a plug-in's function, with step.info.get(KEY, 0)."
        )


def _contains_keys(source: str, path: str) -> bool:
    """Return whether `path`, or else each of its keys, is a string literal or a keyword argument."""

    def contains(key: str) -> bool:
        return bool(re.search(rf"""["']{re.escape(key)}["']|[(,\s]{re.escape(key)}=""", source))

    return contains(path) or all(contains(key) for key in path.split(".") if not key.isdecimal())
