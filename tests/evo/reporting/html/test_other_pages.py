"""The reports of a plug-in environment, of a study, and of a search that was analysed and verified."""

import shutil

import pytest

import evo
from evo import formatting
from evo.analysis.api import analyze
from evo.analysis.verification.api import verify
from evo.reporting.html.api import report
from evo.reporting.html.study import build_study_context
from evo.reporting.html.text_formatting import format_signed
from evo.reporting.terminal.analysis import label_term
from tests.evo.config.test_plugins import write_config
from tests.evo.execution.ask_tell.test_search import CONFIG as EXTERNAL_CONFIG
from tests.evo.execution.ask_tell.test_search import finish_search
from tests.evo.reporting.html.pages import (
    MARKUP_NAME,
    get_texts,
    get_traces,
    measure_phone_overflow,
    truncate_journal,
    wait_for_plot,
)
from workers.plugins import Plugin

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")

ENVIRONMENT_PLUGIN = """\
from typing import Literal
from workers.pong import Pong

class Mine(Pong):
    name: Literal["mine"] = "mine"
"""
STUDY = {
    "environment": {"name": "gymnasium", "id": "CartPole-v1", "observations": ["x", "v", "angle", "spin"]},
    "trainer": {"feedback": "2*((action == 1) == (spin > 0)) - 1"},
    "learners": {
        "coach": None,
        MARKUP_NAME: {"name": "tamer"},
        "misled": {"name": "tamer", "trainer": {"error": 0.5}},
    },
    "study": {"trials": 3, "steps": 300, "games": 2, "game_steps": 500},
    "published": [
        {"learner": "coach", "fitness": 123, "source": MARKUP_NAME},
        {"fitness": 500, "source": "the ceiling"},
    ],
}


def forbid_plugins(monkeypatch):
    monkeypatch.setattr(Plugin, "load", lambda plugin: pytest.fail("The report executed the plug-in."))


def test_plugin_environment_is_replayed_without_executing_plugin(open_report, tmp_path, monkeypatch):
    run = evo.run(write_config(tmp_path), out=tmp_path / "run", serial=True, quiet=True)
    forbid_plugins(monkeypatch)
    assert "class Hall" not in report(run).read_text("utf-8")
    page = open_report(run)
    assert page.locator(".court, #trade-offs, #atari").count() == 0
    page.get_by_role("combobox", name="x axis").select_option("timestep")
    positions = []
    for step in range(3):
        page.fill("#replay-step", str(step))
        positions.append(page.locator(".marker").bounding_box()["x"])
    assert positions[0] < positions[1] < positions[2]
    assert get_texts(page, "#replay-rewards tbody th") == ["total reward"]
    assert measure_phone_overflow(page) == 0


