"""Which recorded work a corrected plug-in invalidates."""

from collections.abc import Mapping, Sequence

from evo.plans import Decision, JobResult
from evo.search.trial import SEARCH_STAGE


def is_unscored_search(decisions: Sequence[Decision]) -> bool:
    """Return whether `decisions` add candidates but score none, so that the search can restart."""
    return any("born" in decision for decision in decisions) and not any(
        decision.get("verdicts") for decision in decisions
    )


def list_retryable_failures(results: Mapping[str, JobResult]) -> list[str]:
    """Return the keys of failed jobs, except the search stage's, on which later decisions depend."""
    return [
        key
        for key, result in results.items()
        if result.failure is not None and not key.startswith(SEARCH_STAGE)
    ]
