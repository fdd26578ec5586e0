"""Per-job resource limits. They do not affect results, so `evo resume` may change them."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, field_validator

from workers.settings import Count, Number, Settings


class Resources(Settings):
    cpus: Annotated[Number, Field(ge=0.01, le=1_000)] = 1.0
    """CPUs reserved per job."""

    gpus: Annotated[Number, Field(ge=0, le=1_000)] = 0.0
    """GPUs reserved per job; a fraction shares one."""

    memory_gb: Annotated[Number, Field(ge=0, le=100_000)] = 0.0
    """Memory reserved per job, which limits how many share a node."""

    timeout: Annotated[Number, Field(gt=0)] = 3_600.0
    """Seconds after which a job counts as hung and is retried."""

    attempts: Count = 5
    """Attempts before a job is recorded as failed, or the run stops."""

    @field_validator("cpus", "gpus")
    @classmethod
    def _check_integer_above_one(cls, amount: float) -> float:
        if amount > 1 and not amount.is_integer():
            raise ValueError(f"must be a whole number or a fraction below 1, not {amount}.")
        return amount

    def to_ray_resources(self) -> dict[str, float]:
        """Return the nonzero amounts under Ray's resource names."""
        requested = {"CPU": self.cpus, "GPU": self.gpus, "memory": round(self.memory_gb * 1e9)}
        return {name: amount for name, amount in requested.items() if amount}

    def count_slots(self, node: Mapping[str, float]) -> int:
        """Return how many jobs fit on a node with the resources `node`."""
        return min(
            math.floor(round(node.get(name, 0) / amount, 6))
            for name, amount in self.to_ray_resources().items()
        )
