"""Sampling and mutating weights in units of each term's measured scale.

A *contribution* is a weight times its term's scale: how much the term adds to the discounted return.
"""

import math
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from evo.config.models import SearchConfig
from evo.search.surrogate import FloatArray
from evo.search.term_statistics import TermStatistics
from evo.spaces.encoding import Features
from evo.spaces.free import MAX_WEIGHT, MIN_WEIGHT, FreeSpace
from evo.spaces.ranges import Domain, Range
from evo.spaces.rules import RulesSpace
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse

SHORT_REWARD_TERMS = 4
"""A reward with more unsigned terms than this has to show that they matter."""
SAMPLE_DECADES = 1.0
"""The contributions of a new reward are log-uniform over this many powers of ten."""
SIGNED_TERM_PROBABILITY = 0.8
UNSCALED_SAMPLE_DECADES = 3.0
"""The same without measurements, when each term's scale is assumed to be 1 over its largest weight."""
MIN_CONTRIBUTION = 0.02
"""A smaller fraction of the largest contribution is rounded to zero."""
LOG_STEP_FACTOR = 4.0
"""Times `space.step`, the standard deviation of a change to the logarithm of a weight."""
GAIN_EXPONENTS = np.array(sorted(np.arange(-4, 4.1, 0.25), key=abs))
GAINS = 10 ** GAIN_EXPONENTS[:, None]
GAIN_PENALTY, NORMALIZED_GAIN_PENALTY = 0.05, 0.005
"""The loss of cosine similarity that is as bad as scaling a whole reward by 10, and with `norm_reward`."""
FREE_WEIGHT_COUNT = 13
"""The magnitudes that a measured term of a free space may start with."""


