"""The stored format of a run: its header and the records of its journal."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from evo.plans import Decision, JobResult

FORMAT = 1


@dataclass(frozen=True)
class RunHeader:
    format: int
    config: dict[str, Any]
    """Includes every default value, so that a later change of defaults cannot affect the run."""
    budgets: list[int]
    """The mutation budget that the run started with, then that of each extension."""

    @property
    def plugin(self) -> dict[str, str] | None:
        """The plug-in's `file` and `text`."""
        return self.config.get("plugin")


@dataclass(frozen=True)
class StartRecord:
    """A driver started or resumed the run."""

    header: RunHeader
    versions: dict[str, str]
    machine: str
    """The CPU type."""
    type: Literal["started"] = "started"
    discarded_keys: tuple[str, ...] = ()
    """The jobs whose earlier results a corrected plug-in invalidates."""

    @property
    def provenance(self) -> dict[str, str]:
        """What results depend on besides the config: the versions and the CPU type."""
        return {**self.versions, "CPU": self.machine}


@dataclass(frozen=True)
class DecisionRecord:
    number: int
    decision: Decision
    type: Literal["decided"] = "decided"


@dataclass(frozen=True, slots=True)
class CompletionRecord:
    result: JobResult
    wall_seconds: float
    """The cumulative wall time of this driver and all earlier ones."""
    type: Literal["completed"] = "completed"


@dataclass(frozen=True)
class StopRecord:
    wall_seconds: float
    error: str | None
    """None if the run finished."""
    type: Literal["stopped"] = "stopped"


Record = StartRecord | DecisionRecord | CompletionRecord | StopRecord
# By default a non-finite metric would be written as null, which cannot be read back.
RECORD_ADAPTER: TypeAdapter[Record] = TypeAdapter(
    Annotated[Record, Field(discriminator="type")], config=ConfigDict(ser_json_inf_nan="constants")
)
