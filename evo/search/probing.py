"""Which terms a search measures, the jobs that measure them in random play, and what those jobs found."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping
from random import Random

from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.plans import Job
from evo.search.decisions import ProbeDecision, ProbeResult, TermSample
from evo.search.selection import MAX_FITNESS, average_term_totals, score_trial
from evo.search.trial import TrainingOpponents
from evo.spaces.free import FreeSpace
from evo.spaces.rules import RulesSpace
from workers.formulas.formula import Formula
from workers.jobs.evaluation import EvaluationConfig, get_term_metric
from workers.jobs.interface import Metrics
from workers.jobs.probe import SCALES_KEY, Probe, get_episode_key
from workers.seeds import derive_seed

PROBE_STAGE = "probe"
ACTION_REPEATS = (1, 4, 16)
MAX_PROBE_EPISODES = 12
"""Per action repeat and opponent."""
MAX_DISCOUNT = 0.99
"""Also the discount of a learner that has no such setting."""
FREE_TERM_COUNT, FREE_SAMPLE_COUNT = 48, 1_000
"""A free space has too many terms to measure, so the most frequent ones in a sample of rewards stand in."""


def decide_probe(config: SearchConfig) -> ProbeDecision | None:
    """Return None for a space whose rewards the search cannot compose from terms, such as a plug-in's."""
    space = config.space
    discount = min(getattr(config.learner, "discount", MAX_DISCOUNT), MAX_DISCOUNT)
    if type(space) is RulesSpace:
        return ProbeDecision(tuple(space.weights), discount)
    if type(space) is FreeSpace:
        random = Random(derive_seed(config.seed, PROBE_STAGE, "terms"))
        counts = Counter(term for _ in range(FREE_SAMPLE_COUNT) for _, term in space.sample(random).terms)
        terms = (str(Formula(((1.0, term),))) for term, _ in counts.most_common(FREE_TERM_COUNT))
        return ProbeDecision(tuple(terms), discount)
    return None


def build_probe_jobs(config: SearchConfig, decision: ProbeDecision) -> list[Job]:
    jobs, game_steps = [], config.search.rungs[0].game_steps
    for training_opponents, goals in config.group_goals_by_opponents().items():
        opponents = tuple(sorted({opponent for goal in goals for opponent in config.goals[goal].opponents}))
        for repeat in ACTION_REPEATS:
            seed = derive_seed(config.seed, PROBE_STAGE, repeat)
            evaluation = EvaluationConfig(
                opponents, _count_episodes(config), game_steps, seed, decision.terms
            )
            spec = Probe(config.environment, evaluation, repeat, decision.discount)
            jobs.append(Job(_get_job_key(training_opponents, repeat), spec))
    return jobs


def summarize_probe(
    config: SearchConfig, terms: tuple[str, ...], metrics_by_job: Mapping[str, Metrics]
) -> ProbeResult | None:
    """Combine the metrics of the jobs of `build_probe_jobs`, or return None if all are empty."""
    measured = {key: metrics for key, metrics in metrics_by_job.items() if SCALES_KEY in metrics}
    if not measured:
        return None
    scales = tuple(
        _combine_scales([metrics[SCALES_KEY][get_term_metric(index)] for metrics in measured.values()])
        for index in range(len(terms))
    )
    samples = {
        name: [
            sample
            for repeat in ACTION_REPEATS
            if (metrics := measured.get(_get_job_key(goal.training_opponents, repeat)))
            for episode in range(_count_episodes(config))
            if (sample := _read_sample(goal, terms, metrics, episode))
        ]
        for name, goal in config.goals.items()
    }
    return ProbeResult(scales, samples)


def _combine_scales(scales: list[float]) -> float:
    """Return the geometric mean over the jobs in which the term occurred, or 0 if it never did."""
    nonzero = [min(scale, MAX_FITNESS) for scale in scales if scale > 0]
    return float(f"{math.exp(statistics.fmean(map(math.log, nonzero))):.3g}") if nonzero else 0.0


def _read_sample(goal: Goal, terms: tuple[str, ...], metrics: Metrics, episode: int) -> TermSample | None:
    result = [{opponent: metrics[get_episode_key(opponent, episode)] for opponent in goal.opponents}]
    fitnesses, (totals, steps) = score_trial(goal, result), average_term_totals(goal, result, terms)
    return TermSample(totals, steps, fitnesses[0]) if totals and not isinstance(fitnesses, str) else None


def _count_episodes(config: SearchConfig) -> int:
    return min(config.search.rungs[0].games, MAX_PROBE_EPISODES)


def _get_job_key(training_opponents: TrainingOpponents, action_repeat: int) -> str:
    return f"{PROBE_STAGE}/{'+'.join(training_opponents)}/{action_repeat}/0"
