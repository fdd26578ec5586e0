"""The learner settings that a search varies together with the reward."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, SerializeAsAny

from evo.spaces.encoding import Features
from evo.spaces.ranges import Domain, Range, is_number, make_domain_validator

MAX_HYPERPARAMETERS = 20
MAX_CHOICES = 100
MAX_SAMPLE_ATTEMPTS = 30
MAX_CORNERS = 512
MUTATION_STEP = 0.2
"""The standard deviation of a change, as a fraction of the range."""

Hyperparameters = Mapping[str, Any]
"""JSON values by name. A name that is absent has its value under the config's `learner`."""


def _require_list(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise ValueError(
            f"must be a list of choices or a range such as {{low: 1, high: 8}}, not {value!r}. "
            "A fixed value belongs under learner."
        )
    return value


def _normalize_choices(choices: tuple[JsonValue, ...]) -> tuple[JsonValue, ...]:
    try:
        json.dumps(choices, allow_nan=False)
    except ValueError:
        raise ValueError(f"every number must be finite, but the choices are {list(choices)}.") from None
    unique: list[Any] = [choice for index, choice in enumerate(choices) if choice not in choices[:index]]
    return tuple(sorted(unique) if all(map(is_number, unique)) else unique)


_ChoiceList = Annotated[
    tuple[JsonValue, ...],
    Field(min_length=1, max_length=MAX_CHOICES),
    BeforeValidator(_require_list),
    AfterValidator(_normalize_choices),
]
HyperparameterValues = SerializeAsAny[
    Annotated[Range | tuple[JsonValue, ...], make_domain_validator(_ChoiceList)]
]


@dataclass(frozen=True)
class HyperparameterSpace:
    """Without `domains`, every method returns empty values and draws no random number."""

    domains: Mapping[str, Domain]
    defaults: Hyperparameters
    """The values under the config's `learner`. A training function may have none."""
    is_valid: Callable[[Hyperparameters], bool]
    """Whether the learner accepts a combination. Sampling and mutation return only such combinations."""

    def sample_values(self, random: Random) -> Hyperparameters:
        return self._find_valid(
            lambda: {name: domain.sample_value(random) for name, domain in self.domains.items()}, {}
        )

    def mutate_values(self, parent: Hyperparameters, random: Random) -> Hyperparameters:
        """Change one hyperparameter of `parent`, and move the others into their domains."""
        names = [name for name, domain in self.domains.items() if len(domain.values) > 1]
        start = self.snap_values(parent)

        def change_value() -> Hyperparameters:
            name = random.choice(names)
            return {**start, name: self.domains[name].perturb_value(start[name], MUTATION_STEP, random)}

        return self._find_valid(change_value, parent, excluded=start) if names else start

    def snap_values(self, values: Hyperparameters) -> Hyperparameters:
        """Return the nearest allowed values. One that is absent and has no default is its domain's center."""
        known = {**self.defaults, **values}
        return {
            name: domain.snap_value(known[name])
            if name in known and (is_number(known[name]) or not isinstance(domain, Range))
            else domain.from_unit(0.5)
            for name, domain in self.domains.items()
        }

    def encode_values(self, values: Hyperparameters) -> Features:
        """Return a position in [-1, 1] for each numeric hyperparameter, and a one-hot feature for others."""
        features = {}
        for name, value in self.snap_values(values).items():
            domain = self.domains[name]
            if _is_numeric(domain):
                features[f"learner.{name}"] = 2 * domain.to_unit(value) - 1
            else:
                features[f"learner.{name}: {json.dumps(value, sort_keys=True)}"] = 1.0
        return {name: value for name, value in features.items() if value}

    def iterate_values(self) -> Iterator[Hyperparameters]:
        """Yield every valid combination, lazily."""
        combinations = itertools.product(*(domain.values for domain in self.domains.values()))
        return filter(
            self.is_valid, (dict(zip(self.domains, values, strict=True)) for values in combinations)
        )

    def count_values(self) -> int:
        return math.prod(len(domain.values) for domain in self.domains.values())

    def iterate_corners(self) -> Iterator[Hyperparameters]:
        """Yield the combinations of bounds and choices, or `MAX_CORNERS` of them that include every one."""
        columns = list(map(_list_corner_values, self.domains.values()))
        rows: Iterator[tuple[Any, ...]] = itertools.product(*columns)
        if math.prod(map(len, columns)) > MAX_CORNERS:
            random = Random(0)
            repeated = (list(itertools.islice(itertools.cycle(column), MAX_CORNERS)) for column in columns)
            rows = zip(*(random.sample(column, MAX_CORNERS) for column in repeated), strict=True)
        return (dict(zip(self.domains, row, strict=True)) for row in rows)

    def find_costliest(self, compute_cost: Callable[[Hyperparameters], float]) -> Hyperparameters:
        """Return the corner that maximizes a cost which is monotonic in each number, by coordinate ascent."""
        best = next(self.iterate_corners())
        for name, domain in self.domains.items():
            choices = domain.values
            extremes = (choices[0], choices[-1]) if _is_numeric(domain) else choices
            neighbors = filter(self.is_valid, ({**best, name: value} for value in extremes))
            best = max(neighbors, key=compute_cost, default=best)
        return best

    def _find_valid(
        self,
        propose: Callable[[], Hyperparameters],
        fallback: Hyperparameters,
        excluded: Hyperparameters | None = None,
    ) -> Hyperparameters:
        proposals = (propose() for _ in range(MAX_SAMPLE_ATTEMPTS))
        return next(
            (values for values in proposals if values != excluded and self.is_valid(values)), fallback
        )


def _is_numeric(domain: Domain) -> bool:
    return isinstance(domain, Range) or all(map(is_number, domain.values))


def _list_corner_values(domain: Domain) -> tuple[Any, ...]:
    return (domain.values[0], domain.values[-1]) if isinstance(domain, Range) else domain.values
