"""The features and metrics that a config defines for an external environment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workers.environments.adapters.interface import ACTION_SQUARED, BUILT_IN_FEATURES, PREVIOUS_PREFIX
from workers.environments.adapters.space_info import OneHot
from workers.environments.interface import BUILT_IN_METRICS
from workers.formulas.text import check_setting
from workers.settings import SettingError

DEFAULT_METRICS = {"score": "reward", "terminated": "terminated", "truncated": "truncated"}


class _Feature(NamedTuple):
    name: str
    meaning: str
    setting_path: tuple[str, str | int]


class InfoPath(NamedTuple):
    setting_key: str | int
    """Its key or index under `environment.info`."""
    path: str


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """The features whose rows follow `BUILT_IN_FEATURES`, in the order of these fields."""

    action_component_count: int
    """The number of features action_0, action_1 and so on. 0 if actions are `Discrete`."""
    reward_component_count: int
    """The number of features reward_0, reward_1 and so on. 0 if a reward is one number."""
    observation_indices: dict[str, int]
    """Indices in the flat observation. Each gives one feature after the step, and one before it."""
    one_hot: Mapping[str, OneHot]
    """The encodings of those entries that are `Discrete` values."""
    info_paths: Mapping[str, InfoPath]
    function_names: tuple[str, ...]
    formulas: Mapping[str, str]

    def describe_features(self) -> dict[str, str]:
        """Return the name and meaning of every feature, including the built-in ones, in row order."""
        defined = {feature.name: feature.meaning for feature in self._iterate_features()}
        return self._describe_built_in_features() | defined

    def validate_features(self, observation_size: int) -> None:
        for name, index in self.observation_indices.items():
            if index >= observation_size:
                message = f"observations have entries 0 to {observation_size - 1}, not {index}."
                raise SettingError(message, "observations", name)
        defined_names = list(self._describe_built_in_features())
        for name, _, path in self._iterate_features():
            if name in defined_names:
                raise SettingError(f'there is already a feature "{name}". Choose another name.', *path)
            if path[0] == "features":
                check_setting(self.formulas[name], defined_names, "feature", *path)
            defined_names.append(name)

    def validate_metrics(self, metrics: Mapping[str, str]) -> None:
        feature_names = list(self.describe_features())
        for name, formula in metrics.items():
            if name in DEFAULT_METRICS or name in BUILT_IN_METRICS:
                message = f'there is already a metric "{name}". Choose another name.'
                raise SettingError(message, "metrics", name)
            check_setting(formula, feature_names, "feature", "metrics", name)

    def _describe_built_in_features(self) -> dict[str, str]:
        features = {}
        for name, meaning in BUILT_IN_FEATURES.items():
            if name == "action" and self.action_component_count:
                features[ACTION_SQUARED] = "the sum of the squares of the action's components"
            else:
                features[name] = meaning
        for name, count in [("action", self.action_component_count), ("reward", self.reward_component_count)]:
            features |= {f"{name}_{index}": f"component {index} of the {name}" for index in range(count)}
        return features

    def _iterate_features(self) -> Iterator[_Feature]:
        for prefix, when in [("", "after"), (PREVIOUS_PREFIX, "before")]:
            for name, index in self.observation_indices.items():
                source = f"key {name}" if name in self.one_hot else f"entry {index}"
                meaning = f"{source} of the observation {when} the step"
                yield _Feature(prefix + name, meaning, ("observations", name))
        for name, (setting_key, path) in self.info_paths.items():
            yield _Feature(name, f"{path} in the step's info", ("info", setting_key))
        for index, name in enumerate(self.function_names):
            yield _Feature(name, f"the plug-in's {name}", ("functions", index))
        for name, formula in self.formulas.items():
            yield _Feature(name, formula, ("features", name))
