"""The report of a real search, in a real browser."""

import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import evo
from evo import formatting
from evo.storage.run_directory import RunDirectory
from tests.evo.execution.fake_jobs import TINY_OVERRIDES
from tests.evo.reporting.html.pages import (
    MARKUP_FITNESS,
    MARKUP_NAME,
    get_texts,
    get_traces,
    measure_phone_overflow,
    truncate_journal,
)
from workers.formulas.evaluator import FormulaEvaluator
from workers.pong.names import FEATURES


@pytest.fixture
def run_copy(search, tmp_path):
    return shutil.copytree(search.path, tmp_path / "copy")


def list_table_ids(page):
    """Return the candidate ids on all pages of the table."""
    ids, next_button = get_texts(page, "#table tbody th"), page.locator("#table-next")
    while next_button.get_attribute("aria-disabled") == "false":
        next_button.press("Enter")
        ids += get_texts(page, "#table tbody th")
    return ids


def test_first_section_lists_survivors_and_baselines(page, search):
    assert page.locator("main > section").first.get_attribute("id") == "answer"
    for card, goal in zip(page.locator("#answer article").all(), search.goals.values(), strict=True):
        (survivor,) = goal["survivors"]
        scores = {survivor["id"]: survivor, **goal["controls"]}
        assert get_texts(card, ".intervals tbody th") == list(scores)
        assert get_texts(card, ".intervals .plot + td.number") == [
            "{} {} to {}".format(*(formatting.format_fitness(score[key]) for key in ("mean", "low", "high")))
            for score in scores.values()
        ]
        assert [trace["x"] for trace in get_traces(card.locator(".figure"), "seeds")] == [
            score["by_seed"] for score in scores.values()
        ]
        assert get_texts(card, ".survivor .formula") == [
            f"{survivor['reward']} {formatting.format_hyperparameters(survivor['hyperparameters'])}".strip()
        ]
    assert "weak-tracker (held out)" in get_texts(page, "#answer details th")


def test_missing_analyses_show_their_commands(page, search):
    assert list(map(shlex.split, get_texts(page, ".absent .command"))) == [
        ["evo", "analyze", str(search.path), "--ablate"],
        ["evo", "analyze", str(search.path), "--cross-play"],
        ["evo", "verify", str(search.path)],
    ]


def test_markup_in_names_is_escaped_and_fits_phone_width(page):
    page.get_by_role("radio", name=MARKUP_NAME).first.check()
    page.get_by_role("radio", name=MARKUP_NAME).last.check()
    page.locator("#answer .link").last.click()
    assert get_texts(page, "h1") == ["it's <b> finished"]
    assert get_texts(page, "#answer h2")[-1] == MARKUP_NAME
    assert get_texts(page, ".objective code")[-1] == MARKUP_FITNESS
    for selector in ("#table .sort", "#history tbody th", "#learning h3"):
        assert MARKUP_NAME in get_texts(page, selector)
    assert page.locator("img").count() == 0
    assert measure_phone_overflow(page) == 0


@pytest.mark.parametrize("goal", ["lose", MARKUP_NAME], ids=["maximized", "minimized"])
def test_sorting_by_goal_matches_search_ranking(page, search, goal):
    ranking = [candidate.id for candidate, _, _ in search.population.list_best_candidates(goal)]
    header = page.locator("#table thead").get_by_role("button", name=goal, exact=True)
    header.press("Enter")
    ids = list_table_ids(page)
    assert ids[: len(ranking)] == ranking
    assert sorted(ids) == sorted(search.population.candidates)
    header.press("Enter")
    assert get_texts(page, "#table tbody th")[0] != ranking[0]


def test_table_filters_and_shows_one_rung(page, search):
    page.fill("#table-filter", "survivor")
    assert set(list_table_ids(page)) == {goal["survivors"][0]["id"] for goal in search.goals.values()}
    page.fill("#table-filter", "")
    page.select_option("#table-rung select", index=1)
    first_rung = [ranked.candidate for ranked in search.population.ranked_scores["win"][0]]
    assert list_table_ids(page)[: len(first_rung)] == first_rung


def test_candidate_history_has_decisions_and_lineage(page, search):
    child = search.candidate(next(c["id"] for c in search.candidates if c["parent"]))
    page.fill("#table-filter", child["id"])
    page.locator("#table .link").press("Enter")
    last = child["verdicts"][-1]
    assert f"{last['outcome']} in round {last['round']}: {last['reason']}" in get_texts(page, "#history td")
    assert get_texts(page, "#ancestors .link") == [entry["id"] for entry in [child, *child["ancestry"]]][::-1]
    assert page.locator("#history .lineage :is(ins, del)").count() > 0
    page.keyboard.press("Escape")
    expect(page.locator("#history")).to_be_hidden()


