"""Cross-play: the finals policies evaluated against each other and against the built-in opponents."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

from evo.analysis.runner import AnalysisRunner
from evo.analysis.stored_results import CROSS_PLAY
from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.plans import ArtifactRef, Job, JobResult
from evo.results.finals import compute_opponent_score, spec_to_json
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.search.finals import STANDARD_BASELINE, list_goal_baselines
from evo.search.training_runs import TrainingRunKey
from workers.environments.interface import SELF
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import OPPONENT, PLAYER, Evaluate, TrainedAgent
from workers.jobs.training import POLICY_ARTIFACT
from workers.seeds import derive_seed

JobsByOpponent = dict[str, list[Job]]
"""One job per seed for each opponent."""


@dataclass(frozen=True)
class Player:
    """A training run from finals that has a policy for every seed."""

    id: str
    goals: list[str]
    training_run: TrainingRunKey

    @property
    def label(self) -> str:
        return f"{self.id} ({', '.join(self.goals)})"


def run_cross_play(runner: AnalysisRunner, goals: Collection[str]) -> Json:
    """Evaluate the survivors of `goals`, and return the results of every survivor evaluated so far."""
    config, players = runner.config, _list_players(runner.run)
    built_in_opponents = tuple(config.environment.describe().opponents)
    trained_opponents = players if SELF in built_in_opponents else []
    survivors = [player for player in players if player.id != STANDARD_BASELINE]
    jobs = {
        player.label: _build_player_jobs(config, player, trained_opponents, built_in_opponents)
        for player in survivors
    }
    pairings = [
        row for player in survivors if set(player.goals) & set(goals) for row in jobs[player.label].values()
    ]
    status_line = f"cross-play: {len(pairings):,} pairings on {config.finals.seeds} seeds"
    runner.run_jobs(CROSS_PLAY, chain.from_iterable(pairings), status_line)
    completed = {
        label: player_jobs
        for label, player_jobs in jobs.items()
        if all(job.key in runner.results for job in chain.from_iterable(player_jobs.values()))
    }
    return {
        "seeds": config.finals.seeds,
        "games": config.finals.games,
        "players": {
            player.label: {"id": player.id, "goals": player.goals, **spec_to_json(player.training_run.spec)}
            for player in players
        },
        "opponents": [*(opponent.label for opponent in trained_opponents), *built_in_opponents],
        "goals": {
            name: {
                label: _score_opponents(goal, player_jobs, built_in_opponents, runner.results)
                for label, player_jobs in completed.items()
            }
            for name, goal in config.goals.items()
        },
    }


def _list_players(run: Run) -> list[Player]:
    """Return the finalists, then the standard baselines. Goals that share a training run share a player."""
    targets = [(goal, target) for goal in run.goals for target in run.list_finalists(goal)]
    targets += [
        (goal, target)
        for goal in run.goals
        for target in list_goal_baselines(run.config, run.population, goal)
        if target.name == STANDARD_BASELINE
    ]
    players: dict[TrainingRunKey, Player] = {}
    steps, seeds = run.config.search.total_timesteps, range(run.config.finals.seeds)
    for goal, target in targets:
        training_run = target.training_run
        if all(POLICY_ARTIFACT in run.results[training_run.get_job_key(seed, steps)].files for seed in seeds):
            player = players.setdefault(training_run, Player(target.name, [], training_run))
            if player.id == target.name:
                player.goals.append(goal)
    return list(players.values())


def _build_player_jobs(
    config: SearchConfig, player: Player, trained_opponents: list[Player], built_in_opponents: tuple[str, ...]
) -> JobsByOpponent:
    """Build the jobs of one player. All built-in opponents share one job per seed."""
    seeds = range(config.finals.seeds)
    pair_jobs = {
        opponent.label: [
            _build_job(config, seed, (SELF,), player.training_run, opponent.training_run) for seed in seeds
        ]
        for opponent in trained_opponents
    }
    shared_jobs = [_build_job(config, seed, built_in_opponents, player.training_run) for seed in seeds]
    return pair_jobs | dict.fromkeys(built_in_opponents, shared_jobs)


def _build_job(
    config: SearchConfig, seed: int, opponents: tuple[str, ...], *training_runs: TrainingRunKey
) -> Job:
    """Build the job that evaluates the first of `training_runs`, against the second if there is one.

    The second uses the next seed: learners of one seed have equal initial weights, and may be identical.
    """
    finals, steps = config.finals, config.search.total_timesteps
    sides = list(zip((PLAYER, OPPONENT), training_runs, strict=False))
    inputs = {
        side: ArtifactRef(training_run.get_job_key((seed + offset) % finals.seeds, steps), POLICY_ARTIFACT)
        for offset, (side, training_run) in enumerate(sides)
    }
    agents = tuple(
        TrainedAgent(
            config.resolve_learner(training_run.spec), training_run.reward, input_name=side, seed_label=side
        )
        for side, training_run in sides
    )
    evaluation_seed = derive_seed(config.seed, training_runs[0].stage, CROSS_PLAY, seed)
    evaluation = EvaluationConfig(opponents, finals.games, finals.game_steps, evaluation_seed)
    key = " v ".join([*(ref.job_key for ref in inputs.values()), "+".join(opponents)])
    return Job(key, Evaluate(config.environment, agents, evaluation), inputs=inputs)


def _score_opponents(
    goal: Goal, jobs: JobsByOpponent, built_in_opponents: tuple[str, ...], results: Mapping[str, JobResult]
) -> Json:
    scores = {}
    for opponent, seed_jobs in jobs.items():
        # A trained opponent controls the second slot of a self-play env, so its metrics are under SELF.
        metrics_key = opponent if opponent in built_in_opponents else SELF
        metrics_by_seed = [results[job.key].metrics for job in seed_jobs]
        scores[opponent] = compute_opponent_score(goal, metrics_by_seed, [metrics_key]).to_json()
    return scores
