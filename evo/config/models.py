"""The config of a search, and what it has in common with that of a study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Annotated, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from evo.config.components import READ_ONLY, UnresolvedSpace, make_component_validator, validate_space
from evo.config.external import EXTERNAL, is_external
from evo.config.finals import FinalsSettings
from evo.config.goals import Goal
from evo.config.hyperparameters import (
    apply_hyperparameters,
    get_learner_values,
    mark_integer_ranges,
    validate_hyperparameters,
)
from evo.config.learner_defaults import select_learner, set_num_envs
from evo.config.registry import ENVIRONMENTS, LEARNERS, SPACES
from evo.config.resources import Resources
from evo.config.search import SearchSettings
from evo.spaces.candidate import CandidateSpec
from evo.spaces.hyperparameters import Hyperparameters, HyperparameterSpace
from evo.spaces.interface import Space
from evo.spaces.ranges import make_domain
from workers.devices import Device
from workers.environments.interface import SELF, Description, Environment
from workers.feedback.settings import FeedbackAlgorithm
from workers.formulas.formula import FormulaError
from workers.formulas.parsing import parse, read_formula
from workers.formulas.text import check_setting
from workers.jobs.training import assign_opponents
from workers.learners.dqn.settings import DQN
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.interface import Algorithm
from workers.learners.rllib.settings import RLlib
from workers.plugins import Plugin
from workers.pong.environment import Pong
from workers.settings import Integer, SettingError, Settings

NEW_RUN = "new run"
"""The validation context of a run that has not started. It adds checks that a stored config may fail."""

AnyEnvironment = SerializeAsAny[
    Annotated[Environment, make_component_validator("environment", Environment, *ENVIRONMENTS)]
]
AnyAlgorithm = SerializeAsAny[Annotated[Algorithm, make_component_validator("learner", Algorithm, *LEARNERS)]]
AnySpace = SerializeAsAny[
    Annotated[Space, make_component_validator("space", Space, *SPACES, unopened=UnresolvedSpace)]
]


class RunConfig(Settings):
    seed: Integer = 0
    """The root seed, from which every other seed of the run derives."""

    # Declared first, because the validators of later fields look up its classes and functions.
    plugin: Plugin | None = None
    """The user's Python file. A config gives its path; a run stores its text."""

    environment: AnyEnvironment = Pong()
    resources: Resources = Resources()


