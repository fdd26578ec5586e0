"""Asynchronous successive halving: which trials are pending or paused at which rung."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from evo.config.models import SearchConfig
from evo.config.sizing import list_trial_steps
from evo.search.decisions import ExtraSeed, NewCandidate, RoundDecision, RungDecision
from evo.search.population import Population
from evo.search.trial import TrainingOpponents, Trial
from workers.environments.wrappers.time_aware import uses_timestep

TrialsByRun = dict[tuple[str, TrainingOpponents], Trial]
"""Trials by candidate id and training opponents."""


@dataclass(frozen=True)
class TrialUpdate:
    """What a decision means for trials that have finished."""

    survived: Sequence[Trial] = ()
    """Trials that were promoted, or that lead the last rung."""
    released: Sequence[Trial] = ()
    """Trials that no later decision will continue. A trial of this decision may still continue one."""


class SuccessiveHalvingScheduler:
    """Turns each round's decision into trials, whose results are read `search.lag` rounds later.

    The fixed lag keeps workers busy without making a decision depend on which trial finishes first.
    """

    def __init__(self, config: SearchConfig, population: Population, stage: str) -> None:
        self._config, self._population, self._stage = config, population, stage
        self._last_rung = len(config.search.rungs) - 1
        self._trial_steps = list_trial_steps(config)
        self.train_steps = 0
        """The training steps of all trials so far, finished or not."""
        self._goals_by_opponents = config.group_goals_by_opponents()
        self.due_trials: list[Trial] = []
        """The trials that the next round reads."""
        self.pending_trials: deque[Trial] = deque()
        """The trials that later rounds read, oldest first."""
        self._paused: TrialsByRun = {}
        """The finished trials that may still be promoted."""
        self._warm_start_sources: TrialsByRun = {}
        """The trial that each active candidate last continued from, which its children may continue too."""

    @property
    def is_empty(self) -> bool:
        return not (self.due_trials or self.pending_trials or self._paused)

    def apply(self, decision: RoundDecision) -> tuple[list[Trial], TrialUpdate]:
        """Return the new trials of a `decision` that the population has just applied, and its update."""
        extra_seeds = [trial for trial in self.due_trials if trial.is_extra_seed]
        self._paused |= {
            (trial.candidate, trial.training_opponents): trial
            for trial in self.due_trials
            if not trial.is_extra_seed
        }
        retained_before = self._list_retained_trials() + extra_seeds
        survived, promoted = self._pop_survivors(decision.verdicts)
        trials = [self._continue_trial(trial.candidate, trial) for trial in promoted]
        self._paused = self._filter_active(self._paused)
        self._warm_start_sources = self._filter_active(self._warm_start_sources)
        trials += [
            self._create_first_trial(candidate, opponents)
            for candidate in decision.born
            for opponents in dict.fromkeys(
                self._config.goals[goal].training_opponents for goal in candidate.goals
            )
        ]
        trials += map(self._create_extra_seed_trial, decision.extra_seeds)

        self.pending_trials += trials
        self.due_trials = []
        last_due_round = self._population.round_count - self._config.search.lag
        while self.pending_trials and self.pending_trials[0].created_round <= last_due_round:
            self.due_trials.append(self.pending_trials.popleft())
        retained = set(self._list_retained_trials())
        return trials, TrialUpdate(survived, [trial for trial in retained_before if trial not in retained])

    def release_warm_start_sources(self) -> list[Trial]:
        """Return and forget all sources: a finished run keeps no learners for an extension to continue."""
        trials, self._warm_start_sources = list(dict.fromkeys(self._warm_start_sources.values())), {}
        return trials

    def _list_retained_trials(self) -> list[Trial]:
        return list(dict.fromkeys([*self._paused.values(), *self._warm_start_sources.values()]))

    def _pop_survivors(self, decisions: list[RungDecision]) -> tuple[list[Trial], list[Trial]]:
        """Return the paused trials that survive their rung, and those of them that are promoted."""
        survived, promoted = [], []
        for decision in decisions:
            key = decision.candidate, self._config.goals[decision.goal].training_opponents
            if decision.outcome in ("promoted", "leading") and (trial := self._paused.pop(key, None)):
                survived.append(trial)
                if decision.outcome == "promoted":
                    promoted.append(trial)
        # Longest trials first, so that short ones fill idle workers before the round is read.
        return survived, sorted(promoted, key=lambda trial: -trial.rung)

    def _filter_active(self, trials: TrialsByRun) -> TrialsByRun:
        return {key: trial for key, trial in trials.items() if self._is_active(*key)}

    def _is_active(self, candidate: str, opponents: TrainingOpponents) -> bool:
        active = self._population.active_candidates
        return any(candidate in active[goal] for goal in self._goals_by_opponents[opponents])

    def _find_warm_start_source(self, child: NewCandidate, opponents: TrainingOpponents) -> Trial | None:
        """Return the parent's trial, if `child` warm-starts and its network has the same inputs."""
        key = child.parent or "", opponents
        source = self._paused.get(key) or self._warm_start_sources.get(key)
        if source is None or not child.inherits or not self._config.can_warm_start(source.spec, child.spec):
            return None
        description = self._config.environment.describe()
        has_same_inputs = uses_timestep(description, child.reward) == uses_timestep(
            description, source.spec.reward
        )
        return source if has_same_inputs else None

    def _create_first_trial(self, candidate: NewCandidate, opponents: TrainingOpponents) -> Trial:
        if source := self._find_warm_start_source(candidate, opponents):
            return self._continue_trial(candidate.id, source)
        rung = self._last_rung if candidate.is_simplification else 0
        return self._create_trial(candidate.id, opponents, rung, range(self._config.search.seeds))

    def _continue_trial(self, candidate: str, previous: Trial) -> Trial:
        opponents = previous.training_opponents
        if self._config.search.inherit:
            self._warm_start_sources[candidate, opponents] = previous
        return self._create_trial(candidate, opponents, previous.rung + 1, previous.seeds, previous)

    def _create_extra_seed_trial(self, extra: ExtraSeed) -> Trial:
        opponents, seeds = (
            self._config.goals[extra.goal].training_opponents,
            range(extra.seed, extra.seed + extra.count),
        )
        return self._create_trial(extra.candidate, opponents, self._last_rung, seeds)

    def _create_trial(
        self, id: str, opponents: TrainingOpponents, rung: int, seeds: range, previous: Trial | None = None
    ) -> Trial:
        population, rungs = self._population, self._config.search.rungs
        self.train_steps += self._trial_steps[rung] if previous else len(seeds) * rungs[rung].steps
        spec, created_round = population.candidates[id].spec, population.round_count - 1
        return Trial(id, spec, opponents, rung, seeds, previous, created_round, self._stage)
