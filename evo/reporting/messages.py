"""Text that the terminal and the HTML report share."""

from evo.results.stored_run import Json

NOT_REPEATABLE_NOTICE = (
    "This run is not bit-repeatable: the environment cannot be replayed from a seed, so its episodes "
    "restart at each job boundary, and the same config can give other scores."
)


def list_notices(summary: Json) -> list[str]:
    """Return the caveats on a run's results, whatever its status."""
    return [*summary["changes"], *([NOT_REPEATABLE_NOTICE] if summary["repeatable"] is False else [])]


def list_displayed_metrics(goal: Json) -> list[str]:
    """Return the metrics in the fitness of an entry of `Run.goals`, or [] if it is just one metric."""
    return [name for name in goal["fitness_metrics"] if name != goal["fitness"].strip()]


def extract_cause(failure: str) -> str:
    """Return the first line of `failure`, without a full stop. Later lines hold its traceback."""
    return failure.partition("\n")[0].rstrip(".")
