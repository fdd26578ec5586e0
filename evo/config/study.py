"""The config of a study, which compares feedback learners over many independent trials."""

from typing import Annotated, Any, Self, cast

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evo.config.components import READ_ONLY, UnresolvedPluginConfig, make_component_validator
from evo.config.models import AnyEnvironment, RunConfig, prefix_error_path
from evo.config.search import MAX_JOBS_PER_LEARNER
from evo.config.study_settings import StudySettings
from workers.devices import Device
from workers.environments.adapters.atari import apply_atari_defaults
from workers.environments.adapters.episode_limits import DEFAULT_TIME_LIMIT
from workers.environments.interface import NO_OPPONENT, SELF, Description, Environment
from workers.feedback.pretraining import Pretraining
from workers.feedback.settings import FEEDBACK_LEARNERS, FeedbackAlgorithm
from workers.feedback.teachers import RecordedTeacherConfig, SimulatedTeacherConfig, TeacherConfig
from workers.formulas.text import check_setting
from workers.settings import Number, SettingError, Settings
from workers.suggestions import format_unknown_name

Label = Annotated[str, Field(min_length=1)]
MAX_JOBS = 100_000
NON_DYNAMICS_KEYS = {
    "features",
    "frame_size",
    "functions",
    "idle_action",
    "info",
    "layout",
    "metrics",
    "observations",
    "pixels",
    "scale",
}
"""Environment keys that affect observations or metrics, but not the dynamics."""


def _normalize_learners(learners: object) -> object:
    """Expand a name or list of names to {label: settings}. `name` defaults to the label."""
    if isinstance(learners, str):
        learners = [learners]
    if isinstance(learners, list | tuple) and all(isinstance(name, str) for name in learners):
        learners = dict.fromkeys(learners)
    if not isinstance(learners, dict):
        return learners
    return {
        label: {"name": label, **(settings or {})} if isinstance(settings, dict | None) else settings
        for label, settings in learners.items()
    }


def _validate_teacher(value: object) -> SimulatedTeacherConfig | RecordedTeacherConfig:
    is_recorded = isinstance(value, RecordedTeacherConfig) or (isinstance(value, dict) and "actions" in value)
    return (RecordedTeacherConfig if is_recorded else SimulatedTeacherConfig).model_validate(value)


class _UnresolvedLearnerConfig(UnresolvedPluginConfig):
    trainer: TeacherConfig | None = None


AnyLearner = SerializeAsAny[
    Annotated[
        FeedbackAlgorithm,
        make_component_validator(
            "learner", FeedbackAlgorithm, *FEEDBACK_LEARNERS, unopened=_UnresolvedLearnerConfig
        ),
    ]
]
AnyTeacher = SerializeAsAny[
    Annotated[SimulatedTeacherConfig | RecordedTeacherConfig, PlainValidator(_validate_teacher)]
]


class PublishedResult(Settings):
    """A published result, shown beside the study's results."""

    source: Label
    fitness: Number
    learner: str | None = None
    """The label of the corresponding learner, if any."""


