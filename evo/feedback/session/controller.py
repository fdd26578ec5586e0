"""The server side of the page's protocol: it tracks the displayed frame and the feedback given on it.

The page reports each frame that it draws, and messages arrive in order. Once it reports the next frame,
all feedback for the previous one has arrived, and the learner can use that step. The environment only
advances in response to these reports.
"""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from evo.feedback.session.agent import InteractiveAgent, Transition
from evo.feedback.session.commands import format_continue_command, list_next_commands
from evo.feedback.session.labels import UiLabels
from evo.feedback.session.store import SAVE_INTERVAL_STEPS, SavedPolicy, SessionStore
from evo.paths import WEIGHTS_FILE
from evo.storage.recording import FeedbackEvent, FrameEvent, RecordingLine
from workers.feedback.teachers import MAX_RECORDED_STEPS

Message = dict[str, Any]
_DisplaySeconds = Annotated[float, Field(ge=0, le=1e8)]


class ProtocolError(Exception):
    """A malformed or out-of-order message from the page."""


class _FrameDrawn(RecordingLine):
    type: Literal["drawn"]
    frame: int
    after: _DisplaySeconds


class _FeedbackGiven(RecordingLine):
    type: Literal["press"]
    frame: Annotated[int, Field(ge=1)]
    feedback: Literal[-1, 1]
    after: _DisplaySeconds


class _SpeedChanged(RecordingLine):
    type: Literal["speed"]
    speed: Annotated[float, Field(gt=0)]


class _Finish(RecordingLine):
    type: Literal["finish"]


_Request = _FrameDrawn | _FeedbackGiven | _SpeedChanged | _Finish
_REQUEST_ADAPTER: TypeAdapter[_Request] = TypeAdapter(_Request)


class SessionController:
    def __init__(
        self, agent: InteractiveAgent, store: SessionStore, ui_labels: UiLabels, *, is_replayable: bool
    ) -> None:
        self.agent, self.store, self.steps = agent, store, store.steps
        self.is_finished = False
        self.notice = ""
        """Shown in the page until the user starts."""
        self._ui_labels, self._is_replayable = ui_labels, is_replayable
        self._feedback_counts = Counter(
            event.feedback for step in self.steps for event in step.feedback_events
        )
        self._previous_page_seconds = 0.0
        """A lower bound on how long previous connections displayed the current frame."""
        self._is_closed = False
        self._is_learner_consistent = True
        """False after an exception in `advance_frame`, which may have interrupted an update."""
        self._save_policy()

    def count_feedback(self) -> dict[str, int]:
        return {"good": self._feedback_counts[1], "bad": self._feedback_counts[-1]}

    def build_initial_messages(self) -> list[Message]:
        """Return the messages for a new connection: the totals, the current frame and the buffered frames."""
        displayed_step = self.agent.displayed_step
        self._previous_page_seconds = displayed_step.last_feedback_seconds if displayed_step else 0.0
        session_message = {
            "type": "welcome",
            **self._ui_labels._asdict(),
            **self.count_feedback(),
            "scores": self.agent.scores,
            "runningScores": self.agent.running_scores,
            "notice": self.notice,
            "continueCommand": format_continue_command(self.store.directory) if self._is_replayable else "",
        }
        return [session_message, *map(_build_frame_message, self.agent.transitions)]

    def build_final_message(self, error_text: str) -> Message:
        """Return the content of the page's last screen."""
        directory, has_feedback = self.store.directory, self._feedback_counts.total() > 0
        commands = list_next_commands(directory, is_replayable=self._is_replayable, has_feedback=has_feedback)
        weights_path = directory.absolute() / WEIGHTS_FILE
        return {
            "type": "ended",
            "error": error_text,
            "weightsPath": str(weights_path) if weights_path.exists() else "",
            "commands": commands if directory.exists() else {},
        }

    def handle_message(self, text: str) -> list[Message]:
        """Handle a message from the page, and return the replies."""
        try:
            request = _REQUEST_ADAPTER.validate_json(text)
        except ValidationError as error:
            raise ProtocolError from error
        frame_index = self.agent.transitions[0].frame_index
        match request:
            case _FrameDrawn() if request.frame == frame_index + 1:
                return self._handle_frame_drawn(self._get_display_seconds(request.after))
            case _FeedbackGiven() if request.frame == frame_index:
                return self._handle_feedback(request.feedback, self._get_display_seconds(request.after))
            case _SpeedChanged():
                self._ui_labels = self._ui_labels._replace(speed=request.speed)
                return []
            case _Finish():
                self.store.check_directory()
                self.is_finished = True
                return []
        raise ProtocolError

    def close(self) -> None:
        """Learn from the displayed step too, and save the final policy. Later calls do nothing."""
        if self._is_closed:
            return
        self._is_closed = True
        self.store.recover_if_deleted()
        if self._is_learner_consistent:
            self.agent.learn_displayed_step()
            self.store.save_policy(SavedPolicy(self.agent.learner.weights(0), len(self.steps)), durable=True)

    def _get_display_seconds(self, page_seconds: float) -> float:
        return round(self._previous_page_seconds + page_seconds, 4)

    def _handle_feedback(self, feedback: Literal[-1, 1], after: float) -> list[Message]:
        self.store.add_event(FeedbackEvent(feedback=feedback, after=after))
        self._feedback_counts[feedback] += 1
        return [{"type": "stored", "frame": len(self.steps), "feedback": feedback, **self.count_feedback()}]

    def _handle_frame_drawn(self, after: float) -> list[Message]:
        previous_step, transition = self.agent.displayed_step, self.agent.transitions[1]
        self.store.add_event(FrameEvent(action=transition.action, score=transition.score, after=after))
        self._previous_page_seconds, self.notice = 0.0, ""
        self._is_learner_consistent = False
        self.agent.advance_frame()
        self._is_learner_consistent = True
        if len(self.steps) % SAVE_INTERVAL_STEPS == 0 or (previous_step and previous_step.feedback_events):
            self._save_policy()
        self.is_finished = len(self.steps) >= MAX_RECORDED_STEPS
        return [_build_frame_message(self.agent.transitions[-1])]

    def _save_policy(self) -> None:
        learned_step_count = max(len(self.steps) - 1, 0)
        self.store.save_policy(SavedPolicy(self.agent.learner.weights(0), learned_step_count), durable=False)


def _build_frame_message(transition: Transition) -> Message:
    return {
        "type": "frame",
        "number": transition.frame_index,
        "action": None if transition.is_first else transition.action,
        "episode": transition.episode,
        "score": transition.score,
        "last": transition.is_last,
        "picture": transition.image,
    }
