"""A study's headline names a leader only if the trials distinguish one in a known direction."""

import pytest

from evo.config.study_settings import StudySettings
from evo.reporting.html.study_conclusion import build_study_conclusion
from evo.results.score import Score

SHORT, NOISY_SHORT, LONG = [110, 120, 130], [131, 100, 135], [200, 200, 200]


def build_conclusion(direction, **trials_by_label):
    learners = [
        {"label": label, **Score.from_values(trials).to_json()} for label, trials in trials_by_label.items()
    ]
    return build_study_conclusion(learners, direction)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("maximize", "tamer leads with 200"),
        ("minimize", "coach leads with 120"),
        (None, "Means range from 120 to 200"),
    ],
)
def test_direction_selects_the_leader(direction, expected):
    assert build_conclusion(direction, coach=SHORT, tamer=LONG).headline == expected


@pytest.mark.parametrize(
    ("direction", "expected"),
    [("maximize", "No clear leader"), ("minimize", "No clear leader"), (None, "Every learner scores 200")],
)
def test_equal_learners_have_no_leader(direction, expected):
    assert build_conclusion(direction, coach=LONG, tamer=LONG).headline == expected


def test_leader_must_be_distinguishable_from_every_other_learner():
    assert build_conclusion("minimize", tamer=LONG, noisy=NOISY_SHORT, coach=SHORT) == (
        "No clear leader",
        "The best mean is 120. coach is not distinguishable from noisy, and is better than tamer.",
    )


def test_single_learner_is_not_called_a_leader():
    assert build_conclusion("maximize", coach=SHORT).headline == "coach scores 120"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "maximize"),
        ({"fitness": " score "}, "maximize"),
        ({"direction": "minimize"}, "minimize"),
        ({"fitness": "steps"}, None),
        ({"fitness": "steps", "direction": "minimize"}, "minimize"),
    ],
)
def test_only_score_has_a_default_direction(settings, expected):
    assert StudySettings(**settings).get_direction() == expected
