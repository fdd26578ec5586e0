"""The settings of the learner `function`. Importing them does not import Gymnasium."""

from typing import Any, Literal, NoReturn

from pydantic import Field, JsonValue

from workers.environments.adapters.field_types import Name
from workers.environments.interface import Description
from workers.learners.interface import Algorithm

# Measured on Linux for Stable-Baselines3, most of which is torch.
TRAINER_BYTES = 300_000_000


class FunctionAlgorithm(Algorithm):
    """A learner without checkpoints or weights. `TrainWithFunction` jobs run it in place of `Train` jobs."""

    name: Literal["function"] = "function"
    """The kind of learner."""

    train: Name
    """The plug-in's function `(make_env, *, hyperparameters, total_timesteps, seed) -> policy`."""

    hyperparameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Passed to that function unchanged."""

    def explain_missing_weights(self) -> str:
        return f"the learner is the function {self.train}, whose policies evo evaluates but cannot store."

    def seat_count(self) -> int:
        return 1

    def start(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(f"{self.train} runs its own training loop, so evo cannot step it.")

    def policy(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(self.explain_missing_weights())

    def weight_bytes(self, description: Description) -> int:
        return 0

    def memory_bytes(self, description: Description) -> int:
        return TRAINER_BYTES
