"""A session's config. Every TASK is converted to a study config, in which a human replaces `trainer`."""

import io
import os
import re
from dataclasses import dataclass
from typing import Any, Self

from ruamel.yaml import YAML

from evo.config.loading import Overrides, load_study_config
from evo.config.presets import list_presets
from evo.config.study import StudyConfig
from evo.errors import InputError
from evo.paths import RECORDING_FILE, expand_home
from evo.storage.recording import FORMAT, RecordingHeader
from workers.environments.adapters.atari import is_atari
from workers.feedback.settings import FEEDBACK_LEARNERS, DeepTamer, FeedbackAlgorithm, Tamer
from workers.seeds import derive_seed
from workers.suggestions import format_unknown_name

TASKS = ("mountain-car", "navigation", "bowling", "pong")
LEARNERS = {learner_class.model_fields["name"].default: learner_class for learner_class in FEEDBACK_LEARNERS}
LEARNER_PREFIX = "learner."
"""Overrides with this prefix apply to the session's learner."""
TAMER_LEARNING_RATE = 0.02
"""TAMER's default in a session. It updates once per feedback event, and human feedback is sparse."""

_MODULE_BY_NAMESPACE = {"evo": "workers.tasks"}
_NULL_TEACHER = {"trainer": {"feedback": "0"}}
_PONG_STUDY = {
    "environment": {"name": "pong"},
    "learners": {name: {} for name in ["deep-tamer", *LEARNERS]},
    "study": {"opponent": "robot", "fitness": "margin"},
}
_REPLAY_HEADING = "# Replays this directory's recording to each learner. Run it with `evo run`.\n"


@dataclass(frozen=True)
class SessionConfig:
    task: str
    config: StudyConfig
    label: str
    """The key of the session's learner in `config.learners`."""

    @classmethod
    def create(cls, task: str, learner: str | None, overrides: Overrides) -> Self:
        learner_overrides = {key: value for key, value in overrides.items() if key.startswith(LEARNER_PREFIX)}
        config = _load_task_config(
            task, {key: value for key, value in overrides.items() if key not in learner_overrides}
        )
        label = _select_default_learner(config) if learner is None else learner
        if label not in config.learners and label not in LEARNERS:
            raise InputError(
                f"--learner: {format_unknown_name('learner', label, config.learners | LEARNERS)}"
            )
        settings = _dump_settings(config)
        # Learners that set `trainer` only compare simulated teachers, so drop them unless selected.
        learners = settings["learners"].items()
        settings["learners"] = {
            key: entry for key, entry in learners if key == label or not entry.get("trainer")
        }
        selected = settings["learners"].setdefault(label, {"name": label})
        if selected["name"] == "tamer":
            selected.setdefault("learning_rate", TAMER_LEARNING_RATE)
        credit_window = config.environment.get_ui_hints().credit_window
        if credit_window and selected["name"] in ("tamer", "deep-tamer"):
            selected.setdefault("delay", credit_window)
        return cls(task, _apply_overrides(settings, learner_overrides, label), label)

    @classmethod
    def from_header(cls, header: RecordingHeader) -> Self:
        return cls(header.task, load_study_config(header.get_settings()), header.learner)

    def check_unchanged(
        self, header: RecordingHeader, task: str | None, learner: str | None, overrides: Overrides
    ) -> None:
        """Raise InputError if `task`, `learner` or `overrides` disagree with the stored settings."""
        is_same_task = task is None or os.path.normpath(task) == os.path.normpath(self.task)
        has_changes = (
            overrides and _apply_overrides(header.get_settings(), overrides, self.label) != self.config
        )
        if has_changes or not is_same_task or learner not in (None, self.label):
            raise InputError(
                f"This session has task {self.task} and learner {self.label}, and its settings cannot "
                "change. Give that task without --learner or --set, or choose another --out."
            )

    @property
    def learner(self) -> FeedbackAlgorithm:
        return self.config.learners[self.label]

    @property
    def is_replayable(self) -> bool:
        return self.config.environment.describe().repeatable

    def build_header(self) -> RecordingHeader:
        config = self.config.model_dump(mode="json", exclude={"trainer"}) | _NULL_TEACHER
        return RecordingHeader(
            format=FORMAT,
            task=self.task,
            learner=self.label,
            seed=derive_seed(self.config.seed, "lesson", "games"),
            opponent=self.config.study.opponent,
            environment=config.pop("environment"),
            config=config,
        )

    def render_replay_yaml(self) -> str:
        """Return a study config whose `trainer` is the recording in the same directory."""
        settings, text = _dump_settings(self.config), io.StringIO()
        # The recording determines these keys.
        for key in ("steps", "result", "last_episodes"):
            settings.get("study", {}).pop(key, None)
        YAML(pure=True).dump(settings | {"trainer": "."}, text)
        return _REPLAY_HEADING + text.getvalue()


