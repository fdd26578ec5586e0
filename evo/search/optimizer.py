"""The ask/tell core. It probes the terms, evolves rewards, tunes `standard` rewards and fixes survivors."""

import math
from collections.abc import Sequence
from dataclasses import replace

from evo.config.models import SearchConfig
from evo.config.sizing import build_tuning_configs, list_searches, plan_total_train_steps, plan_train_steps
from evo.search.decisions import (
    FinalsDecision,
    ProbeDecision,
    ProbeResult,
    RoundDecision,
    SearchDecision,
    TuningDecision,
)
from evo.search.evolution import Evolution
from evo.search.probing import decide_probe
from evo.search.scheduler import TrialUpdate
from evo.search.selection import stop_if_all_failed
from evo.search.trial import SEARCH_STAGE, Trial, TrialResult


class Optimizer:
    """Hands out trials and takes their results. It never trains or evaluates anything itself.

        while not optimizer.is_finished:
            optimizer.apply(optimizer.decide())
            for trial in optimizer.ask():
                optimizer.tell(trial, run_trial(trial))

    `decide` and `apply` are separate so that a client can journal each decision in between, and resume
    by applying the journal's decisions. Decisions never depend on the order of `tell` calls.
    After a `ProbeDecision`, a client that can measure terms calls `tell_probe`.
    `budgets` holds the initial value of `search.mutations`, then that of each extension.
    """

    def __init__(self, config: SearchConfig, budgets: Sequence[int]) -> None:
        self._config = config
        self._budgets = budgets
        self._search = Evolution(config, SEARCH_STAGE)
        self._tunings = {
            goal: Evolution(tuning_config, f"{SEARCH_STAGE}-standard-{index}")
            for index, (goal, tuning_config) in enumerate(build_tuning_configs(config).items())
        }
        self._evolutions = [self._search, *self._tunings.values()]
        self.population = self._search.population
        self._probe: ProbeResult | None = None
        """A result of `tell_probe` that no round has recorded yet."""
        self._unasked: list[Trial] = []
        self._results: dict[Trial, TrialResult | None] = {}
        """For each trial that no round has read yet, its result, or None until it is told."""
        self._awaited: list[Trial] = []

    @property
    def is_finished(self) -> bool:
        """Whether the survivors of the last budget have been decided."""
        return len(self.population.finals) == len(self._budgets)

    @property
    def due_trials(self) -> Sequence[Trial]:
        """The trials whose results the next decision reads."""
        return [trial for evolution in self._evolutions for trial in evolution.scheduler.due_trials]

    @property
    def train_steps(self) -> int:
        """The training steps of all trials so far, finished or not."""
        return sum(evolution.scheduler.train_steps for evolution in self._evolutions)

    def ask(self) -> list[Trial]:
        """Return the trials that were created since the last call. They can all run in parallel."""
        trials, self._unasked = self._unasked, []
        return trials

    def tell(self, trial: Trial, result: TrialResult) -> None:
        """Record the metrics of each of `trial.seeds`, or the reason why `trial` failed."""
        if trial not in self._results or self._results[trial] is not None:
            raise ValueError(
                f"The trial of {trial.candidate} at rung {trial.rung + 1} is not awaiting a result. "
                "Tell each trial from ask() once."
            )
        if not isinstance(result, str) and len(result) != len(trial.seeds):
            raise ValueError(f"Expected the metrics of {len(trial.seeds)} seeds, but got {len(result)}.")
        self._results[trial] = result

    def tell_probe(self, result: ProbeResult) -> None:
        self._probe = result
        self.population.term_statistics.add_probe(result)

    def decide(self) -> SearchDecision | None:
        """Return the next decision, or None if a due trial has no result or the search is finished."""
        while self._awaited and self._results[self._awaited[-1]] is not None:
            self._awaited.pop()
        if self._awaited or self.is_finished:
            return None
        if not self.population.terms and (probe := decide_probe(self._config)):
            return probe
        if decision := self._decide_round(self._search):
            stop_if_all_failed(self.population, decision.verdicts)
            return replace(decision, probe=self._probe)
        for goal, tuning in self._tunings.items():
            if decision := self._decide_round(tuning):
                return TuningDecision(goal, decision)
        standard_hyperparameters = {
            goal: dict(leader[0].spec.hyperparameters)
            for goal, tuning in self._tunings.items()
            if (leader := tuning.population.get_leader(goal))
        }
        return FinalsDecision(
            self._search.select_survivors(), bool(self.population.finals), standard_hyperparameters
        )

    def apply(self, decision: SearchDecision) -> TrialUpdate:
        """Advance by one decision, from `decide` or from a journal."""
        if isinstance(decision, ProbeDecision):
            self.population.apply(decision)
            return TrialUpdate()
        if isinstance(decision, TuningDecision):
            # The league holds only survivors of the search for rewards.
            return replace(self._apply_round(self._tunings[decision.tuned_goal], decision.round), survived=())
        if isinstance(decision, RoundDecision):
            self._probe = None
            return self._apply_round(self._search, decision)
        released = self._search.apply_finals(decision)
        for tuning in self._tunings.values():
            released += tuning.apply_finals(FinalsDecision(tuning.select_survivors()))
        return TrialUpdate(released=released)

    def _decide_round(self, evolution: Evolution) -> RoundDecision | None:
        budget = self._budgets[len(self.population.finals)]
        _, mutations = list_searches(self._config, budget)[self._evolutions.index(evolution)]
        results = {
            trial: result
            for trial in evolution.scheduler.due_trials
            if (result := self._results[trial]) is not None
        }
        max_train_steps = math.inf
        if total_limit := self._config.search.max_train_steps:
            # It follows from the mutations, so that an extension cannot change an earlier budget's rounds.
            affordable_fraction = min(total_limit / plan_total_train_steps(self._config, budget), 1)
            max_train_steps = affordable_fraction * plan_train_steps(evolution.config, mutations)
        return evolution.decide_round(results, mutations, max_train_steps)

    def _apply_round(self, evolution: Evolution, decision: RoundDecision) -> TrialUpdate:
        for trial in evolution.scheduler.due_trials:
            del self._results[trial]
        new_trials, update = evolution.apply_round(decision)
        self._unasked += new_trials
        self._results.update(dict.fromkeys(new_trials))
        self._awaited = list(evolution.scheduler.due_trials)
        return update
