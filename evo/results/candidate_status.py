"""A candidate's status for each goal, with the reason, derived from the scheduler's rung decisions."""

from collections.abc import Iterator
from dataclasses import replace

from evo import formatting
from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.results.score import Score
from evo.results.stored_run import Json
from evo.search.decisions import RungDecision
from evo.search.population import Candidate, Population

NOT_TRAINED_REASON = (
    "not trained for this goal. It was sampled for another goal, and its predicted fitness here was low."
)


def list_rung_decisions(candidate: Candidate) -> list[tuple[int, RungDecision]]:
    """Return (round, latest decision) for each goal and rung, with the latest score recorded there."""
    latest: dict[tuple[str, int], tuple[int, RungDecision]] = {}
    for round_index, decision in candidate.rung_decisions:
        key = decision.goal, decision.rung
        scored = decision if decision.by_seed or key not in latest else latest[key][1]
        latest[key] = round_index, replace(decision, fitness=scored.fitness, by_seed=scored.by_seed)
    return list(latest.values())


def get_candidate_status(
    config: SearchConfig, population: Population, candidate: Candidate, goal: str, *, is_search_over: bool
) -> Json:
    """Return the candidate's `state` for `goal`, the reason (`why`), and any cutoff it missed (`cut`)."""
    history = [entry for entry in list_rung_decisions(candidate) if entry[1].goal == goal]
    is_active = candidate.id in population.active_candidates[goal]
    if not history:
        if is_active:
            return _make_status("alive", "waiting for its first score.")
        return _make_status("not trained", NOT_TRAINED_REASON)
    round_index, decision = history[-1]
    steps = formatting.format_count(config.search.rungs[decision.rung].steps)
    rung = f"rung {decision.rung + 1} ({steps} steps)"
    if is_active and is_search_over:
        return _make_status("survivor", f"survived, {_format_rank(population, decision)} at {rung}.")
    if is_active:
        activity = {"promoted": "promoted from", "leading": "leading at"}.get(decision.outcome, "waiting at")
        return _make_status("alive", f"{activity} {rung}, {_format_rank(population, decision)} so far.")
    if decision.outcome == "failed":
        cause, newline, traceback = decision.reason.partition("\n")
        return _make_status("failed", f"failed at {rung}: {cause.rstrip('.')}.{newline}{traceback}")
    reason = f"eliminated at {rung} in round {round_index}, {decision.reason}."
    retained = list(_iterate_retained(population, decision, round_index))
    if not retained:
        return _make_status("eliminated", reason)
    cutoff = {"id": retained[-1].candidate, "fitness": retained[-1].fitness, "places": len(retained)}
    return _make_status(
        "eliminated", f"{reason} {_describe_cutoff(config.goals[goal], decision, retained)}", cutoff
    )


def _make_status(state: str, reason: str, cutoff: Json | None = None) -> Json:
    return {"state": state, "why": reason, "cut": cutoff}


def _format_rank(population: Population, decision: RungDecision) -> str:
    ranking = [ranked.candidate for ranked in population.ranked_scores[decision.goal][decision.rung]]
    return f"ranked {ranking.index(decision.candidate) + 1} of {len(ranking)}"


def _iterate_retained(
    population: Population, elimination: RungDecision, elimination_round: int
) -> Iterator[RungDecision]:
    """Yield the scoring decision of each candidate kept at that rung in `elimination_round`, best first."""
    goal, rung = elimination.goal, elimination.rung
    for ranked in population.ranked_scores[goal][rung]:
        if ranked.candidate == elimination.candidate:
            return
        history = [
            (round_index, decision)
            for round_index, decision in population.candidates[ranked.candidate].rung_decisions
            if (decision.goal, decision.rung) == (goal, rung) and round_index <= elimination_round
        ]
        if history:
            round_index, latest = history[-1]
            is_newly_promoted = latest.outcome == "promoted" and round_index == elimination_round
            if is_newly_promoted or latest.outcome in ("waiting", "leading"):
                yield next(decision for _, decision in reversed(history) if decision.by_seed)


def _describe_cutoff(goal: Goal, elimination: RungDecision, retained: list[RungDecision]) -> str:
    cutoff = retained[-1]
    fitness, cutoff_fitness = formatting.format_distinct_pair(
        goal.aggregate_seeds(elimination.by_seed), goal.aggregate_seeds(cutoff.by_seed)
    )
    subject = (
        "the only candidate kept" if len(retained) == 1 else f"the worst of {len(retained)} candidates kept"
    )
    text = f"It scored {fitness}; {subject} was {cutoff.candidate} with {cutoff_fitness}."
    if elimination.fitness == cutoff.fitness:
        return f"{text} Ties go to the reward with fewer terms, then to the older candidate."
    seed_count = min(len(elimination.by_seed), len(cutoff.by_seed))
    if (
        seed_count > 1
        and not Score(elimination.by_seed).compute_difference(Score(cutoff.by_seed)).is_significant
    ):
        return f"{text} The difference is not significant on {seed_count} seeds."
    return text
