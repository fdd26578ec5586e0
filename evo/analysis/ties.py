"""Statistical ties: the candidates that search scores do not show to be worse than a goal's winner."""

from evo.analysis.defaults import DEFAULT_TOLERANCE
from evo.analysis.non_inferiority import NonInferiorityResult, compute_margin
from evo.analysis.stored_results import stored_ablation
from evo.results.finals import spec_to_json
from evo.results.run import Run
from evo.results.score import Score
from evo.results.stored_run import Json
from evo.search.population import Candidate


def find_ties(run: Run) -> dict[str, Json] | None:
    """Return the ties of each goal that has a winner, or None if `run` is unfinished. No job is run.

    A goal's tolerance is that of its latest ablation, if it has one.
    """
    if run.status != "finished":
        return None
    ablations = stored_ablation(run) or {}
    tolerances = {goal: entries[0]["tolerance"] for goal, entries in ablations.items() if entries}
    return {
        goal: _find_goal_ties(run, goal, tolerances.get(goal, DEFAULT_TOLERANCE))
        for goal, results in run.goal_results.items()
        if results.survivors
    }


def _find_goal_ties(run: Run, goal: str, tolerance: float) -> Json:
    sign, goal_results = run.config.goals[goal].sign, run.goal_results[goal]
    (winner, top_rung, _), *others = run.population.list_best_candidates(goal)
    margin = compute_margin(goal_results.survivors[0], goal_results, tolerance)
    winner_score = _get_rung_score(winner, goal, top_rung)
    scores = [
        (candidate, _get_rung_score(candidate, goal, rung))
        for candidate, rung, _ in others
        if rung == top_rung
    ]
    # A confidence interval requires two or more seeds.
    competitors = [
        (candidate, score) for candidate, score in scores if score.count_shared_seeds(winner_score) > 1
    ]
    tied = []
    for candidate, score in competitors:
        result = NonInferiorityResult.from_scores(score, winner_score, sign=sign, margin=margin.value)
        if result.verdict != "worse":
            tied.append({"id": candidate.id, **spec_to_json(candidate.spec), **result.to_json()})
    return {
        "winner": winner.id,
        "steps": run.config.search.rungs[top_rung].steps,
        "seeds": len(winner_score.by_seed),
        **margin.to_json(),
        "compared": len(competitors),
        "tied": tied,
    }


def _get_rung_score(candidate: Candidate, goal: str, rung: int) -> Score:
    decision = candidate.get_score(goal, rung)
    assert decision
    return Score(decision.by_seed)