class SearchConfig(RunConfig):
    learner: AnyAlgorithm = DQN()
    goals: Annotated[dict[Annotated[str, Field(min_length=1)], Goal], Field(min_length=1, max_length=50)]
    space: AnySpace
    search: SearchSettings = SearchSettings()
    finals: FinalsSettings = FinalsSettings()

    @model_validator(mode="before")
    @classmethod
    def _add_learner_section(cls, value: object, info: ValidationInfo) -> object:
        """Field validators do not run for an omitted key."""
        return {"learner": None} | value if info.context == NEW_RUN and isinstance(value, dict) else value

    @field_validator("learner", mode="before")
    @classmethod
    def _select_learner(cls, section: object, info: ValidationInfo) -> object:
        environment = info.data.get("environment")
        needs_external_learner = environment and is_external({"environment": dict(environment)})
        if needs_external_learner and isinstance(section, dict | None):
            return {"name": EXTERNAL} | (section or {})
        if info.context != NEW_RUN or environment is None or environment.USES_CLASS_DEFAULTS:
            return section
        return select_learner(section, environment.describe())

    @field_validator("space", mode="before")
    @classmethod
    def _mark_integer_ranges(cls, section: object, info: ValidationInfo) -> object:
        learner = info.data.get("learner")
        return mark_integer_ranges(section, learner) if isinstance(learner, Algorithm) else section

    @model_validator(mode="after")
    def _choose_num_envs(self, info: ValidationInfo) -> Self:
        """The checks need `seats`. Defaults that depend on the budget are chosen after validation."""
        if info.context != NEW_RUN or self.environment.USES_CLASS_DEFAULTS:
            return self
        learner = set_num_envs(self.learner, self.environment.describe(), self.group_goals_by_opponents())
        return self.model_copy(update={"learner": learner})

    @model_validator(mode="after")
    def _ignore_unsupported_masks(self, info: ValidationInfo) -> Self:
        if info.context != NEW_RUN or not isinstance(self.learner, FeedbackAlgorithm | RLlib):
            return self
        return self.model_copy(update={"environment": self.environment.without_masks()})

    @model_validator(mode="after")
    def _check_against_environment(self, info: ValidationInfo) -> Self:
        if info.context == READ_ONLY:
            return self
        description = self.environment.describe()
        with prefix_error_path("learner"):
            self.learner.check_game(description)
        if isinstance(self.learner, FeedbackAlgorithm):
            self._check_feedback_learner(self.learner)
        for name, goal in self.goals.items():
            with prefix_error_path("goals", name):
                goal.validate_names(description)
        with prefix_error_path("learner"):
            # Call these now, so that an error in a plug-in's override is reported with its config key.
            self.learner.state_bytes(description)
            self.learner.weight_bytes(description)
        with prefix_error_path("space"):
            self.space.check(description)
            for index, reward in enumerate(self.space.get_initial_rewards()):
                check_setting(reward, description.features, "feature", "initial", index)
            if self.plugin and type(self.space) in self.plugin.list_subclasses(Settings):
                validate_space(self.space, description)
        if not isinstance(self.learner, FunctionAlgorithm):  # It has no `seats`.
            self._check_self_play_slots(description)
            if info.context == NEW_RUN:
                self._check_opponents_are_assigned(description)
        if info.context == NEW_RUN:
            self._check_formula_limits()
        if self.space.hyperparameters:
            with prefix_error_path("space", "hyperparameters"):
                validate_hyperparameters(
                    self.build_hyperparameter_space(), self.learner, self._check_hyperparameters
                )
        return self

    def _check_hyperparameters(self, values: Hyperparameters) -> None:
        config, description = self.with_hyperparameters(values), self.environment.describe()
        config.learner.check_game(description)
        if not isinstance(config.learner, FunctionAlgorithm):
            config._check_self_play_slots(description)
            config._check_opponents_are_assigned(description)

    def _check_self_play_slots(self, description: Description) -> None:
        with prefix_error_path("learner", "seats"):
            for opponents in self.group_goals_by_opponents():
                assign_opponents(opponents, self.learner.seat_count(), description.self_play_slots)

    def _check_opponents_are_assigned(self, description: Description) -> None:
        num_envs = self.learner.seat_count()
        for name, goal in self.goals.items():
            if unassigned := _list_unassigned_opponents(goal.training_opponents, num_envs, description):
                minimum = next(
                    size
                    for size in count(1)
                    if not any(
                        _list_unassigned_opponents(opponents, size, description)
                        for opponents in self.group_goals_by_opponents()
                    )
                )
                message = (
                    f"with seats={num_envs}, goal {name} never trains against {', '.join(unassigned)}. "
                    f"The smallest value that gives every training opponent an environment is {minimum}."
                )
                raise SettingError(message, "learner", "seats")

    def _check_formula_limits(self) -> None:
        try:
            if reward := self.space.build_largest_reward():
                read_formula(reward)
        except FormulaError as error:
            message = f"its largest reward exceeds a formula limit: {error}. Use fewer or smaller terms."
            raise SettingError(message, "space") from None

    def _check_feedback_learner(self, learner: FeedbackAlgorithm) -> None:
        for name, goal in self.goals.items():
            if len(set(goal.training_opponents)) > 1 or SELF in goal.training_opponents:
                message = f"{learner.name} controls a single agent. Name one opponent, other than {SELF}."
                raise SettingError(message, "goals", name, "training")
        if learner.REPLAYS and self.search.inherit:
            message = f"{learner.name} would keep replaying its parent's feedback. Set search.inherit to 0."
            raise SettingError(message, "search", "inherit")

    def resolve_learner(self, spec: CandidateSpec) -> Algorithm:
        """Return the settings of the learner that trains `spec`: `learner`, with its hyperparameters."""
        return apply_hyperparameters(self.learner, spec.hyperparameters)

    def with_hyperparameters(self, values: Hyperparameters) -> Self:
        """Return this config with `values` applied to its `learner`."""
        return self.model_copy(update={"learner": apply_hyperparameters(self.learner, values)})

    def compute_max_cost(self, compute_cost: Callable[[Algorithm], float]) -> float:
        """Return the largest cost of any candidate's learner, such as its memory."""

        def compute_values_cost(values: Hyperparameters) -> float:
            return compute_cost(apply_hyperparameters(self.learner, values))

        costliest = self.build_hyperparameter_space().find_costliest(compute_values_cost)
        return max(compute_cost(self.learner), compute_values_cost(costliest))

    def can_warm_start(self, parent: CandidateSpec, child: CandidateSpec) -> bool:
        """Return whether the learner of `child` can restore a checkpoint of the learner of `parent`.

        Only real-valued settings may differ: any other may change the shape or meaning of an array.
        """
        if parent.hyperparameters == child.hyperparameters:
            return True
        description = self.environment.describe()
        parent_learner, child_learner = map(self.resolve_learner, (parent, child))
        before, after = get_learner_values(parent_learner), get_learner_values(child_learner)
        pairs = [(before.get(name), after.get(name)) for name in {*before, *after}]
        has_equal_size = parent_learner.state_bytes(description) == child_learner.state_bytes(description)
        return has_equal_size and all(old == new or type(old) is type(new) is float for old, new in pairs)

    def build_hyperparameter_space(self) -> HyperparameterSpace:
        domains = {name: make_domain(allowed) for name, allowed in self.space.hyperparameters.items()}
        return HyperparameterSpace(domains, get_learner_values(self.learner), self._accepts_hyperparameters)

    def _accepts_hyperparameters(self, values: Hyperparameters) -> bool:
        try:
            self._check_hyperparameters(values)
        except ValueError:
            return False
        return True

    def iterate_specs(self) -> Iterator[CandidateSpec]:
        """Yield every candidate of a finite space, lazily, except for those of `space.initial`."""
        hyperparameters = self.build_hyperparameter_space()
        for reward in map(str, self.space.everything()):
            yield from (CandidateSpec(reward, values) for values in hyperparameters.iterate_values())

    def get_budgets(self) -> list[int]:
        return [self.search.mutations]

    def get_devices(self) -> set[Device]:
        return {self.learner.get_requested_device()}

    def count_candidates(self, mutations: int) -> int:
        space, budget = self.space, self.search.population + mutations
        reward_count, initial_specs = space.candidate_count(budget), space.list_initial_specs()
        if space.hyperparameters:
            size = reward_count * self.build_hyperparameter_space().count_values() + len(initial_specs)
            return max(min(size, budget), len(initial_specs))
        if reward_count == budget < space.candidate_count(budget + 1):
            return max(budget, len(initial_specs))
        size = reward_count + sum(not space.contains_reward(parse(spec.reward)) for spec in initial_specs)
        # A space that ignores the budget has all of its rewards tried.
        return size if space.candidate_count(0) else max(min(size, budget), len(initial_specs))

    def is_exhaustive(self, mutations: int) -> bool:
        """Return whether a budget of `mutations` tries every candidate of the space."""
        return self.count_candidates(mutations + 1) == self.count_candidates(mutations)

    def group_goals_by_opponents(self) -> dict[tuple[str, ...], list[str]]:
        """Return, for each set of training opponents, the goals that share its learners."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, goal in self.goals.items():
            groups.setdefault(goal.training_opponents, []).append(name)
        return groups


def _list_unassigned_opponents(
    opponents: tuple[str, ...], num_envs: int, description: Description
) -> list[str]:
    try:
        return sorted(
            set(opponents).difference(assign_opponents(opponents, num_envs, description.self_play_slots))
        )
    except ValueError:  # Self-play alone fills only a multiple of `self_play_slots`.
        return [SELF]


@contextmanager
def prefix_error_path(*path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SettingError(str(error), *path, *getattr(error, "path", ())) from None
