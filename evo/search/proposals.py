"""The evolutionary operators: how one untrained candidate is proposed."""

import functools
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from evo.config.models import SearchConfig
from evo.search.alignment import Alignment
from evo.search.population import Candidate
from evo.search.scaled_weights import ScaledWeights, normalize_contributions
from evo.search.surrogate import FloatArray
from evo.spaces.candidate import CandidateSpec
from evo.spaces.free import FreeSpace
from evo.spaces.hyperparameters import Hyperparameters
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse

MAX_ATTEMPTS = 30
RANDOM_WALK_START = 3
"""From this attempt on, the space's own operators take over, and each mutation starts from the last."""
PARENT_SKIP_PROBABILITY = 0.55
"""The probability of skipping each possible parent, from the best down."""
FIRST_OPERATORS = {"aligned": 3, "random": 2}
CHILD_OPERATORS = {"mutation": 9, "crossover": 3, "realignment": 3, "aligned": 3, "random": 2}
"""The relative frequency of each operator, before and after the first scores."""
SIGNED_OPERATORS = {"dense": 2.5, "uniform": 2.5}
"""The frequencies of further operators, times the fraction of the terms whose sign the space prescribes."""
UNIFORM_CROSSOVER_PROBABILITY = 0.5
HYPERPARAMETER_ONLY_PROBABILITY = 0.3
HYPERPARAMETER_CHANGE_PROBABILITY = 0.3
"""The probability that a child with a new reward has a new hyperparameter too."""
ALIGNED_POOL_SIZE = 12
"""The number of regressions that are sampled per goal and round."""


class Proposal(NamedTuple):
    spec: CandidateSpec
    reward: Formula
    parent: Candidate | None