def test_replay_shows_recorded_episode_and_rewards(page, search):
    page.get_by_role("radio", name="robot").check()
    trace, reward = search.trace("win")["robot"], search.goals["win"]["survivors"][0]["reward"]
    rewards = FormulaEvaluator(reward, FEATURES)(trace[..., None])[:, 0]
    features = dict(zip(FEATURES, trace.T, strict=True))
    for step in np.flatnonzero(features["in_play"])[[5, -1]]:
        page.fill("#replay-step", str(step))
        step_reward, total_reward = map(float, get_texts(page, ".total-reward .number"))
        assert (step_reward, total_reward) == pytest.approx((rewards[step], rewards.sum()), rel=0.05)
        ball_x = float(page.locator(".ball").get_attribute("cx")) / 120 - 1
        assert ball_x == pytest.approx(features["ball_x"][step], abs=1e-3)


def test_replay_plays_to_end_by_keyboard(page, search):
    steps = len(search.trace("win")["tracker"])
    page.fill("#replay-step", str(steps - 4))
    page.locator("#replay-play").press("Space")
    expect(page.locator("#replay-position")).to_have_text(f"step {steps} of {steps}")
    expect(page.locator("#replay-play")).to_have_text("Play")
    page.locator("#replay-step").press("ArrowLeft")
    assert get_texts(page, "#replay-position") == [f"step {steps - 1} of {steps}"]


def test_curves_funnel_and_trade_offs_match_run(page, search):
    win = page.locator("#learning .card").first
    assert len(get_traces(win.locator(".figure"), "mean")) == 2
    win.get_by_label("zero").check()
    assert get_traces(win.locator(".figure"), "mean")[0]["y"] == [
        point["mean"] for point in search.goals["win"]["controls"]["zero"]["curve"]
    ]
    ranked_scores = search.population.ranked_scores
    assert get_texts(page, ".funnel b") == [*(str(len(rung)) for rung in ranked_scores["win"]), "1"]
    wins, losses = ({s.candidate: -s.cost for s in ranked_scores[goal][0]} for goal in ("win", "lose"))
    points = [(wins[id], losses[id]) for id in wins if id in losses]
    front = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)}
    assert (
        get_texts(page, "#trade-off-charts .footnote")[0]
        == f"{len(points)} scored, {len(front)} on the front"
    )


def test_running_search_has_leaders_and_no_results(open_report, run_copy):
    with RunDirectory(truncate_journal(run_copy, 40)).acquire_lock():
        page = open_report(run_copy)
    assert get_texts(page, ".status") == ["running"]
    assert set(get_texts(page, ".verdict")) == {"No result yet"}
    assert get_texts(page, "#answer .link")[0] == evo.open_run(run_copy).goals["win"]["leader"]["id"]
    expect(page.locator("#heatmaps .figure")).to_have_count(2)
    expect(page.locator("#replay-episode")).to_be_hidden()


@pytest.mark.parametrize(
    ("record_count", "expected_text"), [(1, "No scores"), (2, "No scores"), (-12, "pending")]
)
def test_interrupted_run_shows_resume_command(open_report, run_copy, record_count, expected_text):
    page = open_report(truncate_journal(run_copy, record_count))
    assert get_texts(page, ".notice .command") == [f"evo resume {run_copy}"]
    assert expected_text in get_texts(page, "#answer :is(.verdict, td)")


def test_failed_run_shows_its_error(open_report, tmp_path):
    goals = {"never": {"fitness": "log(-steps)", "opponents": ["robot"]}}
    with pytest.raises(evo.EvoError, match="Every candidate failed") as caught:
        evo.run(
            "smoke",
            out=tmp_path / "run",
            overrides={**TINY_OVERRIDES, "goals": goals},
            serial=True,
            quiet=True,
        )
    page = open_report(tmp_path / "run")
    assert get_texts(page, ".status") == ["failed"]
    assert get_texts(page, ".problem") == [str(caught.value)]


def test_multiple_survivors_and_failures_are_shown(open_report, tmp_path):
    goals = {
        "win": {"fitness": "margin", "opponents": ["robot"], "standard": "log(ball_x)"},
        "never": {"fitness": "log(-steps)", "opponents": ["robot"]},
    }
    space = {"name": "fixed", "signals": ["won", "hit + 1", "1 / won"]}
    overrides = {**TINY_OVERRIDES, "goals": goals, "space": space, "search.top": 2}
    page = open_report(evo.run("smoke", out=tmp_path / "run", overrides=overrides, serial=True, quiet=True))
    win, never = page.locator("#answer article").all()
    assert sorted(get_texts(win, ".survivor .formula")) == ["hit + 1", "won"]
    assert get_texts(win, "tr.standard .plot")[0].startswith("failed: ")
    assert "No score to compare with for the standard reward." in get_texts(win, ".detail")[0]
    assert get_texts(never, ".verdict") == ["No survivor"]
    assert page.locator("#replay-survivors input").count() == 2
    assert get_texts(page, ".standard-reward .number")[1] == "undefined"
    assert get_texts(page, "#table .state") == ["survivor", "survivor", "failed"]
    page.locator("#timeline").get_by_role("radio", name="never").check()
    assert get_texts(page, ".funnel b") == ["0", "0", "0"]


def test_missing_trace_disables_only_replay(open_report, run_copy):
    shutil.rmtree(run_copy / "blobs")
    page = open_report(run_copy)
    assert "is missing" in page.locator("#replay-note").text_content()
    assert page.locator("#answer .intervals").count() == 4
