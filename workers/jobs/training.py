"""The job that trains a learner on a reward signal, then evaluates its policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle

from safetensors.numpy import load, save

from workers.arrays import StateDict, flatten_state, get_substate
from workers.environments.interface import LEAGUE, SELF, Environment, VectorEnv, has_failed_replay
from workers.environments.wrappers.league import LeagueWrapper
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.formulas.evaluator import FormulaEvaluator
from workers.jobs.baselines import build_baseline_policy
from workers.jobs.evaluation import EVAL_EPSILON, EvaluationConfig
from workers.jobs.interface import CHECKPOINT, RESTART_ARTIFACT, Inputs, Metrics, Output
from workers.jobs.recording import RECORDING_ARTIFACT, record_episode
from workers.jobs.timing import start_cpu_timer
from workers.learners.interface import Algorithm, DivergedError, Learner, Policy
from workers.seeds import derive_seed

POLICY_ARTIFACT = "policy"
TRACE_ARTIFACT = "trace"


@dataclass(frozen=True)
class Train:
    environment: Environment
    algorithm: Algorithm
    reward: str
    opponents: tuple[str, ...]
    """The training opponents, which are assigned to envs round-robin."""
    seed: int
    target_timesteps: int
    """The learner's cumulative timesteps at which this job stops."""
    total_timesteps: int
    """The timesteps that the learner's schedules span."""
    evaluation: EvaluationConfig | None
    files: frozenset[str]
    """Which of CHECKPOINT, POLICY_ARTIFACT, TRACE_ARTIFACT and RECORDING_ARTIFACT to return."""
    pool: tuple[str, ...] = ()
    """The names of the inputs that hold the league's policies. If empty, the league acts at random."""

    def run(self, inputs: Inputs) -> Output:
        get_cpu_seconds = start_cpu_timer(self.environment, self.algorithm)
        env = self._open_env(inputs)
        learner = self._build_learner(env)
        if CHECKPOINT in inputs:
            _restore_checkpoint(load(inputs[CHECKPOINT]), env, learner)

        initial_steps = learner.steps
        try:
            learner.train(self.target_timesteps)
        except DivergedError as error:
            return Output(
                failure=str(error), train_steps=learner.steps - initial_steps, cpu_seconds=get_cpu_seconds()
            )
        checkpoint = (
            flatten_state(games=env.state(), learner=learner.state()) if CHECKPOINT in self.files else {}
        )

        weights = learner.weights()

        def build_policy(env: VectorEnv, seed: int) -> Policy:
            return self._build_policy(weights, env.observations.shape[-1], seed)

        metrics, traces = Metrics(), StateDict()
        if self.evaluation:
            metrics, traces = self.evaluation.run_episodes(self._wrapped_environment, build_policy)
        artifacts = {POLICY_ARTIFACT: weights, TRACE_ARTIFACT: traces, CHECKPOINT: checkpoint}
        if self.evaluation and RECORDING_ARTIFACT in self.files:
            recording = record_episode(self.environment, self.reward, self.evaluation, build_policy)
            artifacts[RECORDING_ARTIFACT] = recording
        files = {name: save(arrays) for name, arrays in artifacts.items() if name in self.files}
        if CHECKPOINT in inputs and has_failed_replay(env):
            files[RESTART_ARTIFACT] = b""
        return Output(
            metrics, files, train_steps=learner.steps - initial_steps, cpu_seconds=get_cpu_seconds()
        )

    @cached_property
    def _wrapped_environment(self) -> Environment:
        return wrap_for_reward(self.environment, self.reward)

    def _open_env(self, inputs: Inputs) -> VectorEnv:
        environment, seed = self._wrapped_environment, derive_seed(self.seed, "games")
        env_opponents = assign_opponents(
            self.opponents, self.algorithm.seat_count(), environment.describe().self_play_slots
        )
        if LEAGUE not in env_opponents:
            return environment.open(env_opponents, seed)
        factories = [partial(self._build_policy, load(inputs[name])) for name in self.pool]
        factories = factories or [partial(build_baseline_policy, environment.describe(), "random")]
        seeded_factories = [
            partial(factory, seed=derive_seed(self.seed, "rival", self.target_timesteps, index))
            for index, factory in enumerate(factories)
        ]
        return LeagueWrapper(environment, env_opponents, seeded_factories, seed)

    def _build_learner(self, env: VectorEnv) -> Learner:
        description = self._wrapped_environment.describe()
        reward = FormulaEvaluator(self.reward, description.features)
        seed = derive_seed(self.seed, "learner")
        return self.algorithm.start(description, env, reward, horizon=self.total_timesteps, seed=seed)

    def _build_policy(self, weights: StateDict, num_envs: int, seed: int) -> Policy:
        description = self._wrapped_environment.describe()
        return self.algorithm.policy(description, weights, seats=num_envs, randomness=EVAL_EPSILON, seed=seed)


def _restore_checkpoint(checkpoint: StateDict, env: VectorEnv, learner: Learner) -> None:
    env.restore(get_substate(checkpoint, "games"))
    learner.restore(get_substate(checkpoint, "learner"))


def assign_opponents(opponents: Sequence[str], num_envs: int, self_play_slots: int = 2) -> list[str]:
    """Return one opponent per env, round-robin, so that the envs fill exactly `num_envs` slots."""
    if num_envs % self_play_slots and set(opponents) == {SELF}:
        expected = "an even number" if self_play_slots == 2 else f"a multiple of {self_play_slots}"
        raise ValueError(
            f"must be {expected}, not {num_envs}: "
            f"each env with the opponent {SELF} fills {self_play_slots} slots."
        )
    cycle_count, free_slots = divmod(num_envs, len(opponents) + (self_play_slots - 1) * opponents.count(SELF))
    env_opponents, round_robin = list(opponents) * cycle_count, cycle(opponents)
    while free_slots:
        opponent = next(round_robin)
        slot_count = self_play_slots if opponent == SELF else 1
        if slot_count <= free_slots:
            env_opponents.append(opponent)
            free_slots -= slot_count
    return env_opponents
