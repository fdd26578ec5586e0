"""New candidates: for each, several proposals, of which the goal's model selects one."""

import heapq
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import islice
from random import Random

from evo.config.models import SearchConfig
from evo.search.decisions import NewCandidate, RungDecision
from evo.search.goal_model import CandidateEncoder, Encoding, GoalModel, compute_similarities
from evo.search.population import Candidate, Population
from evo.search.proposals import Proposal, Proposer
from evo.search.scaled_weights import ScaledWeights
from evo.spaces.candidate import CandidateSpec
from workers.formulas.parsing import parse
from workers.seeds import derive_seed

SIMILARITY_PENALTY, SIMILARITY_RADIUS = 3.0, 0.12
"""Times the noise variance, the cost of copying a recent candidate. Small variations only resample noise."""
RECENT_CANDIDATE_COUNT = 32
PARENTS_PER_RUNG = 8
FIRST_PROPOSAL_COUNT = 4
"""Proposals per candidate before any score. With more, alignment alone would fill the first population."""
MIN_CROSS_GOAL_ACQUISITION = 1.0
"""The predicted score, in standard deviations, above which a child trains for another goal too."""
UNCONVERGED_GOAL_EXTRA_TURNS = 3


class Sampler:
    def __init__(self, config: SearchConfig, population: Population) -> None:
        self._config = config
        self._population = population
        self._all_specs = config.iterate_specs()
        self._next_spec = next(self._all_specs, None)
        self._seen_keys: set[str] = set()
        self._encoder = CandidateEncoder(config, None)
        self._encoder_scales: tuple[float, ...] | None = None

    def mark_seen(self, candidates: Iterable[NewCandidate]) -> None:
        self._seen_keys.update(candidate.spec.key for candidate in candidates)

    def fit_model(self, goal: str, decisions: list[RungDecision]) -> GoalModel:
        return GoalModel(self._config, self._population, goal, decisions, self._update_encoder())

    def iterate_candidates(
        self, decisions: list[RungDecision], get_model: Callable[[str], GoalModel], *, for_all_goals: bool
    ) -> Iterator[NewCandidate]:
        """Yield unseen candidates until the space has no more: `space.initial`, then for each goal in turn.

        `decisions` are those of the current round, which the population has not applied yet.
        """
        config, population, goals = self._config, self._population, list(self._config.goals)
        encoder = self._update_encoder()
        models = {goal: get_model(goal) for goal in goals}
        proposers = {goal: self._build_proposer(goal, models[goal], decisions) for goal in goals}
        unconverged = [goal for goal in goals if not population.is_converged(goal)]
        goal_cycle = goals + unconverged * UNCONVERGED_GOAL_EXTRA_TURNS
        sampled_keys: set[str] = set()
        for spec in config.space.list_initial_specs():
            if spec.key not in self._seen_keys:
                yield _build_candidate(len(self._seen_keys) + len(sampled_keys), spec, None, goals)
                sampled_keys.add(spec.key)
        recent_candidates = islice(reversed(population.candidates.values()), RECENT_CANDIDATE_COUNT)
        recent = deque((encoder.encode_spec(each.spec) for each in recent_candidates), RECENT_CANDIDATE_COUNT)
        while True:
            index = len(self._seen_keys) + len(sampled_keys)
            random = Random(derive_seed(config.seed, "candidate", index))
            goal = goal_cycle[index % len(goal_cycle)]
            proposals = self._propose_candidates(proposers[goal], models[goal], random, sampled_keys)
            if not proposals:
                return
            encodings = [encoder.encode_reward(proposal.spec, proposal.reward) for proposal in proposals]
            nearest = compute_similarities(encodings, recent, SIMILARITY_RADIUS).max(axis=1, initial=0)
            penalties = SIMILARITY_PENALTY * models[goal].noise_variance * nearest
            best = (models[goal].compute_acquisition(encodings) - penalties).round(6).argmax()
            recent.appendleft(encodings[best])
            spec, _, parent = proposals[best]
            own_goals = goals if for_all_goals else self._select_goals(encodings[best], goal, models)
            inherits = parent is not None and random.random() < config.search.inherit
            yield _build_candidate(index, spec, parent, own_goals, inherits=inherits)
            sampled_keys.add(spec.key)

    def find_simplification(
        self, parent: Candidate, excluded: Container[CandidateSpec]
    ) -> CandidateSpec | None:
        """Return the shortest unseen version of `parent`, if the space allows one."""
        if (scaled_weights := self._update_encoder().scaled_weights) is None:
            return None
        rewards = scaled_weights.iterate_simplifications(
            parse(parent.reward), self._population.list_zero_terms()
        )
        specs = (CandidateSpec(str(reward), parent.spec.hyperparameters) for reward in rewards)
        return next(
            (spec for spec in specs if spec.key not in self._seen_keys and spec not in excluded), None
        )

    def _update_encoder(self) -> CandidateEncoder:
        """Return the encoder for the current scales, which change when a term first occurs."""
        statistics = self._population.term_statistics
        if statistics.terms and (scales := statistics.compute_scales()) != self._encoder_scales:
            self._encoder = CandidateEncoder(self._config, ScaledWeights(self._config, statistics))
            self._encoder_scales = scales
        return self._encoder

    def _build_proposer(self, goal: str, model: GoalModel, decisions: list[RungDecision]) -> Proposer:
        population = self._population
        parents = [
            population.candidates[id] for id in model.sort_parents(self._list_parents(goal, decisions))
        ]
        seed = derive_seed(self._config.seed, "alignment", goal, population.round_count)
        return Proposer(self._config, parents, self._encoder.scaled_weights, model.alignment, seed)

    def _propose_candidates(
        self, proposer: Proposer, model: GoalModel, random: Random, sampled_keys: Container[str]
    ) -> list[Proposal]:
        def is_new(spec: CandidateSpec) -> bool:
            return spec.key not in self._seen_keys and spec.key not in sampled_keys

        count = self._config.search.proposals
        operators = [proposer.choose_operator(random) for _ in range(count)]
        if not model.has_surrogate:
            # Alignment would always prefer an aligned proposal to a random one.
            operators = operators[:1] * min(count, FIRST_PROPOSAL_COUNT)
        proposals = [
            proposal
            for operator in operators
            for proposal in islice(
                (each for each in proposer.iterate_proposals(operator, random) if is_new(each.spec)), 1
            )
        ]
        # The next spec stays in place until it is seen, because the budget may still reject it.
        while not proposals and self._next_spec and not is_new(self._next_spec):
            self._next_spec = next(self._all_specs, None)
        if not proposals and self._next_spec:
            return [Proposal(self._next_spec, parse(self._next_spec.reward), None)]
        return proposals

    def _select_goals(self, encoding: Encoding, own_goal: str, models: dict[str, GoalModel]) -> list[str]:
        """Return `own_goal`, the goals for which it is promising, and those that share their training."""
        goals = self._config.goals
        opponents = {goals[own_goal].training_opponents}
        for name, goal in goals.items():
            if goal.training_opponents not in opponents and (
                not models[name].has_surrogate
                or models[name].compute_acquisition([encoding])[0] > MIN_CROSS_GOAL_ACQUISITION
            ):
                opponents.add(goal.training_opponents)
        return [name for name, goal in goals.items() if goal.training_opponents in opponents]

    def _list_parents(self, goal: str, decisions: list[RungDecision]) -> list[str]:
        """Return the ids of the best candidates of each rung, from the last rung down."""
        population = self._population
        parents: list[str] = []
        decisions = [decision for decision in decisions if decision.goal == goal]
        # Only an active candidate has a checkpoint for a warm start.
        active = population.active_candidates[goal] - {
            each.candidate for each in decisions if each.is_elimination
        }
        for rung, old_scores in enumerate(population.ranked_scores[goal]):
            new_scores = sorted(
                population.make_ranked_score(goal, decision.candidate, decision.fitness)
                for decision in decisions
                if decision.rung == rung and decision.fitness is not None
            )
            ids = (score.candidate for score in heapq.merge(old_scores, new_scores))
            ids = (id for id in ids if id in active or not self._config.search.inherit)
            parents[:0] = islice(ids, PARENTS_PER_RUNG)
        return list(dict.fromkeys(parents))


def _build_candidate(
    index: int, spec: CandidateSpec, parent: Candidate | None, goals: list[str], *, inherits: bool = False
) -> NewCandidate:
    parent_id = parent.id if parent else None
    return NewCandidate(f"c{index}", spec.reward, parent_id, goals, inherits, dict(spec.hyperparameters))