def get_score_formula(config: StudyConfig) -> str:
    """Return the formula to plot: the study's fitness if that is one metric, or else the first metric."""
    metrics = config.environment.describe().metrics
    return metrics.get(config.study.fitness) or next(iter(metrics.values()), "0")


def _load_task_config(task: str, overrides: Overrides) -> StudyConfig:
    if task == "pong":
        return _build_default_config(_PONG_STUDY, overrides)
    if task in list_presets() or os.path.isfile(expand_home(task)):  # noqa: PTH113 (Path's own may raise)
        return load_study_config(task, overrides)
    if os.path.isdir(expand_home(task)):  # noqa: PTH112
        raise InputError(
            f"{task} is a directory without a {RECORDING_FILE}, so it holds no session to continue. "
            f"Give a task, such as {TASKS[0]}."
        )
    if not re.search(r"-v\d+$|:", task):
        raise InputError(
            f"{task}: no such file, and {format_unknown_name('task', task, TASKS)} "
            "A Gymnasium id needs its version, as in CartPole-v1."
        )
    module = "ale_py" if is_atari(task) else _MODULE_BY_NAMESPACE.get(task.partition("/")[0])
    environment = {"name": "gymnasium", "id": f"{module}:{task}" if module else task}
    return _build_default_config({"environment": environment}, overrides)


def _build_default_config(task_settings: dict[str, Any], overrides: Overrides) -> StudyConfig:
    """Return a config with every learner that suits the environment, at its defaults."""
    settings: dict[str, Any] = {"learners": {name: {} for name in LEARNERS}} | task_settings | _NULL_TEACHER
    config = load_study_config(settings, overrides)
    if not config.environment.describe().picture:
        return config
    deep_learners: dict[str, Any] = {
        name: {} for name, learner_class in LEARNERS.items() if learner_class.REPLAYS
    }
    return load_study_config(settings | {"encoder": {}, "learners": deep_learners}, overrides)


def _select_default_learner(config: StudyConfig) -> str:
    """Prefer the TAMER family, which spreads credit over the range of human reaction times."""
    labels = [label for label, learner in config.learners.items() if isinstance(learner, Tamer | DeepTamer)]
    return [*labels, *config.learners][0]


def _dump_settings(config: StudyConfig) -> dict[str, Any]:
    """Return the explicitly set keys, without `trainer` and the `published` results that depend on it."""
    settings = config.model_dump(mode="json", exclude_unset=True, exclude={"trainer", "published"})
    settings["environment"].pop("layout", None)
    return settings | _NULL_TEACHER


def _apply_overrides(settings: dict[str, Any], overrides: Overrides, label: str) -> StudyConfig:
    """Load `settings` with `overrides`. Keys under `LEARNER_PREFIX` apply to the learner `label`."""
    return load_study_config(
        settings, {_resolve_override_key(key, label): value for key, value in overrides.items()}
    )


def _resolve_override_key(key: str, label: str) -> str:
    return f"learners.{label}.{key.removeprefix(LEARNER_PREFIX)}" if key.startswith(LEARNER_PREFIX) else key
