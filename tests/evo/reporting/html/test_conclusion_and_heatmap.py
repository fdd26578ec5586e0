"""Conclusions and reward heatmaps, against hand-computed values."""

import numpy as np
import pytest

from evo.reporting.html import reward_heatmap
from evo.reporting.html.text_formatting import build_conclusion
from workers.pong.names import FEATURES

BASELINES = {"standard": {"mean": 15.0}, "zero": {"mean": -21.0}, "idle": {"mean": -21.0}}
BETTER, TIED, WORSE = "better", "not distinguishable", "worse"


def make_survivor(*verdicts):
    difference = {"mean": 2.0, "low": -0.5, "high": 4.5, "confidence_level": 0.95}
    pairs = zip(BASELINES, verdicts, strict=False)
    return {"mean": 17.0, "versus": {name: {**difference, "verdict": verdict} for name, verdict in pairs}}


@pytest.mark.parametrize(
    ("verdicts", "tone", "headline"),
    [
        ((BETTER, BETTER, BETTER), "good", "Better than every baseline"),
        ((TIED, BETTER, BETTER), "neutral", "Not distinguishable from the standard reward"),
        ((BETTER, TIED, TIED), "neutral", "Not distinguishable from zero and idle"),
        ((BETTER, TIED, WORSE), "bad", "Worse than idle"),
        ((BETTER,), "pending", "Better than the standard reward"),
        ((), "pending", "No result yet"),
    ],
)
def test_headline_is_least_favorable_comparison(verdicts, tone, headline):
    assert build_conclusion(make_survivor(*verdicts), BASELINES)[:2] == (tone, headline)


def test_detail_has_difference_and_other_baselines():
    assert build_conclusion(make_survivor(TIED, BETTER), BASELINES).detail == (
        "It scores 17.0 to the standard reward's 15.0, a difference of +2.0 (95% interval -0.5 to +4.5). "
        "Better than zero. No score to compare with for idle."
    )


def test_survivor_without_baselines_has_only_its_score():
    conclusion = build_conclusion({"mean": 3.0, "low": 2.0, "high": 4.0, "versus": {}}, {})
    assert conclusion == ("neutral", "No baseline to compare with", "It scores 3.0 (2.0 to 4.0).")


def test_failed_survivor_shows_its_cause():
    failed = build_conclusion({"failure": "it diverged", "versus": {}}, BASELINES)
    assert failed == ("bad", "Failed in finals", "The cause: it diverged.")


def compute_grids(reward):
    maps = reward_heatmap.compute_reward_heatmap(reward)["maps"]
    return [
        np.array(heatmap["values"], float).reshape(reward_heatmap.ROWS, reward_heatmap.COLUMNS)
        for heatmap in maps
    ]


def test_heatmap_has_learner_on_right_and_top_row_first():
    approaching, leaving = compute_grids("won + 2*ball_near + (ball_y < 0) + 10*(ball_vx > 0)")
    assert leaving[[0, 0, -1, -1], [0, -1, 0, -1]].tolist() == [1, 3, 0, 2]
    assert (approaching - leaving == 10).all()
    assert (leaving[-1] == 2).mean() == 1 / 3


def test_heatmap_has_no_value_where_reward_is_undefined():
    approaching, _ = compute_grids("log(ball_x)")
    assert np.isnan(approaching[0]).tolist() == [True] * 18 + [False] * 18


def test_heatmap_features_match_recorded_episode(search):
    trace = search.trace("win")["robot"].astype(float)
    recorded = dict(zip(FEATURES, trace[trace[:, list(FEATURES).index("in_play")] == 1].T, strict=True))
    synthetic = reward_heatmap.make_rally_features(
        recorded["ball_x"], recorded["ball_y"], 0.5, paddle_y=recorded["paddle_y"]
    )
    for name in ("ball_near", "ball_middle", "ball_far", "distance"):
        assert recorded[name].any()
        assert synthetic[name] == pytest.approx(recorded[name], abs=1e-6)
