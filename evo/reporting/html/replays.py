"""The recorded episodes of each survivor, with the per-step value of each reward term."""

import base64
from collections.abc import Mapping

import numpy as np
from safetensors import SafetensorError

from evo.errors import EvoError, InputError
from evo.reporting.html import reward_heatmap
from evo.reporting.html.rounding import round_series
from evo.reporting.html.text_formatting import split_terms
from evo.results.finals import list_finalist_scores
from evo.results.run import Run
from evo.results.stored_run import Json, find_description
from evo.search.finals import STANDARD_BASELINE
from workers.arrays import Floats
from workers.environments.adapters.interface import BUILT_IN_FEATURES, PREVIOUS_PREFIX
from workers.environments.interface import NO_OPPONENT
from workers.formulas.formula import Values
from workers.formulas.parsing import parse
from workers.jobs.recording import Recording

MAX_FEATURES = 24
MAX_FRAME_BYTES = 2_400_000
"""The maximum size of all frames in a report, before base64 encoding."""
PLUGIN_NOTE = (
    "Rewards are not shown: the feature names are defined in the plug-in, which reports never execute."
)


def build_replays(run: Run) -> list[Json]:
    """Return one replay per finalist, and of each standard reward that has frames.

    A leader has no recorded episode, but may have a heatmap.
    """
    description = find_description(run.config.environment)
    feature_names = list(description.features) if description else []
    has_heatmap = reward_heatmap.supports_heatmap(feature_names)
    entries: dict[tuple[str, str], Json] = {}
    for name, goal in run.goals.items():
        leaders = [goal["leader"]] if goal.get("leader") and has_heatmap else []
        entries |= {(name, entry["id"]): entry for entry in leaders + list_finalist_scores(goal)}
        if STANDARD_BASELINE in goal["controls"] and not has_heatmap:
            entries[name, STANDARD_BASELINE] = goal["controls"][STANDARD_BASELINE]
    replays = [
        {
            "goal": goal_name,
            "id": name,
            "spec": {key: entry[key] for key in ("reward", "hyperparameters")},
            "heatmap": reward_heatmap.compute_reward_heatmap(entry["reward"]) if has_heatmap else None,
            **_load_episodes(
                run, goal_name, name, entry["reward"], feature_names, MAX_FRAME_BYTES // len(entries)
            ),
        }
        for (goal_name, name), entry in entries.items()
    ]
    return [replay for replay in replays if replay["id"] != STANDARD_BASELINE or replay["episodes"]]


def _load_episodes(
    run: Run, goal: str, name: str, reward: str, feature_names: list[str], max_frame_bytes: int
) -> Json:
    try:
        recording = run.load_recording(goal, name)
        traces = {} if name == STANDARD_BASELINE else run.trace(goal, candidate=name)
    except InputError:
        return {"episodes": [], "note": "Finals have recorded no episode of this candidate."}
    except (EvoError, OSError, SafetensorError) as error:
        return {
            "episodes": [],
            "note": f"Its recorded episode cannot be read: {error}. evo resume repairs it.",
        }
    settings = run.config.goals[goal]
    sources: dict[str, tuple[Floats, Json]] = {}
    if recording and recording.frames:
        sources[recording.opponent] = np.array(recording.features), _encode_frames(recording, max_frame_bytes)
    for opponent in [*settings.opponents, *settings.held_out]:
        if opponent in traces:
            sources.setdefault(opponent, (traces[opponent], {}))
    standard = None if name == STANDARD_BASELINE else settings.standard
    episodes = [
        {
            "opponent": None if opponent == NO_OPPONENT else opponent,
            **_build_episode(trace, feature_names, reward, standard),
            **frames,
        }
        for opponent, (trace, frames) in sources.items()
    ]
    notes = [
        None if reward_heatmap.supports_heatmap(feature_names) else _describe_missing_frames(recording),
        None if feature_names else PLUGIN_NOTE,
    ]
    return {"episodes": episodes, "note": " ".join(filter(None, notes)) or None}


def _encode_frames(recording: Recording, max_bytes: int) -> Json:
    recording.limit_frames(max_bytes)
    frames = [[step, base64.b64encode(frame).decode()] for step, frame in recording.frames.items()]
    return {"frames": frames, "stepsPerSecond": recording.steps_per_second}


def _describe_missing_frames(recording: Recording | None) -> str | None:
    if recording is None:
        return "No frames: finals did not render this episode."
    if not recording.frames:
        return f"No frames, because rendering failed: {recording.error}."
    return f"The replay ends early: {recording.error}." if recording.error else None


def _build_episode(trace: Floats, feature_names: list[str], reward: str, standard: str | None) -> Json:
    labels = feature_names or [f"feature {index}" for index in range(trace.shape[1])]
    features = dict(zip(labels, trace.T, strict=True))
    has_heatmap = reward_heatmap.supports_heatmap(feature_names)
    plotted_names = reward_heatmap.REPLAY_FEATURES if has_heatmap else _select_plotted_features(features)
    formulas = [("total", reward), *(("term", term) for term in split_terms(reward) if term != reward)]
    formulas += [("standard", standard)] if standard else []
    return {
        "steps": len(trace),
        "features": [[name, round_series(features[name])] for name in plotted_names],
        "rewards": [
            {"kind": kind, "formula": formula, "values": _compute_rewards(formula, features, len(trace))}
            for kind, formula in (formulas if feature_names else ())
        ],
    }


def _select_plotted_features(features: Mapping[str, Values]) -> list[str]:
    """Return up to MAX_FEATURES names: varying before constant, then environment-specific before built-in."""
    names = [name for name in features if not name.startswith(PREVIOUS_PREFIX)]
    names.sort(
        key=lambda name: (bool(np.all(features[name] == features[name][0])), name in BUILT_IN_FEATURES)
    )
    return names[:MAX_FEATURES]


def _compute_rewards(formula: str, features: Mapping[str, Values], step_count: int) -> list[float | None]:
    # Evaluate in float32, as in training: a comparison can have another outcome in float64.
    return round_series(np.broadcast_to(parse(formula).evaluate(features, np.float32), step_count))
