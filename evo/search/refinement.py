"""The rounds after the last rung: simplifying each goal's leader, and adding seeds where it has a rival."""

from collections.abc import Iterator
from dataclasses import replace

from evo.config.models import SearchConfig
from evo.search.decisions import ExtraSeed, NewCandidate, Outcome, RoundDecision, RungDecision
from evo.search.final_pick import Contender, FinalPick, is_reward_long
from evo.search.population import Candidate, Population
from evo.search.sampler import Sampler
from evo.search.selection import score_trial
from evo.search.trial import Trial, TrialResult
from workers.formulas.parsing import parse

MAX_WAVES, MAX_SIMPLIFYING_WAVES = 3, 2
"""Each wave lasts a full training and leaves most workers idle. After these, only a long leader gets more."""
MAX_EXTRA_SEEDS = 7
MAX_PARALLEL_CONTENDERS = 8


class Refinement:
    def __init__(self, config: SearchConfig, population: Population, sampler: Sampler) -> None:
        self._config, self._population, self._sampler = config, population, sampler
        self._last_rung = len(config.search.rungs) - 1
        self.training_count = 0
        """The full trainings of all recorded rounds."""
        self._wave_count = 0

    def record_round(self, decision: RoundDecision) -> None:
        training_count = _count_trainings(self._config, decision)
        self.training_count += training_count
        self._wave_count += training_count > 0

    def decide_round(self, training_count: int) -> RoundDecision | None:
        """Return a round of at most `training_count` full trainings, or None if nothing is left to do."""
        picks = {
            goal: FinalPick(self._config, self._population, goal, self._sampler.fit_model(goal, []))
            for goal in self._config.goals
        }
        if verdicts := [each for goal, pick in picks.items() for each in self._replace_leaders(goal, pick)]:
            return RoundDecision(verdicts, [])
        decision = RoundDecision([], [])
        for index, (goal, pick) in enumerate(picks.items()):
            available = training_count - _count_trainings(self._config, decision)
            self._add_trainings(decision, goal, pick, -(-available // (len(picks) - index)))
        return decision if decision.born or decision.extra_seeds else None

    def score_extra_seed(self, trial: Trial, result: TrialResult) -> Iterator[RungDecision]:
        """Yield the new score of each goal that shares `trial` and has scored all of its earlier seeds."""
        candidate = self._population.candidates[trial.candidate]
        for name in self._config.group_goals_by_opponents()[trial.training_opponents]:
            goal, previous = self._config.goals[name], candidate.get_score(name, trial.rung)
            if previous is None or len(previous.by_seed) != trial.seeds.start:
                continue
            fitnesses = score_trial(goal, result)
            if isinstance(fitnesses, str):
                yield RungDecision(candidate.id, name, trial.rung, "failed", fitnesses)
                continue
            by_seed = previous.by_seed + fitnesses
            is_leading = candidate.id in self._population.active_candidates[name]
            outcome: Outcome = "leading" if is_leading else "eliminated"
            reason = f"compared on {len(by_seed)} seeds"
            fitness = goal.aggregate_seeds(by_seed)
            yield replace(previous, outcome=outcome, reason=reason, fitness=fitness, by_seed=by_seed)

    def _replace_leaders(self, goal: str, pick: FinalPick) -> Iterator[RungDecision]:
        leaders = [each.candidate for each in pick.select_leaders(self._config.search.top)]
        active = self._population.active_candidates[goal]
        for leader in leaders:
            if leader.id not in active:
                yield RungDecision(leader.id, goal, self._last_rung, "leading", "leads the final comparison")
        for id in sorted(active.difference(leader.id for leader in leaders)):
            candidate = self._population.candidates[id]
            if leaders and candidate.get_score(goal, self._last_rung):
                advantage = (
                    "fewer terms"
                    if leaders[-1].term_count < candidate.term_count
                    else "a better estimated score"
                )
                reason = f"lost the final comparison to {leaders[-1].id}, which has {advantage}"
                yield RungDecision(id, goal, self._last_rung, "eliminated", reason)

    def _add_trainings(
        self, decision: RoundDecision, goal: str, pick: FinalPick, training_count: int
    ) -> None:
        """Extend `decision` by a simplification of the leader, or by seeds for its close rivals."""
        seeds, contenders = self._config.search.seeds, pick.list_close_contenders()
        if training_count < 2 + seeds:
            # A new leader could not be simplified afterwards.
            contenders = [each for each in contenders if not self._has_excess_terms(each.candidate)]
        has_rivals = len(contenders) > 1
        for leader in (each.candidate for each in pick.select_leaders(1) if training_count >= seeds):
            if self._has_excess_terms(leader):
                is_due = self._wave_count < MAX_WAVES + MAX_SIMPLIFYING_WAVES
            else:
                is_due = self._wave_count < MAX_WAVES and (not has_rivals or training_count < 2)
            if is_due and self._add_simplification(decision, goal, leader):
                return
        if has_rivals and training_count and self._wave_count < MAX_WAVES:
            # As in successive halving, each wave spends half of what remains, on fewer contenders.
            if self._wave_count < MAX_WAVES - 1 and training_count > 2:
                training_count = max(-(-training_count // 2), 2)
            self._add_seeds(
                decision, goal, contenders[: min(training_count, MAX_PARALLEL_CONTENDERS)], training_count
            )

    def _has_excess_terms(self, candidate: Candidate) -> bool:
        zero_terms = {term for rule in self._population.list_zero_terms() for _, term in parse(rule).terms}
        has_zero_term = any(term in zero_terms for _, term in parse(candidate.reward).terms)
        return has_zero_term or is_reward_long(self._config, candidate)

    def _add_simplification(self, decision: RoundDecision, goal: str, parent: Candidate) -> bool:
        spec = self._sampler.find_simplification(parent, [new.spec for new in decision.born])
        if spec is not None:
            id = f"c{len(self._population.candidates) + len(decision.born)}"
            goals = self._config.group_goals_by_opponents()[self._config.goals[goal].training_opponents]
            hyperparameters = dict(spec.hyperparameters)
            decision.born.append(
                NewCandidate(
                    id, spec.reward, parent.id, goals, False, hyperparameters, is_simplification=True
                )
            )
        return spec is not None

    def _add_seeds(
        self, decision: RoundDecision, goal: str, contenders: list[Contender], training_count: int
    ) -> None:
        """Divide `training_count` seeds equally among `contenders`."""
        count, seed_limit = training_count // len(contenders), self._config.search.seeds + MAX_EXTRA_SEEDS
        goals = self._config.goals
        shared_ids = {
            extra.candidate
            for extra in decision.extra_seeds
            if goals[extra.goal].training_opponents == goals[goal].training_opponents
        }
        decision.extra_seeds.extend(
            ExtraSeed(each.candidate.id, goal, each.seed_count, min(count, seed_limit - each.seed_count))
            for each in contenders
            if each.seed_count < seed_limit and each.candidate.id not in shared_ids
        )


def _count_trainings(config: SearchConfig, decision: RoundDecision) -> int:
    """Return the full trainings that the refinements of `decision` take."""
    return sum(extra.count for extra in decision.extra_seeds) + config.search.seeds * sum(
        new.is_simplification for new in decision.born
    )
