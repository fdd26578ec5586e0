"""The template context for the report of a study."""

from evo.reporting.html.study_conclusion import build_study_conclusion
from evo.results.stored_run import Json
from evo.results.study import Study

PER_STEP_KEYS = {"actions", "seconds", "presses"}
"""The settings of a recorded teacher that hold one entry per step, and so are omitted from the report."""


def build_study_context(study: Study) -> Json:
    """Return the variables of `study.html`."""
    summary = study.summary()
    groups: dict[str, Json] = {}
    for label, learner in summary["learners"].items():
        groups.setdefault(learner["trainer"], {})[label] = learner
    settings = study.config.model_dump(mode="json")
    if "actions" in settings["trainer"]:
        settings["trainer"] = {
            key: value for key, value in settings["trainer"].items() if key not in PER_STEP_KEYS
        }
    return {
        "summary": summary,
        "settings": settings,
        "groups": [_build_group_context(teacher, learners, summary) for teacher, learners in groups.items()],
        "data": {},
    }


def _build_group_context(teacher: str, learners_by_label: Json, summary: Json) -> Json:
    """Return the context for the learners that share `teacher`."""
    all_published, result = summary["published"], summary["study"]["result"]
    learners = [
        {
            **learner,
            "label": label,
            "by_seed": (learner[result] or {}).get("by_trial", []),
            "published": [entry for entry in all_published if entry["learner"] == label],
        }
        for label, learner in learners_by_label.items()
    ]
    other_published = [entry for entry in all_published if entry["learner"] not in summary["learners"]]
    curves = [
        _build_curve(learner["label"], "learner", learner["curve"], learner["published"])
        for learner in learners
    ]
    curves += [
        _build_curve(entry["learner"] or entry["source"], "baseline", [], [entry])
        for entry in other_published
    ]
    scored_learners = [learner for learner in learners if learner["mean"] is not None]
    return {
        "teacher": teacher,
        "simulated": learners[0]["simulated"],
        "learners": learners,
        "other_published": other_published,
        "conclusion": build_study_conclusion(scored_learners, summary["study"]["direction"])
        if scored_learners
        else None,
        "curves": curves if any(learner["curve"] for learner in learners) else [],
    }


def _build_curve(name: str, role: str, curve: list[Json], published: list[Json]) -> Json:
    return {
        "name": name,
        "role": role,
        "points": curve,
        "published": [entry["fitness"] for entry in published],
    }