class ScaledWeights:
    """The measured terms of a rules or free space, as a vector of contributions."""

    def __init__(self, config: SearchConfig, statistics: TermStatistics) -> None:
        space = config.space
        assert isinstance(space, RulesSpace | FreeSpace)
        self._rules = space if isinstance(space, RulesSpace) else _build_free_rules(statistics.terms)
        self._domains = list(self._rules.domains.values())
        self.has_ranges = any(isinstance(domain, Range) for domain in self._domains)
        self._step, self._more_changes = space.step, space.more_changes
        self._max_terms = space.terms if isinstance(space, FreeSpace) else len(self._domains)
        self._is_normalized = bool(getattr(config.learner, "norm_reward", False))
        bounds = np.array([(domain.values[0], domain.values[-1]) for domain in self._domains], float).T
        self.signs = np.array([bounds[0] < 0, bounds[1] > 0], float)
        """[2, terms]: 1 where a weight may be negative (row 0) or positive (row 1)."""
        # An author's scales are preferred: short episodes of random play understate per-step terms.
        is_scaled, max_weights = self._rules.is_scaled, np.abs(bounds).max(axis=0)
        measured_scales = () if is_scaled else statistics.compute_scales()
        self._decades = SAMPLE_DECADES if measured_scales or is_scaled else UNSCALED_SAMPLE_DECADES
        self.scales = np.array(measured_scales or 1 / np.where(max_weights > 0, max_weights, 1))
        self._bounds = bounds * self.scales
        self._free_terms = [int(term) for term in np.flatnonzero(max_weights)]
        self._signed_terms = [term for term in self._free_terms if not self.signs[:, term].all()]
        self.signed_fraction = len(self._signed_terms) / max(len(self._free_terms), 1)
        """The fraction of the terms whose sign the space prescribes."""

    def extract_weights(self, reward: Formula) -> FloatArray:
        return np.array(self._rules.extract_weights(reward))

    def build_reward(self, contributions: FloatArray) -> Formula:
        """Return the allowed reward with nearly these ratios. It is scaled as a whole where that helps."""
        magnitudes = np.abs(contributions)
        is_kept = magnitudes >= max(
            MIN_CONTRIBUTION * magnitudes.max(), np.sort(magnitudes)[-self._max_terms]
        )
        contributions = contributions * is_kept
        clipped = (GAINS * contributions).clip(*self._bounds)
        norms = np.sqrt((clipped**2).sum(axis=1) * (contributions @ contributions))
        penalty = NORMALIZED_GAIN_PENALTY if self._is_normalized else GAIN_PENALTY
        similarities = clipped @ contributions / norms.clip(1e-200) - penalty * np.abs(GAIN_EXPONENTS)
        weights = (clipped[similarities.round(6).argmax()] / self.scales).tolist()
        return self._rules.build_reward(map(_snap_weight, weights, self._domains))

    def sample_contributions(self, random: Random) -> FloatArray:
        contributions = np.zeros(len(self.scales))
        max_count = max(SHORT_REWARD_TERMS, len(self._free_terms) // 3)
        for term in random.sample(self._free_terms, min(random.randint(2, max_count), len(self._free_terms))):
            contributions[term] = self._sample_contribution(term, random)
        return normalize_contributions(contributions)

    def sample_dense_contributions(self, random: Random) -> FloatArray:
        """Add most terms of a prescribed sign to a sparse sample: their author expects them to help."""
        contributions = self.sample_contributions(random)
        for term in self._signed_terms:
            if not contributions[term] and random.random() < SIGNED_TERM_PROBABILITY:
                contributions[term] = self._sample_contribution(term, random)
        return contributions

    def add_term(self, contributions: FloatArray, random: Random) -> FloatArray:
        """Sample the contribution of one term anew, relative to the largest."""
        changed = contributions.copy()
        for term in random.sample(self._free_terms, min(len(self._free_terms), 1)):
            changed[term] = self._sample_contribution(term, random) * (np.abs(contributions).max() or 1)
        return changed

    def mutate_contributions(self, contributions: FloatArray, random: Random) -> FloatArray:
        """Add, drop or rescale terms."""
        changed = contributions.copy()
        while True:
            terms = np.flatnonzero(changed).tolist()
            kind = (
                random.choice(["add", "add", "drop", "rescale", "rescale", "rescale all"]) if terms else "add"
            )
            if kind == "add":
                changed = self.add_term(changed, random)
            elif kind == "drop" and len(terms) > 1:
                changed[random.choice(terms)] = 0
            else:
                for term in terms if kind == "rescale all" else [random.choice(terms)]:
                    changed[term] *= random.lognormvariate(0, LOG_STEP_FACTOR * self._step)
            if random.random() >= self._more_changes:
                return changed

    def encode_weights(self, weights: FloatArray) -> Features:
        """Return the contributions relative to the largest, and that one unless the learner normalizes."""
        contributions = (weights * self.scales).tolist()
        if not (largest := max(map(abs, contributions))):
            return {}
        # A signed square root, because the sign of a weight matters more than its magnitude.
        features = {
            str(term): math.copysign(math.sqrt(abs(contribution) / largest), contribution)
            for term, contribution in enumerate(contributions)
            if contribution
        }
        return features if self._is_normalized else features | {"magnitude": math.log10(largest) / 4}

    def iterate_simplifications(self, reward: Formula, zero_terms: Sequence[str]) -> Iterator[Formula]:
        """Yield `reward` without the terms that were always zero and its weakest, shortest first."""
        weights, optional_parts = self.extract_weights(reward), []
        parts = zip(self._rules.weights, weights.tolist(), self.scales, self._domains, strict=True)
        for rule, weight, scale, domain in parts:
            if weight and domain.contains_zero:
                contribution = 0 if rule in zero_terms else abs(weight) * scale
                optional_parts.append((contribution, Formula.make_constant(weight) * parse(rule)))
        for weight, term in (reward - self._rules.build_reward(weights.tolist())).terms:
            optional_parts.append((abs(weight) * np.median(self.scales), Formula(((weight, term),))))
        optional_parts.sort(key=lambda part: part[0])
        zero_count = sum(not contribution for contribution, _ in optional_parts)
        excess_count = self._rules.count_unsigned_terms(reward) - SHORT_REWARD_TERMS
        for count in range(max(excess_count, zero_count, 1), max(zero_count, 1) - 1, -1):
            simplified = reward - sum((part for _, part in optional_parts[:count]), Formula())
            if simplified.terms:
                yield simplified

    def _sample_contribution(self, term: int, random: Random) -> float:
        sign = random.choices([-1, 1], self.signs[:, term].tolist())[0]
        return float(sign * 10 ** (-self._decades * random.random()))


def normalize_contributions(contributions: FloatArray) -> FloatArray:
    """Scale the largest contribution to 1, which gives returns of the order that learners are tuned for."""
    return contributions / (float(np.abs(contributions).max()) or 1.0)


def _snap_weight(weight: float, domain: Domain) -> float:
    if not weight and domain.contains_zero:
        return 0.0
    # In a short list of choices, the nearest to a small weight would be zero.
    snapped: float = domain.snap_value(float(f"{weight:.2g}")) or domain.snap_value(4 * weight)
    return snapped


def _build_free_rules(terms: Sequence[str]) -> RulesSpace:
    magnitudes = [float(f"{value:.2g}") for value in np.geomspace(MIN_WEIGHT, MAX_WEIGHT, FREE_WEIGHT_COUNT)]
    weights = (*(-magnitude for magnitude in reversed(magnitudes)), 0.0, *magnitudes)
    return RulesSpace.model_construct(weights=dict.fromkeys(terms, weights))
