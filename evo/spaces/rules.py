"""The paper's semi-evolutionary space: an expert gives the terms, and their weights evolve."""

import itertools
import math
from collections.abc import Iterable, Iterator
from random import Random
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SerializeAsAny, model_validator

from evo.spaces.interface import LONGEST_NUMBER, Space
from evo.spaces.ranges import Domain, Range, Weight, make_domain, make_domain_validator
from workers.environments.interface import Description
from workers.formulas.formula import Formula, Term
from workers.formulas.parsing import parse
from workers.formulas.text import FormulaText, check_setting
from workers.settings import SettingError, Share

MAX_RULES = 50
MIN_SCALED_RANGE_RATIO = 10

_WeightList = Annotated[
    tuple[Weight, ...], Field(min_length=1), AfterValidator(lambda weights: tuple(sorted(set(weights))))
]
Weights = SerializeAsAny[Annotated[Range | tuple[float, ...], make_domain_validator(_WeightList)]]


class RulesSpace(Space):
    name: Literal["rules"] = "rules"

    weights: Annotated[dict[FormulaText, Weights], Field(min_length=1, max_length=MAX_RULES)]
    """Each rule and its allowed weights: a list, or a range `{low: -1, high: 1}`."""

    more_changes: Annotated[Share, Field(lt=1)] = 0.3
    """After each change to a weight, the probability that the same mutation makes another."""

    step: Annotated[Share, Field(gt=0)] = 0.2
    """The standard deviation of a change to a continuous weight, as a fraction of its range."""

    @model_validator(mode="after")
    def _check_rules_are_disjoint(self) -> Self:
        """Reject overlapping rules, with which two weight vectors could give the same reward."""
        rule_by_term: dict[Term, str] = {}
        for rule in self.weights:
            if not parse(rule).terms:
                raise SettingError("this rule is always zero. Remove it.", "weights", rule)
            for _, term in parse(rule).terms:
                if (other_rule := rule_by_term.setdefault(term, rule)) != rule:
                    message = f'this rule shares a term with "{other_rule}". Use each term in one rule only.'
                    raise SettingError(message, "weights", rule)
        return self

    def check(self, description: Description) -> None:
        for rule in self.weights:
            check_setting(rule, description.features, "feature", "weights", rule)

    @property
    def domains(self) -> dict[str, Domain]:
        """The allowed weights of each rule, in the order of a weight vector."""
        return {rule: make_domain(allowed) for rule, allowed in self.weights.items()}

    def build_reward(self, weights: Iterable[float]) -> Formula:
        """Return the reward of a weight vector, which need not be allowed."""
        rules = zip(weights, map(parse, self.weights), strict=True)
        return Formula.sum_terms(
            (weight * scale, term) for weight, rule in rules if weight for scale, term in rule.terms
        )

    def extract_weights(self, reward: Formula) -> list[float]:
        """Invert `build_reward`. A rule that `reward` lacks has weight 0, and other terms are ignored."""
        term_weights = {term: weight for weight, term in reward.terms}
        leading_terms = (parse(rule).terms[0] for rule in self.weights)
        return [term_weights.get(term, 0.0) / scale for scale, term in leading_terms]

    def snap_weights(self, weights: Iterable[float]) -> list[float]:
        """Return the allowed weight vector that is nearest to `weights`."""
        return [
            domain.snap_value(weight) for weight, domain in zip(weights, self.domains.values(), strict=True)
        ]

    def count_unsigned_terms(self, reward: Formula) -> int:
        signed_rules = (rule for rule, domain in self.domains.items() if _is_one_sided(domain))
        signed_terms = {term for rule in signed_rules for _, term in parse(rule).terms}
        return sum(term not in signed_terms for _, term in reward.terms)

    @property
    def is_scaled(self) -> bool:
        """Whether the ranges state each term's sign and magnitude: they are one-sided, linear and unequal."""
        domains = self.domains.values()
        ranges = [domain for domain in domains if isinstance(domain, Range)]
        if not ranges or any(each.log for each in ranges) or not all(map(_is_one_sided, domains)):
            return False
        magnitudes = [max(-each.low, each.high) for each in ranges]
        return max(magnitudes) >= MIN_SCALED_RANGE_RATIO * min(magnitudes)

    def build_largest_reward(self) -> str:
        reward = self.build_reward(max(domain.values, key=abs) for domain in self.domains.values())
        return str(Formula.sum_terms((LONGEST_NUMBER, term) for _, term in reward.terms))

    def sample(self, random: Random) -> Formula:
        return self.build_reward(domain.sample_value(random) for domain in self.domains.values())

    def mutate(self, parent: Formula, random: Random) -> Formula:
        weights, domains = self.snap_weights(self.extract_weights(parent)), list(self.domains.values())
        for index in random.sample(range(len(weights)), len(weights)):
            if len(domains[index].values) > 1:
                weights[index] = domains[index].perturb_value(weights[index], self.step, random)
                if random.random() >= self.more_changes:
                    break
        return self.build_reward(weights)

    def everything(self) -> Iterator[Formula]:
        return map(self.build_reward, itertools.product(*(domain.values for domain in self.domains.values())))

    def candidate_count(self, budget: int) -> int:
        return min(budget, math.prod(len(domain.values) for domain in self.domains.values()))

    def contains_reward(self, reward: Formula) -> bool:
        return self.build_reward(self.snap_weights(self.extract_weights(reward))) == reward


def _is_one_sided(domain: Domain) -> bool:
    return not domain.values[0] < 0 < domain.values[-1]
