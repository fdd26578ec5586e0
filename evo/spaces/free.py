"""The paper's evolutionary space: no expert rules. The terms themselves evolve, over raw state and time."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, Literal

from pydantic import Field

from evo.spaces.interface import LONGEST_NUMBER, Space
from evo.spaces.ranges import Range
from workers.environments.interface import Description
from workers.formulas.formula import Factor, Formula, Operation, Term
from workers.formulas.parsing import parse
from workers.settings import Count, SettingError, Share
from workers.suggestions import format_unknown_name

MIN_WEIGHT, MAX_WEIGHT = 0.01, 1.0
"""Bounds on the magnitude of a weight, which is sampled and mutated on a log scale, to two digits."""

Shape = Literal["value", "abs", "above", "below", "distance"]
SHAPES: tuple[Shape, ...] = ("value", "abs", "above", "below", "distance")


@dataclass(frozen=True)
class Gene:
    """One factor of a term: `x`, `abs(x)`, `(x > t)`, `(x < t)` or `abs(x - other)`."""

    shape: Shape
    variable: str
    threshold: float = 0.0
    other: str = ""

    def to_formula(self) -> Formula:
        x, (first, second) = self.variable, sorted([self.variable, self.other])
        texts = {
            "value": x,
            "abs": f"abs({x})",
            "above": f"{x} > {self.threshold}",
            "below": f"{x} < {self.threshold}",
            "distance": f"abs({first} - {second})",
        }
        return parse(texts[self.shape])

    @staticmethod
    def from_factor(factor: Factor) -> "Gene":
        """Invert `to_formula`."""
        if not isinstance(factor, Operation):
            return Gene("value", str(factor))
        variable, *others = sorted(factor.operands[0].names)
        if factor.operator == "abs":
            return Gene("distance", variable, other=others[0]) if others else Gene("abs", variable)
        return Gene(
            "above" if factor.operator == ">" else "below", variable, factor.operands[1].constant or 0
        )


Product = tuple[float, list[Gene]]
"""A weight and the factors that it multiplies."""


class FreeSpace(Space):
    name: Literal["free"] = "free"

    variables: Annotated[dict[str, Range], Field(min_length=1, max_length=100)]
    """The features that terms are built from, each with the range that its thresholds are sampled from."""

    terms: Annotated[Count, Field(le=20)] = 4
    """The maximum number of terms in a reward."""

    factors: Annotated[Count, Field(le=4)] = 2
    """The maximum number of factors in a term."""

    more_changes: Annotated[Share, Field(lt=1)] = 0.3
    """After each change, the probability that the same mutation makes another."""

    step: Annotated[Share, Field(gt=0)] = 0.2
    """The standard deviation of a change to a threshold or weight, as a fraction of its range."""

    def check(self, description: Description) -> None:
        for variable in self.variables:
            if variable not in description.features:
                raise SettingError(
                    format_unknown_name("feature", variable, description.features), "variables", variable
                )

    def build_largest_reward(self) -> str:
        name = max(self.variables, key=len)
        factor = max(f"abs({name} - {name})", f"({name} > {LONGEST_NUMBER})", key=len)
        return " + ".join([str(LONGEST_NUMBER) + f"*{factor}" * self.factors] * self.terms)

    def sample(self, random: Random) -> Formula:
        return _build_reward(
            [self._sample_product(random) for _ in range(random.randint(1, min(self.terms, 2)))]
        )

    def mutate(self, parent: Formula, random: Random) -> Formula:
        products = [
            (_round_weight(weight), list(map(Gene.from_factor, term)))
            for weight, term in parent.terms
            if 1 <= len(term) <= self.factors and all(map(self._is_gene, term))
        ][: self.terms]
        while True:
            self._mutate_term(products, random)
            if random.random() >= self.more_changes:
                return _build_reward(products)

    def _is_gene(self, factor: Factor) -> bool:
        """A reward of `initial` may have any factor. Mutation drops the terms that the space cannot build."""
        formula = Formula(((1.0, (factor,)),))
        if isinstance(factor, Formula) or not formula.names <= self.variables.keys():
            return False
        if isinstance(factor, Operation) and factor.operator not in ("abs", "<", ">"):
            return False
        return Gene.from_factor(factor).to_formula() == formula

    def _mutate_term(self, products: list[Product], random: Random) -> None:
        """Add, drop or change one term."""
        kind = random.choice(["add", "add", "drop", "weight", "factor", "factor"]) if products else "add"
        index = random.randrange(max(len(products), 1))
        if kind == "add":
            products.append(self._sample_product(random))
        if len(products) > (1 if kind == "drop" else self.terms):
            del products[index]
        elif kind == "weight":
            weight, genes = products[index]
            factor = (MAX_WEIGHT / MIN_WEIGHT) ** random.gauss(0, self.step)
            products[index] = _round_weight(weight * factor), genes
        elif kind == "factor":
            self._mutate_factor(products[index][1], random)

    def _mutate_factor(self, genes: list[Gene], random: Random) -> None:
        index = random.randrange(len(genes))
        gene, kind = genes[index], random.choice(["perturb", "perturb", "add", "drop"])
        if kind == "perturb" and gene.shape in ("above", "below"):
            threshold = self.variables[gene.variable].perturb_value(gene.threshold, self.step / 2, random)
            genes[index] = replace(gene, threshold=threshold)
        elif kind == "add" and len(genes) < self.factors:
            genes.append(self._sample_gene(random))
        elif kind == "drop" and len(genes) > 1:
            del genes[index]
        else:
            genes[index] = self._sample_gene(random, gene.variable)

    def _sample_product(self, random: Random) -> Product:
        factor_count = random.choice([1, random.randint(1, self.factors)])
        genes = [self._sample_gene(random) for _ in range(factor_count)]
        magnitude = MIN_WEIGHT * (MAX_WEIGHT / MIN_WEIGHT) ** random.random()
        return _round_weight(random.choice([-magnitude, magnitude])), genes

    def _sample_gene(self, random: Random, variable: str | None = None) -> Gene:
        variable = variable or random.choice(list(self.variables))
        value_range = self.variables[variable]
        # Only variables with equal ranges are assumed to have the same unit.
        comparable = [
            name for name, other in self.variables.items() if other == value_range and name != variable
        ]
        is_applicable = {"distance": bool(comparable), "abs": value_range.low < 0}
        shape = random.choice([shape for shape in SHAPES if is_applicable.get(shape, True)])
        if shape == "distance":
            return Gene(shape, variable, other=random.choice(comparable))
        return Gene(shape, variable, value_range.sample_value(random))


def _build_reward(products: list[Product]) -> Formula:
    terms: list[tuple[float, Term]] = []
    for weight, genes in products:
        terms += math.prod((gene.to_formula() for gene in genes), start=Formula.make_constant(weight)).terms
    return Formula.sum_terms(terms)


def _round_weight(weight: float) -> float:
    return math.copysign(float(f"{min(max(abs(weight), MIN_WEIGHT), MAX_WEIGHT):.2g}"), weight)
