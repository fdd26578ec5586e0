"""The environment and the learner of `evo.Search`, which the user runs outside evo."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from workers.environments.adapters.field_types import Name
from workers.environments.interface import NO_OPPONENT, Description, Environment
from workers.learners.interface import Algorithm
from workers.settings import SettingError

EXTERNAL = "external"
_NUM_ENVS = 5_040
"""Nominal. It satisfies the checks that every opponent and each self-play agent has an env slot."""

_Names = Annotated[tuple[Name, ...], Field(min_length=1, max_length=1_000)]


class ExternalEnvironment(Environment):
    """The names that a simulator outside evo provides."""

    USES_CLASS_DEFAULTS = True

    name: Literal["external"] = "external"

    features: _Names
    """The per-step quantities that rewards may use."""

    metrics: _Names
    """The per-episode quantities that a goal's fitness may use."""

    opponents: Annotated[tuple[str, ...], Field(min_length=1, max_length=100)] = (NO_OPPONENT,)
    """The opponents that goals may name."""

    def describe(self) -> Description:
        return Description(
            observation_size=1,
            action_count=1,
            idle_action=0,
            features=dict.fromkeys(self.features, ""),
            metrics=dict.fromkeys(self.metrics, ""),
            opponents=self.opponents,
        )

    def open(self, *arguments: Any) -> NoReturn:
        raise TypeError("An external environment runs outside evo.")


class ExternalAlgorithm(Algorithm):
    """A trainer outside evo. Every key besides `name` is one of its hyperparameters."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: Literal["external"] = "external"

    @model_validator(mode="after")
    def _check_discount(self) -> Self:
        """The search reads this one key, to convert a term's total to its share of the return."""
        discount = getattr(self, "discount", 0)
        if not (isinstance(discount, int | float) and 0 <= discount <= 1):
            raise SettingError(f"must be a number from 0 to 1, not {discount!r}.", "discount")
        return self

    def explain_missing_weights(self) -> str:
        return "its trials are trained outside evo, through evo.Search, so evo has none of its policies."

    def seat_count(self) -> int:
        return _NUM_ENVS

    def start(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("An external learner runs outside evo.")

    def policy(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(self.explain_missing_weights())


def is_external(stored_config: Mapping[str, Any]) -> bool:
    """Return whether the trials of a config, as a run stores it, must run outside evo."""
    return any(stored_config.get(key, {}).get("name") == EXTERNAL for key in ("environment", "learner"))
