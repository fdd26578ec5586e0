"""What the scores so far predict about untrained candidates, for one goal."""

import functools
import math
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from evo.config.models import SearchConfig
from evo.search.alignment import Alignment
from evo.search.decisions import RungDecision, TermSample
from evo.search.population import Population, RankedScore
from evo.search.scaled_weights import SHORT_REWARD_TERMS, ScaledWeights
from evo.search.surrogate import (
    ALIGNMENT_SLOPE,
    NOISE_MODELS,
    FloatArray,
    Observation,
    Surrogate,
    compute_normal_scores,
)
from evo.spaces.candidate import CandidateSpec
from evo.spaces.encoding import Features
from evo.spaces.rules import RulesSpace
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse

UCB_BETA = 0.7
"""The number of standard deviations that the upper confidence bound adds to the predicted mean."""
TERM_PENALTY, EXCESS_TERM_PENALTY = 0.1, 0.4
"""Subtracted from it, times the noise variance, per unsigned term and per one beyond `SHORT_REWARD_TERMS`."""
OWN_SCORE_WEIGHT = 0.25
"""The weight of a candidate's own rank in a promotion, if its rung has a correlation of 0.5 with the last."""
TRUSTED_CORRELATION, BLIND_ALIGNMENT_WEIGHT = 0.85, 0.75
"""A rung's correlation with the last falls short of this by the fraction of its promotions that are blind.

A blind promotion ignores all scores, like a bracket of Hyperband that skips the rung.
"""
RECENT_PROMOTION_COUNT = 16
MAX_PROMOTION_BATCH = 512
"""More candidates are sorted in interleaved batches, as their similarities take quadratic memory."""
SAMPLE_SIZE = 24
"""The model is fitted to this many of each rung's best scores, and as many spread over the rest."""
PROMOTION_SIMILARITY_PENALTY, PROMOTION_SIMILARITY_RADIUS = 1.5, 0.25
"""Promotions differ from the latest ones, so that a misleading rung cannot promote one kind of reward."""
HYPERPARAMETER_FEATURE_SCALE = 0.5
ENCODING_CACHE_SIZE = 4096

Item = TypeVar("Item")


class Encoding(NamedTuple):
    features: Features
    weights: FloatArray
    """Of the measured terms."""
    unsigned_term_count: int


class CandidateEncoder:
    def __init__(self, config: SearchConfig, scaled_weights: ScaledWeights | None) -> None:
        self.scaled_weights = scaled_weights
        self.has_scaled_features = scaled_weights is not None and isinstance(config.space, RulesSpace)
        self._space, self._hyperparameters = config.space, config.build_hyperparameter_space()
        self.encode_spec = functools.lru_cache(ENCODING_CACHE_SIZE)(
            lambda spec: self.encode_reward(spec, parse(spec.reward))
        )

    def encode_reward(self, spec: CandidateSpec, reward: Formula) -> Encoding:
        """Like `encode_spec`, without the cost of parsing `spec.reward`."""
        weights = self.scaled_weights.extract_weights(reward) if self.scaled_weights else np.zeros(0)
        if self.scaled_weights and self.has_scaled_features:
            features = dict(self.scaled_weights.encode_weights(weights))
        else:
            # A signed square root, because the sign of a weight matters more than its magnitude.
            raw_features = self._space.encode_candidate(spec).items()
            features = {name: math.copysign(math.sqrt(abs(value)), value) for name, value in raw_features}
        for name, value in self._hyperparameters.encode_values(spec.hyperparameters).items():
            features[name] = HYPERPARAMETER_FEATURE_SCALE * value
        return Encoding(features, weights, self._space.count_unsigned_terms(reward))