def test_plugin_environment_class_has_numbered_features(open_report, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(ENVIRONMENT_PLUGIN)
    overrides = {
        "plugin": str(tmp_path / "mine.py"),
        "environment": {"name": "mine"},
        "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
        "search": {"population": 1, "mutations": 0, "rungs": [{"steps": 1_024, "game_steps": 50}]},
        "finals": {"games": 1, "game_steps": 50, "checkpoints": 1},
    }
    run = evo.run("smoke", out=tmp_path / "run", overrides=overrides, serial=True, quiet=True)
    forbid_plugins(monkeypatch)
    page = open_report(run)
    assert "feature 0" in get_texts(page, "#replay-scene option")
    assert "defined in the plug-in" in page.locator("#replay-note").text_content()


def test_study_shows_curves_and_published_results(open_report, tmp_path):
    study = evo.run(STUDY, out=tmp_path / "study", serial=True, quiet=True)
    page = open_report(study)
    titles = ["Simulated trainer: dense, instant", "Simulated trainer: dense, instant, 50% wrong"]
    assert get_texts(page, "#answer h2") == get_texts(page, "#learning h3") == titles
    first, means = page.locator("#answer article").first, {k: v["mean"] for k, v in study.learners.items()}
    names = ["coach", f"published {MARKUP_NAME}", MARKUP_NAME, "published the ceiling"]
    assert get_texts(first, ".intervals tbody th") == names
    assert get_texts(first, ".intervals b") == list(
        map(formatting.format_fitness, [means["coach"], 123, means[MARKUP_NAME], 500])
    )
    (group, _) = build_study_context(study)["groups"]
    assert get_texts(first, ".verdict") == [" ".join(group["conclusion"].headline.split())]
    assert get_texts(page, "#overview a") == titles
    curves = page.locator("#learning .figure").first
    assert len(get_traces(curves, "interval")) == 2
    assert sorted(shape["y0"] for shape in wait_for_plot(curves)["layout"]["shapes"]) == [123, 500]
    assert page.locator("img").count() == 0
    assert measure_phone_overflow(page) == 0

    assert set(get_texts(open_report(truncate_journal(study.path, 2)), ".verdict")) == {"No result yet"}


def test_external_search_has_hyperparameters_and_no_replays(open_report, tmp_path):
    search = evo.Search(EXTERNAL_CONFIG, out=tmp_path / "run", overrides={"finals.baselines": []})
    finish_search(search)
    page = open_report(search)
    (survivor,) = evo.open_run(search).goals["high"]["survivors"]
    assert get_texts(page, "#answer .survivor .formula .quiet") == [
        f"{name}={value}" for name, value in survivor["hyperparameters"].items()
    ]
    assert get_texts(page, "#answer .intervals tbody th") == [survivor["id"], "standard"]
    assert page.locator("#replay, .command").count() == 0
    assert {"rate", "x"} <= set(get_texts(page, "#parameter-charts h3"))


def test_stored_analyses_and_verifications_are_shown(open_report, search, tmp_path):
    path = shutil.copytree(search.path, tmp_path / "run")
    analysis = analyze(path, goals=MARKUP_NAME, tolerance=0.5, serial=True, quiet=True)
    verification = verify(path, goals=[MARKUP_NAME], games=5, serial=True, quiet=True)["goals"][MARKUP_NAME]
    evo.evaluate(path, rewards="2*hit", goals=MARKUP_NAME, serial=True, quiet=True)
    page = open_report(path)

    (evaluated,) = evo.open_run(path).goals[MARKUP_NAME]["evaluated"]
    assert get_texts(page, ".reward.evaluated > span, .reward.evaluated .formula > :first-child") == [
        "e0",
        "2*hit",
    ]
    assert get_texts(page, "tr.evaluated b") == [formatting.format_fitness(evaluated["mean"])]

    terms = analysis["ablation"][MARKUP_NAME][0]["terms"]
    assert get_texts(page, ".ablation tbody th") == [f"{t['term']} {label_term(t)}" for t in terms]
    assert get_texts(page, ".ablation tbody b") == [
        format_signed(term["difference"]["mean"]) for term in terms
    ]
    assert "50% of the survivor's gain over zero" in get_texts(page, ".ablation .footnote")[0]
    tied = [candidate["id"] for candidate in analysis["ties"][MARKUP_NAME]["tied"]]
    assert get_texts(page.locator("#why div.card").last, ".ties .link") == tied

    (scores,) = analysis["cross_play"]["goals"][MARKUP_NAME].values()
    matrix = page.locator(".matrix").last
    assert get_texts(matrix, "tbody th") == list(scores)
    assert [cell.split()[0] for cell in get_texts(matrix, "td")] == [
        formatting.format_fitness(score["mean"]) for score in scores.values()
    ]

    # The goal cooperate has the same survivor, so it is verified too, and its card comes first.
    assert get_texts(page.locator("#atari div.card").last, "tbody b") == [
        formatting.format_fitness(verification[key]) for key in ("twin", "atari")
    ]
    ablation_note, verification_note = get_texts(page, ".absent")
    assert "for win, lose and cooperate" in ablation_note
    assert "for win and lose on" in verification_note
    assert page.locator("img").count() == 0
    assert measure_phone_overflow(page) == 0
