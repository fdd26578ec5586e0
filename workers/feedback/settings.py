"""The feedback learners' configs. Defaults are Sow and Taylor's, except `normaliser` and Deep TAMER's."""

from abc import abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, cast

from pydantic import Field

from workers.arrays import StateDict
from workers.devices import Device
from workers.environments.interface import Description, VectorEnv
from workers.feedback.delays import AnyDelay, Delay
from workers.feedback.interface import FeedbackLearner, LearnerClass, NormalizerName, Optimizer, ReplayMode
from workers.feedback.teachers import SimulatedTeacher, TeacherConfig
from workers.feedback.training_loop import FeedbackLoop
from workers.learners.dqn.settings import DQN
from workers.learners.interface import Algorithm, Learner, Policy, Reward, compute_mlp_bytes
from workers.seeds import derive_seed
from workers.settings import Count, Flag, Number, SettingError, Share

if TYPE_CHECKING:
    from workers.feedback.learners.tamer import DeepTamerLearner

LearningRate = Annotated[Number, Field(gt=0, le=10)]
Temperature = Annotated[Number, Field(ge=0.001, le=1000)]
BatchSize = Annotated[Count, Field(le=4096)]
HiddenSizes = Annotated[tuple[Annotated[Count, Field(le=1024)], ...], Field(max_length=8)]

_FLOAT_BYTES = 4
_STEP_BYTES = 24  # Excludes the observation.
_WEIGHT_COPIES = 8  # Actor and critic, their optimizers' moments, and traces.
_TYPICAL_STEPS = 20_000
# A policy stores the normalizer as a dense layer, whose size is quadratic in the input count.
MAX_NORMALIZED_INPUTS = 512


class FeedbackAlgorithm(Algorithm):
    """A feedback learner's config. In a reward search, the candidate reward is the teacher's feedback."""

    REPLAYS: ClassVar[bool] = False
    """Whether the learner keeps every transition for replay."""
    HUMAN_DELAY: ClassVar[Delay] = Delay(low=0.3, high=0.3)
    """The reaction time assumed for a human teacher."""

    name: str
    hidden: HiddenSizes = (16,)
    """Units in each hidden layer."""
    learning_rate: LearningRate = 0.0025
    optimizer: Optimizer = "sgd"
    clip: Annotated[Number, Field(gt=0)] | None = None
    """The maximum gradient norm."""
    normalise: Flag = True
    """Whether inputs are z-scores."""
    normaliser: NormalizerName = "cumulative"
    """The z-scores' statistics: over all steps and refreshed at feedback, or over the latest 200 steps."""
    delay: AnyDelay | None = None
    """The assumed reaction time. It defaults to the simulated teacher's delay, or to `HUMAN_DELAY`."""
    trainer: TeacherConfig | None = None
    """Overrides of the study's `trainer.rate`, `delay`, `error` and `limit` for this learner."""

    @abstractmethod
    def learner_class(self) -> LearnerClass:
        """Return the learner's class. Import it here, so that loading a config does not import Numba."""

    def open(
        self, description: Description, *, trials: int, seed: int, delay: Delay | None
    ) -> FeedbackLearner:
        """Create a learner of `trials` trials. `delay` is the teacher's, or None for a human."""
        assumed_delay = self.delay or delay or self.HUMAN_DELAY
        return self.learner_class()(self, description, trials=trials, seed=seed, delay=assumed_delay)

    def build_simulated_loop(
        self,
        description: Description,
        envs: VectorEnv,
        feedback_function: Reward,
        teacher_config: TeacherConfig,
        seed: int,
    ) -> FeedbackLoop:
        """Return a training loop with one trial per slot of `envs`, and a simulated teacher."""
        trials = envs.observations.shape[1]
        learner = self.open(description, trials=trials, seed=seed, delay=teacher_config.delay)
        teacher = SimulatedTeacher(
            teacher_config, feedback_function, trials=trials, seed=derive_seed(seed, "trainer")
        )
        return FeedbackLoop(learner, teacher, envs, description)

    def stop_exploration(self, learner: FeedbackLearner) -> None:
        """Make `learner.act` follow the policy of `learner.weights`, without any training-only noise."""

    def is_greedy(self) -> bool:
        return True

    def get_logit_scale(self) -> float:
        """Return the factor that converts the network's outputs to the policy's logits."""
        return 1.0

    def check_game(self, description: Description) -> None:
        spec = description.action_spec
        if spec.kind != "discrete" or spec.mask_offset is not None:
            actual = "action masks" if spec.kind == "discrete" else f"a {spec.kind} action space"
            raise SettingError(
                f"{self.name} requires a Discrete action space without masks, but the environment has "
                f"{actual}. Choose another learner or environment.",
                "name",
            )
        if self.normalise and description.observation_size > MAX_NORMALIZED_INPUTS:
            raise SettingError(
                f"works on at most {MAX_NORMALIZED_INPUTS} inputs, "
                f"not {description.observation_size:,}. "
                "Set it to false or, in a study, add an encoder.",
                "normalise",
            )

    def preload(self) -> None:
        self.learner_class()
        if self.get_requested_device() != "cpu":
            import_module("torch")

    def trial_bytes(self, description: Description, steps: int) -> int:
        """Estimate the size of one trial's checkpoint after `steps` timesteps."""
        history_bytes = (
            steps * (description.observation_size * _FLOAT_BYTES + _STEP_BYTES) if self.REPLAYS else 0
        )
        return history_bytes + _WEIGHT_COPIES * self.weight_bytes(description)

    def seat_count(self) -> int:
        return 1

    def state_bytes(self, description: Description) -> int:
        return self.trial_bytes(description, _TYPICAL_STEPS)

    def weight_bytes(self, description: Description) -> int:
        sizes = (description.observation_size, *self.hidden, description.action_spec.discrete_count)
        return compute_mlp_bytes(sizes)

    def start(
        self, description: Description, env: VectorEnv, reward: Reward, *, horizon: int, seed: int
    ) -> Learner:
        return self.build_simulated_loop(description, env, reward, self.trainer or TeacherConfig(), seed)

    def policy(
        self, description: Description, weights: StateDict, *, seats: int, randomness: float, seed: int
    ) -> Policy:
        return DQN().policy(description, weights, seats=seats, randomness=randomness, seed=seed)