class GoalModel:
    """`decisions` are those of the current round, which `population` has not applied yet."""

    def __init__(
        self,
        config: SearchConfig,
        population: Population,
        goal: str,
        decisions: Sequence[RungDecision],
        encoder: CandidateEncoder,
    ) -> None:
        sign, scores = config.goals[goal].sign, _sample_scores(population, goal, decisions)
        probe = population.term_statistics.probe_samples.get(goal, [])
        trained = [
            TermSample(decision.term_totals, decision.episode_steps, fitness)
            for decision, fitness in scores
            if decision.term_totals
        ]
        self.alignment: Alignment | None = None
        if encoder.scaled_weights and Alignment.is_identifiable([*probe, *trained]):
            self.alignment = Alignment(probe, trained, sign, encoder.scaled_weights.signs)
        self._population, self._goal, self._encoder = population, goal, encoder
        self._progress = [rung.steps / config.search.total_timesteps for rung in config.search.rungs]
        self._surrogate: Surrogate | None = None
        if scores and config.search.proposals > 1:
            encodings = self._encode_candidates(decision.candidate for decision, _ in scores)
            observations = [
                Observation(encoding.features, alignment, self._progress[decision.rung], sign * fitness)
                for encoding, alignment, (decision, fitness) in zip(
                    encodings, self._compute_alignments(encodings).tolist(), scores, strict=True
                )
            ]
            self._surrogate = Surrogate(observations, rescales=not encoder.has_scaled_features)

    @property
    def has_surrogate(self) -> bool:
        return self._surrogate is not None

    @property
    def noise_variance(self) -> float:
        """Penalties scale with it: where scores are precise, they alone should guide the search."""
        return (self._surrogate.noise if self._surrogate else max(NOISE_MODELS)).variance

    def compute_acquisition(self, encodings: Sequence[Encoding], beta: float = UCB_BETA) -> FloatArray:
        """Return the upper confidence bound less a penalty for length, or the alignment before any score."""
        alignments = self._compute_alignments(encodings)
        if self._surrogate is None:
            return ALIGNMENT_SLOPE * alignments
        mean, std = self._surrogate.predict([encoding.features for encoding in encodings], alignments)
        term_counts = np.array([encoding.unsigned_term_count for encoding in encodings])
        excess_counts = (term_counts - SHORT_REWARD_TERMS).clip(0)
        penalties = TERM_PENALTY * term_counts + EXCESS_TERM_PENALTY * excess_counts
        acquisition: FloatArray = mean + beta * std - self.noise_variance * penalties
        return acquisition

    def predict_scores(self, ids: Sequence[str]) -> FloatArray:
        """Return each candidate's standardized score at the last rung. It requires `has_surrogate`."""
        assert self._surrogate is not None
        encodings = self._encode_candidates(ids)
        features = [encoding.features for encoding in encodings]
        return self._surrogate.predict(features, self._compute_alignments(encodings))[0]

    def sort_parents(self, ids: Sequence[str]) -> list[str]:
        """Return `ids` by predicted score, which pools a candidate's noisy scores with those of its like."""
        if self._surrogate is None or not ids:
            return list(ids)
        means = self.compute_acquisition(self._encode_candidates(ids), beta=0)
        return [ids[index] for index in np.argsort(-means, kind="stable")]

    def sort_for_promotion(self, rung: int, scores: list[RankedScore]) -> list[RankedScore]:
        """Reorder sorted `scores` by what they promise for the last rung. The rung's best ever stays first.

        Early scores alone favor rewards that are quick to learn, or that teach doing nothing.
        """
        if self._surrogate is None or self._encoder.scaled_weights is None or len(scores) < 2:
            return scores
        correlation = float(self._surrogate.noise.compute_correlation(self._progress[rung]))
        count = math.ceil(len(scores) / MAX_PROMOTION_BATCH)
        batches = [self._sort_batch(rung, scores[start::count], correlation) for start in range(count)]
        return [score for row in zip_longest(*batches) for score in row if score]

    def _sort_batch(self, rung: int, scores: list[RankedScore], correlation: float) -> list[RankedScore]:
        encodings = self._encode_candidates(score.candidate for score in scores)
        own_scores = -compute_normal_scores(np.array([score.cost for score in scores]))
        own_bonuses = OWN_SCORE_WEIGHT * own_scores * correlation / (1 - correlation)
        predicted = self.compute_acquisition(encodings) + own_bonuses
        blind = BLIND_ALIGNMENT_WEIGHT * self._compute_alignments(encodings)
        blind_fraction = max(TRUSTED_CORRELATION - correlation, 0)
        has_record = all(scores[0] <= best for best in self._population.ranked_scores[self._goal][rung][:1])
        promoted = self._population.promoted[self._goal][rung]
        recent = self._encode_candidates(promoted[-RECENT_PROMOTION_COUNT:])
        nearest = compute_similarities(encodings, recent, PROMOTION_SIMILARITY_RADIUS).max(axis=1, initial=0)
        similarities = compute_similarities(encodings, encodings, PROMOTION_SIMILARITY_RADIUS)
        ordered: list[RankedScore] = []
        for count in range(len(promoted), len(promoted) + len(scores)):
            is_blind = int((count + 1) * blind_fraction) > int(count * blind_fraction)
            priorities = (blind if is_blind else predicted) - PROMOTION_SIMILARITY_PENALTY * nearest
            index = 0 if has_record and not ordered else int(priorities.round(6).argmax())
            ordered.append(scores[index])
            nearest = np.maximum(nearest, similarities[index])
            nearest[index] = np.inf
        return ordered

    def _encode_candidates(self, ids: Iterable[str]) -> list[Encoding]:
        return [self._encoder.encode_spec(self._population.candidates[id].spec) for id in ids]

    def _compute_alignments(self, encodings: Sequence[Encoding]) -> FloatArray:
        if self.alignment is None or self._encoder.scaled_weights is None:
            return np.zeros(len(encodings))
        weights = np.array([encoding.weights for encoding in encodings])
        return self.alignment.score_weights(weights, self._encoder.scaled_weights.scales)


