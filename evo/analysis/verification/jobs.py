"""The jobs that evaluate each finals policy on the simulator and on the reference environment."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from evo.config.models import SearchConfig
from evo.plans import ArtifactRef, Job
from evo.results.run import Run
from evo.search.finals import EvaluationTarget
from workers.environments.interface import Environment, SimulatorPair
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import Evaluate, TrainedAgent
from workers.jobs.training import POLICY_ARTIFACT
from workers.seeds import derive_seed

ANALYSIS_NAME = "verify"


@dataclass(frozen=True)
class VerificationTarget:
    """The policy that a survivor trained on one finals seed. Goals that share it share its jobs."""

    target: EvaluationTarget
    seed: int
    opponents: tuple[str, ...]

    @property
    def policy_key(self) -> str:
        return self.target.training_run.get_job_key(self.seed, self.target.eval_steps[-1])

    @property
    def simulator_key(self) -> str:
        return f"{self.policy_key}/twin"

    def get_reference_key(self, opponent: str, episode_index: int) -> str:
        """Return the key of one episode's job. One job per episode lets a larger --games reuse results."""
        return f"{self.policy_key}/atari/{opponent}/{episode_index}"

    def build_jobs(self, config: SearchConfig, pair: SimulatorPair, episode_count: int) -> Iterator[Job]:
        training_run, max_steps = self.target.training_run, get_max_episode_steps(config)
        agent = TrainedAgent(config.resolve_learner(training_run.spec), training_run.reward)
        inputs = {POLICY_ARTIFACT: ArtifactRef(self.policy_key, POLICY_ARTIFACT)}

        def build_job(key: str, environment: Environment, evaluation: EvaluationConfig) -> Job:
            return Job(key, Evaluate(environment, (agent,), evaluation), inputs=inputs)

        # Repeat the finals episodes, whose step limit may exceed that of the reference environment.
        finals = training_run.build_evaluation_config(config, self.seed, config.finals.games, max_steps)
        yield build_job(self.simulator_key, pair.simulator, finals)
        for opponent, episode_index in product(self.opponents, range(episode_count)):
            seed = derive_seed(config.seed, ANALYSIS_NAME, self.seed, opponent, episode_index)
            evaluation = EvaluationConfig((opponent,), 1, max_steps, seed)
            yield build_job(self.get_reference_key(opponent, episode_index), pair.reference, evaluation)


def get_simulator_pair(config: SearchConfig) -> SimulatorPair | None:
    """Return None if the environment has no simulator, or is a class from a plug-in that is not loaded."""
    environment: object = config.environment
    return environment.get_simulator_pair() if isinstance(environment, Environment) else None


def get_max_episode_steps(config: SearchConfig) -> int:
    pair = get_simulator_pair(config)
    return min(config.finals.game_steps, pair.max_episode_steps) if pair else config.finals.game_steps


def list_verification_targets(run: Run, goal: str) -> list[list[VerificationTarget]]:
    """Return one target per seed for each finalist of `goal` that has a score in finals."""
    settings = run.config.goals[goal]
    opponents = tuple(dict.fromkeys([*settings.opponents, *settings.held_out]))
    return [
        [VerificationTarget(finalist.target, seed, opponents) for seed in range(run.config.finals.seeds)]
        for finalist in run.goal_results[goal].finalists
        if finalist.score.has_values
    ]