class RegressionAlgorithm(FeedbackAlgorithm):
    """A learner that predicts the feedback for each action."""

    temperature: Temperature | None = None
    """If set, actions are sampled from the softmax of the predictions divided by it, instead of greedily."""

    def is_greedy(self) -> bool:
        return self.temperature is None

    def get_logit_scale(self) -> float:
        return 1 / (self.temperature or 1)


class Tamer(RegressionAlgorithm):
    """Updates its predictions once per feedback, on the credited steps jointly (Knox and Stone)."""

    HUMAN_DELAY = Delay(low=0.2, high=0.8)

    name: Literal["tamer"] = "tamer"

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.tamer import TamerLearner

        return TamerLearner


class PolicyGradient(FeedbackAlgorithm):
    greedy: Flag = False
    """Whether to take the most probable action instead of sampling."""

    def is_greedy(self) -> bool:
        return self.greedy


class TraceAlgorithm(PolicyGradient):
    trace_decay: Share = 0.95
    """The eligibility trace's decay factor per step (lambda)."""


class ActorCriticAlgorithm(PolicyGradient):
    discount: Share = 0.95
    critic_learning_rate: LearningRate = 0.01
    critic_optimizer: Optimizer = "sgd"
    bootstrap_terminal: Flag = False
    """Whether to bootstrap from terminal states, so that ending an episode loses no future feedback."""


class Coach(TraceAlgorithm):
    """Real-time COACH: feedback is the advantage of the actions in a trace (MacGlashan et al.)."""

    name: Literal["coach"] = "coach"

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.coach import CoachLearner

        return CoachLearner


class EpisodicCoach(TraceAlgorithm):
    """COACH that applies its accumulated updates at the end of each episode, which equals REINFORCE."""

    name: Literal["episodic-coach"] = "episodic-coach"

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.coach import EpisodicCoachLearner

        return EpisodicCoachLearner


class VrCoach(ActorCriticAlgorithm):
    """An actor-critic whose reward is the feedback (Sow and Taylor, Algorithm 1)."""

    name: Literal["vr-coach"] = "vr-coach"
    clip: Annotated[Number, Field(gt=0)] | None = 5.0

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.coach import VrCoachLearner

        return VrCoachLearner


class ReplayAlgorithm(FeedbackAlgorithm):
    """A learner that replays from an unbounded buffer of feedback."""

    REPLAYS = True

    hidden: HiddenSizes = (30, 30)
    learning_rate: LearningRate = 0.00025
    optimizer: Optimizer = "rmsprop"
    normalise: Flag = False
    batch: BatchSize = 16
    """The number of feedback events sampled for one update."""
    device: Device = "auto"

    def get_requested_device(self) -> Device:
        return self.device


class DeepTamer(ReplayAlgorithm, RegressionAlgorithm):
    """TAMER with a separate loss term for each credited step, and replay (Warnell et al.)."""

    HUMAN_DELAY = Tamer.HUMAN_DELAY

    name: Literal["deep-tamer"] = "deep-tamer"
    learning_rate: LearningRate = 0.001
    optimizer: Optimizer = "adam"
    batch: BatchSize = 64
    temperature: Temperature | None = 0.01
    replay_interval: Count = 4
    """Steps between replayed updates."""
    replay: ReplayMode = "step"
    """What a replayed feedback trains: one step sampled by its credit, or its whole credit window."""
    exploration: Annotated[Number, Field(ge=0, le=1000)] = 1.0
    """A multiplier of the exploration noise in training. 0 disables it."""

    def stop_exploration(self, learner: FeedbackLearner) -> None:
        cast("DeepTamerLearner", learner).exploration = None

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.tamer import DeepTamerLearner

        return DeepTamerLearner


class WindowReplayAlgorithm(ReplayAlgorithm, PolicyGradient):
    greedy: Flag = True
    window: Annotated[Count, Field(le=1000)] = 10
    """The maximum number of steps in the window that ends at a feedback."""
    entropy: Annotated[Number, Field(ge=0)] = 1.5
    """The coefficient of the entropy bonus at the current state."""


class DeepCoach(WindowReplayAlgorithm, TraceAlgorithm):
    """COACH on replayed windows, with importance ratios and an entropy bonus (Arumugam et al.)."""

    name: Literal["deep-coach"] = "deep-coach"
    trace_decay: Share = 0.35

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.deep_coach import DeepCoachLearner

        return DeepCoachLearner


class DeepVrCoach(WindowReplayAlgorithm, ActorCriticAlgorithm):
    """VR-COACH on replayed windows (Sow and Taylor, Algorithm 2)."""

    name: Literal["deep-vr-coach"] = "deep-vr-coach"
    clip: Annotated[Number, Field(gt=0)] | None = 5.0
    discount: Share = 0.99
    critic_learning_rate: LearningRate = 0.001
    critic_optimizer: Optimizer = "adam"

    def learner_class(self) -> LearnerClass:
        from workers.feedback.learners.deep_coach import DeepVrCoachLearner

        return DeepVrCoachLearner


FEEDBACK_LEARNERS = (Tamer, Coach, EpisodicCoach, VrCoach, DeepTamer, DeepCoach, DeepVrCoach)
