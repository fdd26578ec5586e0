"""The loop of Sow and Taylor's Figure 1: act, step the environment, receive feedback, and learn."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.environments.interface import Description, VectorEnv
from workers.feedback.interface import FeedbackLearner, FeedbackStep, TimedFeedback
from workers.feedback.teachers import Teacher
from workers.learners.interface import DivergedError
from workers.learners.rollout import RolloutCollector

_FINITE_CHECK_INTERVAL = 100


class StepCollector:
    """Collects one step at a time with a feedback learner, in the learner's trials-first layout."""

    def __init__(self, learner: FeedbackLearner, envs: VectorEnv, description: Description) -> None:
        self._learner = learner
        self._collector = RolloutCollector(envs, description, rollout_length=1)

    def collect_step(self, override_actions: Callable[[Ints], Ints]) -> tuple[FeedbackStep, Floats]:
        """Return the next step, without feedback, and its features [features, trials], as copies."""
        probabilities = []

        def select_actions(observations: Floats, actions: Ints) -> None:
            learner_actions, action_probabilities = self._learner.act(observations.T.copy())
            actions[:] = override_actions(learner_actions)
            probabilities.append(action_probabilities)

        rollout = self._collector.collect_rollout(select_actions).copy()
        before, after = rollout.observations
        step = FeedbackStep(before.T, rollout.actions[0], probabilities[0], after.T, rollout.step_types[0])
        return step, rollout.features[0]


class FeedbackLoop:
    """Trains one trial per env slot. With a single trial it is the `Learner` of a reward search."""

    def __init__(
        self, learner: FeedbackLearner, teacher: Teacher, envs: VectorEnv, description: Description
    ) -> None:
        self.learner = learner
        self.steps = 0
        self._teacher, self._collector = teacher, StepCollector(learner, envs, description)

    def step(self) -> tuple[Floats, Ints, Sequence[TimedFeedback]]:
        """Collect and learn from one step. Return its features, step types and feedback events."""
        step, features = self._collector.collect_step(partial(self._teacher.override_actions, self.steps))
        response = self._teacher.give_feedback(self.steps, features, step.step_types)
        self.learner.learn(step._replace(feedback_events=response.feedback_events, seconds=response.seconds))
        self.steps += 1
        if self.steps % _FINITE_CHECK_INTERVAL == 0:
            self.check_finite()
        return features, step.step_types, response.feedback_events

    def check_finite(self) -> None:
        if not self.learner.is_finite():
            raise DivergedError(
                f"The weights stopped being finite by step {self.steps:,}. Lower learning_rate, or set clip."
            )

    def train(self, target_timesteps: int) -> None:
        while self.steps < target_timesteps:
            self.step()
        self.check_finite()

    def weights(self) -> StateDict:
        return self.learner.weights(0)

    def state(self) -> StateDict:
        parts = flatten_state(learner=self.learner.state(), trainer=self._teacher.state())
        return {"steps": np.array([self.steps]), **parts}

    def restore(self, state: StateDict) -> None:
        self.steps = state["steps"].item()
        self.learner.restore(get_substate(state, "learner"))
        self._teacher.restore(get_substate(state, "trainer"))