def compute_similarities(
    encodings: Sequence[Encoding], others: Iterable[Encoding], radius: float
) -> FloatArray:
    """Return [encodings, others], which is 1 for a copy and 1 / e at a cosine distance of about `radius`."""
    features = [encoding.features for encoding in (*encodings, *others)]
    names = [*chain.from_iterable(features)]
    columns = {name: column for column, name in enumerate(dict.fromkeys(names))}
    points = np.zeros((len(features), len(columns)))
    rows = np.arange(len(features)).repeat([*map(len, features)])
    points[rows, [*map(columns.__getitem__, names)]] = [value for each in features for value in each.values()]
    squared_norms, count = (points**2).sum(axis=1), len(encodings)
    sums = squared_norms[:count, None] + squared_norms[count:]
    relative_distances = 1 - 2 * points[:count] @ points[count:].T / sums.clip(1e-200)
    return np.asarray(np.exp(-relative_distances / radius))


def _sample_scores(
    population: Population, goal: str, decisions: Sequence[RungDecision]
) -> list[tuple[RungDecision, float]]:
    """Return a bounded sample of the decisions that have a fitness, each with that fitness."""
    sampled = [
        population.candidates[score.candidate].get_score(goal, rung)
        for rung, scores in enumerate(population.ranked_scores[goal])
        for score in _subsample_ranking(scores, SAMPLE_SIZE)
    ]
    new_scores = {
        population.make_ranked_score(goal, decision.candidate, decision.fitness): decision
        for decision in decisions
        if decision.goal == goal and decision.fitness is not None
    }
    sampled += map(new_scores.get, _subsample_ranking(sorted(new_scores), 2 * SAMPLE_SIZE))
    return [(each, each.fitness) for each in sampled if each and each.fitness is not None]


def _subsample_ranking(ranked: list[Item], count: int) -> list[Item]:
    """Return the first `count` items, and at most as many evenly spaced among the rest."""
    return ranked[:count] + ranked[count :: len(ranked) // count + 1]
