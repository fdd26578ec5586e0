"""The rounds of one population: the loop of the paper's Algorithm 1 (train, evaluate, eliminate, mutate)."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from evo.config.models import SearchConfig
from evo.config.sizing import count_refinement_steps, list_trial_steps
from evo.search.decisions import FinalsDecision, NewCandidate, RoundDecision, RungDecision
from evo.search.goal_model import GoalModel
from evo.search.population import Population
from evo.search.refinement import Refinement
from evo.search.sampler import Sampler
from evo.search.scheduler import SuccessiveHalvingScheduler, TrialUpdate
from evo.search.selection import (
    compute_promotion_quota,
    decide_promotions,
    propagate_shared_promotions,
    score_results,
)
from evo.search.trial import Trial, TrialResult


class Evolution:
    def __init__(self, config: SearchConfig, stage: str) -> None:
        self.config = config
        self.population = Population(config)
        self.scheduler = SuccessiveHalvingScheduler(config, self.population, stage)
        self._sampler = Sampler(config, self.population)
        self._refinement = Refinement(config, self.population, self._sampler)
        self._trial_steps = list_trial_steps(config)
        self._is_sampling = True

    def decide_round(
        self, results: Mapping[Trial, TrialResult], mutations: int, max_train_steps: float
    ) -> RoundDecision | None:
        """Return the round that follows from the `results` of the due trials, or None if all is done."""
        config, available_steps = self.config, max_train_steps - self.scheduler.train_steps
        scores = {goal: list(score_results(config, self.population, goal, results)) for goal in config.goals}
        get_model = functools.cache(lambda goal: self._sampler.fit_model(goal, scores[goal]))
        verdicts = list(self._decide_rungs(scores, get_model, available_steps))
        verdicts = propagate_shared_promotions(config, self.population, verdicts)
        for trial, result in results.items():
            if trial.is_extra_seed:
                verdicts += self._refinement.score_extra_seed(trial, result)
        born = self._sample_candidates(verdicts, get_model, mutations, available_steps)
        if born or not self.scheduler.is_empty:
            return RoundDecision(verdicts, born)
        if math.isfinite(max_train_steps):
            return self._refinement.decide_round(
                int(max(available_steps, 0) // config.search.total_timesteps)
            )
        return self._refinement.decide_round(
            len(config.goals) * config.search.refinements - self._refinement.training_count
        )

    def apply_round(self, decision: RoundDecision) -> tuple[list[Trial], TrialUpdate]:
        self.population.apply(decision)
        self._sampler.mark_seen(decision.born)
        has_samples = any(not new.is_simplification for new in decision.born)
        self._is_sampling = has_samples or self.population.round_count <= self.config.search.lag
        self._refinement.record_round(decision)
        return self.scheduler.apply(decision)

    def apply_finals(self, decision: FinalsDecision) -> list[Trial]:
        """Prepare for an extension, and return the trials that are released."""
        self.population.apply(decision)
        self._is_sampling, self._refinement = True, Refinement(self.config, self.population, self._sampler)
        return self.scheduler.release_warm_start_sources()

    def select_survivors(self) -> dict[str, list[str]]:
        """Return each goal's `search.top` best ids, from lower rungs too if the last has too few."""
        return {
            goal: [
                each.id
                for each, _, _ in islice(self.population.list_best_candidates(goal), self.config.search.top)
            ]
            for goal in self.config.goals
        }

    def _decide_rungs(
        self,
        scores: Mapping[str, list[RungDecision]],
        get_model: Callable[[str], GoalModel],
        available_steps: float,
    ) -> Iterator[RungDecision]:
        population = self.population
        for name, goal in self.config.goals.items():
            active, opponents = population.active_candidates[name], goal.training_opponents
            pending_rungs = {
                trial.rung
                for trial in self.scheduler.pending_trials
                if trial.training_opponents == opponents and trial.candidate in active
            }
            # A rung closes once sampling has ended and no candidate is pending or paused below it.
            is_closed = not self._is_sampling
            for rung, (paused, steps) in enumerate(
                zip(population.paused[name], [*self._trial_steps[1:], 1], strict=True)
            ):
                is_closed = is_closed and rung not in pending_rungs
                new_decisions = [decision for decision in scores[name] if decision.rung == rung]
                if new_decisions or paused:
                    for decision in decide_promotions(
                        self.config,
                        population,
                        name,
                        rung,
                        new_decisions,
                        get_model(name).sort_for_promotion,
                        is_closed=is_closed,
                        max_promotions=available_steps / steps,
                    ):
                        available_steps -= steps * (decision.outcome == "promoted")
                        yield decision
                    is_closed = False

    def _sample_candidates(
        self,
        verdicts: list[RungDecision],
        get_model: Callable[[str], GoalModel],
        mutations: int,
        available_steps: float,
    ) -> list[NewCandidate]:
        """Return the round's new candidates, as long as the steps to promote them remain."""
        if not (count := self._count_new_candidates(mutations)):
            return []
        born: list[NewCandidate] = []
        candidates = self._sampler.iterate_candidates(
            verdicts, get_model, for_all_goals=self.config.is_exhaustive(mutations)
        )
        if math.isinf(available_steps):
            return list(islice(candidates, count))
        candidate_counts = dict(self.population.candidate_counts)
        for candidate in islice(candidates, count):
            for goal in candidate.goals:
                candidate_counts[goal] += 1
            opponent_sets = {self.config.goals[goal].training_opponents for goal in candidate.goals}
            available_steps -= len(opponent_sets) * max(
                self._trial_steps[: None if candidate.inherits else 1]
            )
            if available_steps < self._count_reserved_steps(candidate_counts):
                break
            born.append(candidate)
        return born

    def _count_new_candidates(self, mutations: int) -> int:
        search, population = self.config.search, self.population
        remaining = max(self.config.count_candidates(mutations) - len(population.candidates), 0)
        if population.round_count == 0:
            return min(remaining, max(search.population, len(self.config.space.list_initial_specs())))
        # Parents cannot be selected before the first results are read.
        return (
            min(remaining, search.children)
            if self._is_sampling and population.round_count >= search.lag
            else 0
        )

    def _count_reserved_steps(self, candidate_counts: Mapping[str, int]) -> float:
        """Return the steps of the promotions that these candidates are still due, and of refinement."""
        config, population = self.config, self.population
        reserved_steps = count_refinement_steps(config)
        for goals in config.group_goals_by_opponents().values():
            score_counts = {goal: candidate_counts[goal] for goal in goals}
            for rung, steps in enumerate(self._trial_steps[1:]):
                due_count = 0
                for goal, count in score_counts.items():
                    quota = compute_promotion_quota(config, population, goal, count)
                    score_counts[goal] = min(count, max(quota, config.search.top))
                    due_count += max(
                        score_counts[goal] - len(population.promoted[goal][rung]),
                        min(count, config.search.top),
                    )
                reserved_steps += steps * min(due_count, candidate_counts[goals[0]])
        return reserved_steps
