"""The exported files of a feedback learner's frozen policy, from a study or a session."""

from safetensors.numpy import load

from evo import formatting
from evo.errors import InputError
from evo.export.policy_loader import POLICY_FILE, render_feedback_policy_loader
from evo.export.sources import REWARD_FILE, Sources, render_reward_sources
from evo.feedback.session.config import get_score_formula
from evo.feedback.session.policy import TaughtPolicy
from evo.results.stored_run import find_description
from evo.results.study import Study
from workers.arrays import StateDict, flatten_state
from workers.feedback.episode_statistics import EVALUATION
from workers.feedback.settings import FeedbackAlgorithm
from workers.jobs.pretraining import ENCODER_ARTIFACT

_BUILT_IN_TASK_MODULE = "workers.tasks:"


def read_study_policy(study: Study, label: str | None, trial: int) -> TaughtPolicy:
    """`label` may be None if `study` has one learner."""
    config = study.config
    if label is None and len(config.learners) > 1:
        raise InputError(f"Name one of the study's learners: {', '.join(config.learners)}.")
    label = next(iter(config.learners)) if label is None else label
    summary = study.learner(label)
    if not 0 <= trial < config.study.trials:
        raise InputError(
            f"--seed must be one of the trials, from 0 to {config.study.trials - 1}, not {trial}."
        )
    try:
        weights = study.weights(label, trial=trial)
    except InputError as error:
        if failure := summary.get("failure"):
            raise InputError(f"{error} It failed: {failure}") from None
        raise InputError(f"{error} Finish the study with `evo resume`.") from None
    origin = f"The policy is that of {label} in trial {trial}"
    if evaluation := summary[EVALUATION]:
        origin += f", which scored {formatting.format_fitness(evaluation['by_trial'][trial])} once frozen"
    encoder = study.read_artifact(ENCODER_ARTIFACT, ENCODER_ARTIFACT) if config.encoder else None
    return TaughtPolicy(config, label, weights, encoder, f"{origin}.")


def render_taught_policy(policy: TaughtPolicy) -> tuple[Sources, StateDict]:
    """Return the source files, and the weights with the encoder's. `policy.config` may be read-only."""
    sources = _render_environment(policy)
    sources.notes.insert(0, policy.origin)
    encoder_weights = load(policy.encoder) if policy.encoder else {}
    image_shape = _get_image_shape(policy, encoder_weights, sources.notes) if encoder_weights else ()
    sources.files[POLICY_FILE] = render_feedback_policy_loader(
        policy.weights, image_shape, is_greedy=_is_greedy(policy, sources.notes)
    )
    return sources, policy.weights | flatten_state(encoder=encoder_weights)


def _render_environment(policy: TaughtPolicy) -> Sources:
    """Render the wrappers, whose reward is the environment's score."""
    if find_description(policy.config.environment) is None:
        return Sources(notes=["No wrappers: the environment is a plug-in's class. Pass its observations."])
    sources = render_reward_sources(policy.config, get_score_formula(policy.config))
    if _BUILT_IN_TASK_MODULE in sources.files[REWARD_FILE]:
        sources.notes.append(
            f"This environment is part of evo, so make_game() needs evo. {POLICY_FILE} does not."
        )
    return sources


def _get_image_shape(policy: TaughtPolicy, encoder_weights: StateDict, notes: list[str]) -> tuple[int, ...]:
    description = find_description(policy.config.environment)
    if description and description.picture:
        return description.picture
    channels, height, width = encoder_weights["background"].shape
    notes.append(
        f"{POLICY_FILE} assumes images of {height} by {width}, since only the plug-in describes them. "
        "For another size, set its constants OBSERVATION_SIZE and IMAGE_SHAPE."
    )
    return height, width, channels


def _is_greedy(policy: TaughtPolicy, notes: list[str]) -> bool:
    # In a read-only config, a plug-in's learner is unresolved.
    learner: object = policy.config.learners[policy.label]
    if isinstance(learner, FeedbackAlgorithm):
        return learner.is_greedy()
    notes.append(f"{POLICY_FILE} follows the learner's `greedy` setting, and not a plug-in's own `act`.")
    return bool(getattr(learner, "greedy", True))
