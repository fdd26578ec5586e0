"""Reading the policy of a session, without changing its directory."""

from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from evo.config.loading import read_study_config
from evo.config.study import StudyConfig
from evo.errors import InputError
from evo.feedback.session.config import SessionConfig
from evo.feedback.session.encoders import load_session_encoder
from evo.feedback.session.initialization import check_recorded_actions, restore_agent
from evo.feedback.session.store import SAVE_INTERVAL_STEPS, SavedPolicy, read_saved_policy
from evo.formatting import format_quantity
from evo.paths import ENCODER_FILE, RECORDING_FILE, WEIGHTS_FILE
from evo.storage.locking import is_locked
from evo.storage.recording import Transcript, read_transcript
from workers.arrays import StateDict


class TaughtPolicy(NamedTuple):
    """A feedback learner's frozen policy, with everything that its inputs depend on."""

    config: StudyConfig
    label: str
    """The learner's key in `config.learners`."""
    weights: StateDict
    encoder: bytes | None
    origin: str
    """A sentence that says which policy this is."""


def read_session_policy(directory: Path, console: Console) -> TaughtPolicy:
    """Return the saved policy. If there is none for this recording, replay it, which executes its plug-in."""
    transcript = read_transcript(directory / RECORDING_FILE)
    header, steps = transcript.header, transcript.steps
    config, policy = read_study_config(header.get_settings()), read_saved_policy(directory)
    # A running session saves between the two reads. Otherwise a larger gap means an edited recording.
    is_current = policy and (
        is_locked(directory) or 0 <= len(steps) - policy.step_count <= SAVE_INTERVAL_STEPS
    )
    has_encoder = config.encoder is None or (directory / ENCODER_FILE).exists()
    if policy and is_current and has_encoder:
        encoder = load_session_encoder(config, directory, console)
    else:
        policy, encoder = _replay_session(directory, transcript, console)
    feedback_count = sum(len(step.feedback_events) for step in steps[: policy.step_count])
    origin = (
        f"The policy is that of {header.learner} after {format_quantity(policy.step_count, 'step')} "
        f"and {format_quantity(feedback_count, 'feedback event')}."
    )
    return TaughtPolicy(config, header.learner, policy.weights, encoder, origin)


def _replay_session(
    directory: Path, transcript: Transcript, console: Console
) -> tuple[SavedPolicy, bytes | None]:
    header, steps = transcript.header, transcript.steps
    try:
        session = SessionConfig.from_header(header)
        if steps and not session.is_replayable:
            raise InputError("its environment has repeatable: false.")
        check_recorded_actions(session, steps)
        encoder = load_session_encoder(session.config, directory, console)
        envs = session.config.environment.open([header.opponent], header.seed)
        agent = restore_agent(session, envs, encoder, steps, lambda *_: "", console)
    except InputError as error:
        raise InputError(
            f"{directory} has no {WEIGHTS_FILE} for its recording, which cannot be replayed: {error}"
        ) from error
    agent.learn_displayed_step()
    return SavedPolicy(agent.learner.weights(0), len(steps)), encoder