class StudyConfig(RunConfig):
    environment: AnyEnvironment
    encoder: Pretraining | None = None
    """For image observations. Without it, every pixel is an input to the learners."""
    trainer: AnyTeacher
    learners: Annotated[
        dict[Label, AnyLearner], Field(min_length=1, max_length=1_000), BeforeValidator(_normalize_learners)
    ]
    study: StudySettings = StudySettings()
    published: Annotated[tuple[PublishedResult, ...], Field(max_length=100)] = ()

    @model_validator(mode="before")
    @classmethod
    def _inherit_recorded_layout(cls, settings: object) -> object:
        """Replay a recording with a version 1 layout under the episode limit and indices that it had."""
        if not (isinstance(settings, dict) and isinstance(settings.get("trainer"), RecordedTeacherConfig)):
            return settings
        recorded, environment = settings["trainer"].environment, settings.get("environment")
        if not (isinstance(environment, dict) and _can_inherit_layout(environment, recorded)):
            return settings
        inherited = {key: recorded[key] for key in ("time_limit", "layout")}
        return settings | {
            "environment": inherited | cast("dict[str, Any]", apply_atari_defaults(environment))
        }

    @model_validator(mode="before")
    @classmethod
    def _inherit_recorded_normalizers(cls, settings: object) -> object:
        """Replay a recording to each of its session's learners with the `normaliser` that it had."""
        if not (isinstance(settings, dict) and isinstance(settings.get("trainer"), RecordedTeacherConfig)):
            return settings
        recorded, learners = settings["trainer"].normalizers, _normalize_learners(settings.get("learners"))
        if not isinstance(learners, dict):
            return settings
        return settings | {
            "learners": {
                label: {"normaliser": recorded[label]} | learner
                if label in recorded and isinstance(learner, dict)
                else learner
                for label, learner in learners.items()
            }
        }

    @field_validator("environment")
    @classmethod
    def _ignore_masks(cls, environment: Environment, info: ValidationInfo) -> Environment:
        """Feedback learners do not support masks, and feedback must refer to the action that they chose."""
        return environment if info.context == READ_ONLY else environment.without_masks()

    @field_validator("learners")
    @classmethod
    def _merge_teacher_overrides(
        cls, learners: dict[str, FeedbackAlgorithm], info: ValidationInfo
    ) -> dict[str, FeedbackAlgorithm]:
        """Fill the unset keys of each learner's `trainer` from the study's.

        With a recording, learners that set `trainer` are dropped, unless none would remain.
        """
        teacher = info.data.get("trainer")
        if isinstance(teacher, RecordedTeacherConfig):
            return {
                label: learner for label, learner in learners.items() if learner.trainer is None
            } or learners
        defaults = teacher.model_dump(exclude={"feedback"}) if teacher else {}
        return {
            label: learner.model_copy(
                update={"trainer": TeacherConfig(**defaults | learner.trainer.model_dump(exclude_unset=True))}
            )
            if learner.trainer
            else learner
            for label, learner in learners.items()
        }

    @model_validator(mode="after")
    def _validate_against_environment(self, info: ValidationInfo) -> Self:
        if info.context == READ_ONLY:
            return self
        description = self.environment.describe()
        with prefix_error_path("study"):
            self._check_study(description)
        if self.encoder and not description.picture:
            raise SettingError(
                "requires uint8 image observations, and this environment has none. Remove the section.",
                "encoder",
            )
        for label, learner in self.learners.items():
            with prefix_error_path("learners", label):
                learner.check_game(self.get_observed_description())
        with prefix_error_path("trainer"):
            if isinstance(self.trainer, RecordedTeacherConfig):
                self._check_recording(self.trainer)
            else:
                check_setting(self.trainer.feedback, description.features, "feature", "feedback")
        return self

    @property
    def steps(self) -> int:
        return (
            len(self.trainer.actions) if isinstance(self.trainer, RecordedTeacherConfig) else self.study.steps
        )

    def get_observed_description(self) -> Description:
        """Return the environment's description after the encoder, if there is one."""
        description = self.environment.describe()
        return self.encoder.describe(description) if self.encoder else description

    def get_teacher(self, label: str) -> SimulatedTeacherConfig | RecordedTeacherConfig:
        teacher_override = self.learners[label].trainer
        if teacher_override is None or isinstance(self.trainer, RecordedTeacherConfig):
            return self.trainer
        return SimulatedTeacherConfig(feedback=self.trainer.feedback, **dict(teacher_override))

    def get_budgets(self) -> list[int]:
        """Return the trial counts at which the study was extended."""
        return list(self.study.earlier_trials)

    def as_extension_of(self, stored: "StudyConfig") -> Self:
        """Return this config with further trials in new batches, so that `stored`'s jobs are unchanged."""
        if self.study.trials == stored.study.trials:
            return self
        earlier_trials = (*stored.study.earlier_trials, stored.study.trials)
        return self.model_copy(
            update={"study": self.study.model_copy(update={"earlier_trials": earlier_trials})}
        )

    def get_devices(self) -> set[Device]:
        return {
            component.get_requested_device()
            for component in [*self.learners.values(), self.encoder]
            if component
        }

    def _check_study(self, description: Description) -> None:
        study, opponents = self.study, [name for name in description.opponents if name != SELF]
        if study.opponent == NO_OPPONENT and NO_OPPONENT not in opponents:
            raise SettingError(
                f"this environment needs an opponent. Choose from: {', '.join(opponents)}.", "opponent"
            )
        if study.opponent not in opponents:
            raise SettingError(format_unknown_name("opponent", study.opponent, opponents), "opponent")
        check_setting(study.fitness, description.metric_names, "metric", "fitness")
        self._check_job_counts()
        if not description.repeatable:
            if isinstance(self.trainer, RecordedTeacherConfig):
                raise ValueError("a recording cannot be replayed in an environment with repeatable: false.")
            if self.steps > study.job_steps:
                raise SettingError(
                    "an environment with repeatable: false cannot be checkpointed between jobs. "
                    f"Set study.job_steps to {self.steps}.",
                    "job_steps",
                )

    def _check_job_counts(self) -> None:
        study = self.study
        chain_length, batch_count = (
            -(-self.steps // study.job_steps),
            -(-study.trials // study.trials_per_job),
        )
        if chain_length > MAX_JOBS_PER_LEARNER:
            raise SettingError(
                f"{self.steps:,} steps in jobs of {study.job_steps:,} require {chain_length:,} jobs, "
                f"but the maximum is {MAX_JOBS_PER_LEARNER:,}. "
                f"Set study.job_steps to at least {-(-self.steps // MAX_JOBS_PER_LEARNER):,}.",
                "job_steps",
            )
        job_count = chain_length * batch_count * len(self.learners)
        if job_count > MAX_JOBS:
            raise SettingError(
                f"the study requires {job_count:,} jobs, but the maximum is {MAX_JOBS:,}. "
                "Increase study.trials_per_job or study.job_steps.",
                "trials_per_job",
            )

    def _check_recording(self, recording: RecordedTeacherConfig) -> None:
        recorded = _get_dynamics_settings(recording.environment, recording.opponent)
        current = _get_dynamics_settings(self.environment.model_dump(mode="json"), self.study.opponent)
        for key, value in recorded.items():
            if current.get(key) != value:
                raise ValueError(
                    f"the recording is from a different environment: {key} was {value!r}, "
                    f"but is {current.get(key)!r} in this config."
                )
        action_count = self.environment.describe().action_spec.discrete_count
        for action in set(recording.actions):
            if not 0 <= action < action_count:
                raise ValueError(
                    f"the recording has action {action}, but the environment has {action_count} actions."
                )


def _can_inherit_layout(environment: dict[str, Any], recorded: dict[str, Any]) -> bool:
    layout, kwargs = recorded.get("layout"), environment.get("kwargs", {})
    if not (layout and layout.get("version", 1) == 1 and isinstance(kwargs, dict)):
        return False
    has_same_source = all(environment.get(key) == recorded.get(key) for key in ("name", "id", "make"))
    return has_same_source and _omit_render_mode(kwargs) == _omit_render_mode(recorded["kwargs"])


def _omit_render_mode(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in kwargs.items() if key != "render_mode"}


def _get_dynamics_settings(environment: dict[str, Any], opponent: str) -> dict[str, Any]:
    """Return the settings that determine the trajectory for a given seed and actions."""
    dynamics = {key: value for key, value in environment.items() if key not in NON_DYNAMICS_KEYS}
    if layout := environment.get("layout"):
        dynamics["kwargs"] = _omit_render_mode(dynamics["kwargs"])
        dynamics["time_limit"] = dynamics["time_limit"] or layout["time_limit"] or DEFAULT_TIME_LIMIT
        dynamics |= {key: layout[key] for key in ("observation_size", "action_count")}
    return dynamics | {"opponent": opponent}