class Proposer:
    """Proposes candidates for one goal in one round. `parents` are sorted best first."""

    def __init__(
        self,
        config: SearchConfig,
        parents: list[Candidate],
        scaled_weights: ScaledWeights | None,
        alignment: Alignment | None,
        seed: int,
    ) -> None:
        self._space, self._hyperparameters = config.space, config.build_hyperparameter_space()
        self._parents, self._scaled_weights, self._alignment = parents, scaled_weights, alignment
        self._sample_regression = functools.cache(
            lambda index: alignment.sample_weights(Random(seed + index)) if alignment else None
        )

    def choose_operator(self, random: Random) -> str:
        signed_fraction = self._scaled_weights.signed_fraction if self._scaled_weights else 0
        operators = (CHILD_OPERATORS if self._parents else FIRST_OPERATORS) | {
            name: signed_fraction * frequency for name, frequency in SIGNED_OPERATORS.items()
        }
        return random.choices(list(operators), list(operators.values()))[0]

    def iterate_proposals(self, operator: str, random: Random) -> Iterator[Proposal]:
        """Yield results of `operator`, then a random walk, in case all of those were seen."""
        parent = self._select_parent(random)
        start = parse(parent.reward) if parent else None
        for attempt in range(MAX_ATTEMPTS):
            if parent and self._hyperparameters.domains and random.random() < HYPERPARAMETER_ONLY_PROBABILITY:
                values = self._hyperparameters.mutate_values(parent.spec.hyperparameters, random)
                yield Proposal(CandidateSpec(parent.reward, values), parse(parent.reward), parent)
                continue
            if self._scaled_weights and attempt < RANDOM_WALK_START:
                reward, is_child = self._apply_operator(self._scaled_weights, operator, start, random)
            else:
                mutant = None if start is None else self._space.mutate(start, random)
                reward, is_child = mutant or self._space.sample(random), mutant is not None
                start = mutant if attempt >= RANDOM_WALK_START else start
            spec = CandidateSpec(str(reward), self._propose_hyperparameters(parent, random))
            yield Proposal(spec, reward, parent if is_child else None)

    def _apply_operator(
        self, scaled: ScaledWeights, operator: str, parent: Formula | None, random: Random
    ) -> tuple[Formula, bool]:
        """Return a reward, and whether it descends from `parent`."""
        if operator == "uniform":
            return self._space.sample(random), False
        if operator == "dense":
            return scaled.build_reward(scaled.sample_dense_contributions(random)), False
        if parent is None or operator in ("aligned", "random"):
            sample = self._sample_aligned if operator == "aligned" else ScaledWeights.sample_contributions
            return scaled.build_reward(sample(scaled, random)), False
        if operator == "mutation" and not scaled.has_ranges:
            # Listed weights have been scaled by their author, and a free space mutates the terms too.
            return self._space.mutate(parent, random) or parent, True
        if isinstance(self._space, FreeSpace):
            partner = self._select_partner(scaled, operator, random)
            return _recombine_terms(parent, partner, self._space.terms, random), True
        contributions = scaled.extract_weights(parent) * scaled.scales
        if operator == "mutation":
            return scaled.build_reward(scaled.mutate_contributions(contributions, random)), True
        other = scaled.extract_weights(self._select_partner(scaled, operator, random)) * scaled.scales
        return scaled.build_reward(_cross_contributions(contributions, other, random)), True

    def _select_partner(self, scaled: ScaledWeights, operator: str, random: Random) -> Formula:
        """Return the reward to recombine with: another parent's, or for a realignment an aligned one."""
        mate = self._select_parent(random) if operator == "crossover" else None
        return parse(mate.reward) if mate else scaled.build_reward(self._sample_aligned(scaled, random))

    def _sample_aligned(self, scaled: ScaledWeights, random: Random) -> FloatArray:
        """Return a sampled regression: as it is, with predictors of its terms for shaping, or mutated."""
        regressions = self._sample_regression(random.randrange(ALIGNED_POOL_SIZE))
        if regressions is None or not regressions[0].any():
            return scaled.sample_contributions(random)
        contributions, shaping = (normalize_contributions(weights * scaled.scales) for weights in regressions)
        variant = random.choice(["plain", "shaped", "shaped", "mutated"])
        if variant == "shaped":
            return contributions + random.uniform(0.2, 1) * shaping
        if variant == "mutated":
            return normalize_contributions(scaled.mutate_contributions(contributions, random))
        return contributions

    def _propose_hyperparameters(self, parent: Candidate | None, random: Random) -> Hyperparameters:
        """Start from the parent's values, or half of the time from those under `learner`."""
        space = self._hyperparameters
        if not space.domains:
            return {}
        if parent is None and random.random() < 0.5:
            return space.sample_values(random)
        values = parent.spec.hyperparameters if parent else {}
        if parent and values and random.random() >= HYPERPARAMETER_CHANGE_PROBABILITY:
            return values
        return space.mutate_values(values, random)

    def _select_parent(self, random: Random) -> Candidate | None:
        selected = (parent for parent in self._parents if random.random() >= PARENT_SKIP_PROBABILITY)
        return next(selected, self._parents[0] if self._parents else None)


def _cross_contributions(first: FloatArray, second: FloatArray, random: Random) -> FloatArray:
    """Blend the parents, which keeps the terms of both, or take each term from one, which keeps half."""
    fractions = [random.uniform(0.2, 0.8)] * len(first)
    if random.random() < UNIFORM_CROSSOVER_PROBABILITY:
        fractions = [random.randrange(2) for _ in fractions]
    first, second = normalize_contributions(first), normalize_contributions(second)
    child = first + (second - first) * fractions
    return normalize_contributions(child if child.any() else first)


def _recombine_terms(parent: Formula, partner: Formula, max_terms: int, random: Random) -> Formula:
    """Add one term of `partner`. Most terms of a free space are unmeasured, so they have no contributions."""
    own_terms = {term for _, term in parent.terms}
    new_terms = [(weight, term) for weight, term in partner.terms if term not in own_terms]
    kept_terms = random.sample(parent.terms, min(len(parent.terms), max_terms - 1))
    return Formula.sum_terms(kept_terms + random.sample(new_terms, min(len(new_terms), 1)))
