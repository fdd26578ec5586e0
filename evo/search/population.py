"""Every candidate so far and its scores: the state that results from applying a search's decisions."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evo.config.models import SearchConfig
from evo.search.decisions import FinalsDecision, ProbeDecision, RoundDecision, RungDecision, SearchDecision
from evo.search.term_statistics import TermStatistics
from evo.spaces.candidate import CandidateSpec
from workers.formulas.parsing import parse

CONVERGENCE_COUNT = 4
"""How many of a rung's best candidates must tie for a goal to have converged."""
CONVERGENCE_TOLERANCE = 0.005
"""Fitnesses tie if they differ by less than this fraction of the range of a goal's scores."""


@dataclass(slots=True)
class Candidate:
    id: str
    spec: CandidateSpec
    parent: str | None
    creation_index: int
    created_round: int
    term_count: int
    rung_decisions: list[tuple[int, RungDecision]] = field(default_factory=list)
    """Pairs of a round and the decision made in it."""

    @property
    def reward(self) -> str:
        return self.spec.reward

    def get_score(self, goal: str, rung: int) -> RungDecision | None:
        """Return the latest decision that has a fitness for `goal` at `rung`."""
        for _, decision in reversed(self.rung_decisions):
            if decision.fitness is not None and decision.rung == rung and decision.goal == goal:
                return decision
        return None


class RankedScore(NamedTuple):
    """Sorts best first. The reward with fewer terms wins a tie, and then the older candidate."""

    cost: float
    """The fitness, signed so that lower is better."""
    term_count: int
    creation_index: int
    candidate: str


class Population:
    def __init__(self, config: SearchConfig) -> None:
        self._goals = config.goals
        self.round_count = 0
        self.candidates: dict[str, Candidate] = {}
        self.active_candidates: dict[str, set[str]] = {goal: set() for goal in config.goals}
        """For each goal, the ids of the candidates that it has not eliminated."""
        self.ranked_scores: dict[str, list[list[RankedScore]]] = {
            goal: [[] for _ in config.search.rungs] for goal in config.goals
        }
        """For each goal and rung, every score recorded there, best first."""
        self.paused: dict[str, list[dict[str, RankedScore]]] = {
            goal: [{} for _ in config.search.rungs] for goal in config.goals
        }
        self.candidate_counts = dict.fromkeys(config.goals, 0)
        self.promoted: dict[str, list[list[str]]] = {
            goal: [[] for _ in config.search.rungs] for goal in config.goals
        }
        """For each goal and rung, the ids that were promoted from it, oldest first."""
        self.finals: list[FinalsDecision] = []
        self.seed_sets: list[str] = []
        """The stage of each independent set of finals seeds, newest first."""
        self.term_statistics = TermStatistics()
        self._failed: dict[str, set[str]] = {goal: set() for goal in config.goals}

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms that evaluations measure."""
        return self.term_statistics.terms

    def apply(self, decision: SearchDecision) -> None:
        if isinstance(decision, ProbeDecision):
            self.term_statistics = TermStatistics(decision.terms, decision.discount)
        elif isinstance(decision, RoundDecision):
            self._apply_round(decision)
        elif isinstance(decision, FinalsDecision):
            self.finals.append(decision)
            if not decision.reuses_seeds:
                self.seed_sets.insert(0, f"finals-{len(self.finals)}")
            self.active_candidates = {goal: set(survivors) for goal, survivors in decision.survivors.items()}

    def list_zero_terms(self) -> list[str]:
        """Return the terms that were zero in every episode that measured them."""
        return self.term_statistics.list_zero_terms()

    def make_ranked_score(self, goal: str, id: str, fitness: float) -> RankedScore:
        candidate, cost = self.candidates[id], -self._goals[goal].sign * fitness
        return RankedScore(cost, candidate.term_count, candidate.creation_index, id)

    def list_best_candidates(self, goal: str) -> Iterator[tuple[Candidate, int, float]]:
        """Yield (candidate, highest rung, fitness there), best first, except for those that failed `goal`.

        The leaders of the last rung come first, as one may have won a tie against a slightly higher score.
        """
        skipped, active = set(self._failed[goal]), self.active_candidates[goal]
        *lower_rungs, last_rung = self.ranked_scores[goal]
        leaders_first = sorted(last_rung, key=lambda score: score.candidate not in active)
        for rung, scores in reversed(list(enumerate([*lower_rungs, leaders_first]))):
            for score in scores:
                if score.candidate not in skipped:
                    skipped.add(score.candidate)
                    yield self.candidates[score.candidate], rung, -self._goals[goal].sign * score.cost

    def get_leader(self, goal: str) -> tuple[Candidate, int, float] | None:
        return next(self.list_best_candidates(goal), None)

    def is_converged(self, goal: str) -> bool:
        """Return whether the best candidates tie at every rung with enough scores, as at a maximum."""
        rungs = [scores for scores in self.ranked_scores[goal] if len(scores) >= CONVERGENCE_COUNT]
        tolerance = CONVERGENCE_TOLERANCE * self.compute_score_range(goal)
        return bool(rungs) and all(
            scores[CONVERGENCE_COUNT - 1].cost - scores[0].cost < tolerance for scores in rungs
        )

    def compute_score_range(self, goal: str) -> float:
        """Return the range of a goal's scores without each rung's worst tenth, which may be outliers."""
        costs = [
            scores[index].cost
            for scores in self.ranked_scores[goal]
            if scores
            for index in (0, max(len(scores) - 2 - len(scores) // 10, 0))
        ]
        return max(costs, default=0) - min(costs, default=0)

    def _apply_round(self, decision: RoundDecision) -> None:
        if decision.probe:
            self.term_statistics.add_probe(decision.probe)
        for rung_decision in decision.verdicts:
            self._record_rung_decision(rung_decision)
        for new in decision.born:
            term_count = len(parse(new.reward).terms)
            self.candidates[new.id] = Candidate(
                new.id, new.spec, new.parent, len(self.candidates), self.round_count, term_count
            )
            for goal in new.goals:
                self.active_candidates[goal].add(new.id)
                self.candidate_counts[goal] += 1
        self.round_count += 1

    def _record_rung_decision(self, decision: RungDecision) -> None:
        goal, rung, candidate = decision.goal, decision.rung, decision.candidate
        if decision.fitness is not None:
            self._record_score(decision, decision.fitness)
        else:
            self.paused[goal][rung].pop(candidate, None)
        self.candidates[candidate].rung_decisions.append((self.round_count, decision))
        if decision.outcome == "promoted":
            self.promoted[goal][rung].append(candidate)
        if decision.outcome == "failed":
            self._failed[goal].add(candidate)
        if decision.is_elimination:
            self.active_candidates[goal].discard(candidate)
        elif decision.outcome == "leading":
            self.active_candidates[goal].add(candidate)

    def _record_score(self, decision: RungDecision, fitness: float) -> None:
        goal, rung, candidate = decision.goal, decision.rung, decision.candidate
        scores = self.ranked_scores[goal][rung]
        if self.candidates[candidate].get_score(goal, rung):
            scores[:] = [score for score in scores if score.candidate != candidate]
        score = self.make_ranked_score(goal, candidate, fitness)
        bisect.insort(scores, score)
        if decision.outcome == "waiting":
            self.paused[goal][rung][candidate] = score
        self.term_statistics.add_totals(decision.term_totals, decision.episode_steps)
