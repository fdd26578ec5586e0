"""Building a session's controller from a task and a directory."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from rich.console import Console

from evo.config.loading import Overrides
from evo.errors import InputError
from evo.execution.progress import ProgressDisplay
from evo.feedback.session.agent import FrameRenderer, InteractiveAgent
from evo.feedback.session.config import SessionConfig, get_score_formula
from evo.feedback.session.controller import SessionController
from evo.feedback.session.directory import lock_session_directory
from evo.feedback.session.encoders import load_session_encoder
from evo.feedback.session.labels import get_ui_labels
from evo.feedback.session.rendering import open_rendered_env
from evo.feedback.session.store import SessionStore
from evo.paths import ENCODER_FILE, RECORDING_FILE, STUDY_FILE
from evo.storage.atomic_files import write_atomically
from evo.storage.recording import LabeledStep, read_transcript, start_transcript
from workers.environments.interface import VectorEnv
from workers.jobs.pretraining import wrap_with_encoder
from workers.seeds import derive_seed


@contextmanager
def open_session(
    task: str | None, directory: Path, learner: str | None, overrides: Overrides, console: Console
) -> Iterator[tuple[SessionConfig, SessionController]]:
    """Start a session in `directory`, or continue the one that it holds, for which `task` may be None."""
    with lock_session_directory(directory):
        recording_path, transcript = directory / RECORDING_FILE, None
        if task is None or recording_path.exists():
            transcript = read_transcript(recording_path)
            session, header = SessionConfig.from_header(transcript.header), transcript.header
            session.check_unchanged(header, task, learner, overrides)
            if transcript.steps and not session.is_replayable:
                raise InputError(
                    "An environment with repeatable: false cannot be continued. Choose another --out."
                )
            check_recorded_actions(session, transcript.steps)
        else:
            session = SessionConfig.create(task, learner, overrides)
            header = session.build_header()
        ui_labels = get_ui_labels(session)
        console.print(f"Session directory: {directory}")
        # Pretraining opens an env of its own, and Malmo accepts one at a time.
        encoder = load_session_encoder(session.config, directory if transcript else None, console)
        envs, render_frame = open_rendered_env(session.config.environment, header.opponent, header.seed)
        steps = transcript.steps if transcript else []
        agent = restore_agent(session, envs, encoder, steps, render_frame, console)
        static_files = {ENCODER_FILE: encoder} if encoder else {}
        if session.is_replayable:
            static_files[STUDY_FILE] = session.render_replay_yaml().encode()
        if transcript is None:
            (directory / ENCODER_FILE).unlink(missing_ok=True)  # From an interrupted start.
            transcript = start_transcript(recording_path, header, steps)
        for name, content in static_files.items():
            if not (directory / name).exists():
                write_atomically(directory / name, content)
        with closing(SessionStore(directory, transcript, static_files)) as store:
            controller = SessionController(agent, store, ui_labels, is_replayable=session.is_replayable)
            with closing(controller):
                yield session, controller


def restore_agent(
    session: SessionConfig,
    envs: VectorEnv,
    encoder: bytes | None,
    steps: Sequence[LabeledStep],
    render_frame: FrameRenderer,
    console: Console,
) -> InteractiveAgent:
    """Return the session's agent as it was when the last of `steps` came on screen."""
    config, description = session.config, session.config.get_observed_description()
    if config.encoder and encoder:
        envs = wrap_with_encoder(envs, config.environment, config.encoder, encoder)
    seed = derive_seed(config.seed, "lesson", "learner")
    agent = InteractiveAgent(
        session.learner.open(description, trials=1, seed=seed, delay=None),
        envs,
        description,
        score_formula=get_score_formula(config),
        recorded_steps=steps,
        render_frame=render_frame,
    )
    if steps:
        with ProgressDisplay(console=console).track("Replaying the recording", len(steps)) as advance:
            agent.replay_recording(advance)
    return agent


def check_recorded_actions(session: SessionConfig, steps: Sequence[LabeledStep]) -> None:
    max_action = max((step.action for step in steps), default=0)
    action_count = session.config.environment.describe().action_spec.discrete_count
    if max_action >= action_count:
        raise InputError(
            f"The recording contains action {max_action}, but the environment has {action_count} actions. "
            "Restore the recording or the environment."
        )
