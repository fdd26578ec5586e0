"""The diagnosis, the metrics inside a fitness and rendered replays, in the report and in the terminal."""

from dataclasses import replace

import pytest

import evo
from evo.reporting.html import replays
from evo.reporting.messages import NOT_REPEATABLE_NOTICE
from evo.reporting.terminal.tables import split_columns
from tests.evo.reporting.html.pages import get_texts, measure_phone_overflow
from tests.evo.results.test_extensions import BANDIT
from workers.environments.adapters.gymnasium_adapter import GymnasiumAdapter
from workers.jobs.interface import RESTART_ARTIFACT

# The pole cannot fall within 7 steps, so every fitness is 7 - 100 * 0.
CONFIG = {
    **BANDIT,
    "environment": {
        "name": "gymnasium",
        "id": "CartPole-v1",
        "time_limit": 7,
        "metrics": {"fell": "terminated"},
    },
    "goals": {"<i>": {"fitness": "steps - 100*fell", "standard": "reward"}},
    "space": {"name": "fixed", "signals": ["0.5*reward"]},
}


def run_search(directory):
    return evo.run(
        CONFIG, out=directory / "run", overrides={"finals.game_steps": 20}, serial=True, quiet=True
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_search(tmp_path_factory.mktemp("cart-pole"))


def test_show_leads_with_the_diagnosis_and_lists_the_metrics(run, command):
    output = " ".join(command("show", run.path).stdout.split())
    assert "steps - 100*fell No survivor beats idle and random." in output
    assert "scored exactly 7.0 on every seed" in output
    assert "c0 7.0 0 standard 7.0 0 zero 7.0 0 idle 7.0 0 random 7.0 0" in output
    assert NOT_REPEATABLE_NOTICE not in output


def test_the_report_leads_with_the_diagnosis_and_lists_the_metrics(run, open_report):
    page = open_report(run)
    assert get_texts(page, ".verdict")[0] == "No survivor beats idle and random"
    assert "goals.<i>.fitness" in get_texts(page, ".causes code")
    assert get_texts(page, ".metrics tr > *")[1:6] == ["steps", "fell", "c0", "7.0", "0"]
    assert measure_phone_overflow(page) <= 0


def test_the_replay_shows_the_frame_of_the_selected_step(run, open_report):
    page = open_report(run)
    assert get_texts(page, "#replay-survivors label") == ["<i>: c0", "<i>: standard"]
    page.locator("#replay-step").fill("5")
    # At 50 steps a second, every fourth step is rendered, and the last.
    frames = dict(replays.build_replays(run)[0]["episodes"][0]["frames"])
    assert list(frames) == [0, 4, 6]
    image = page.locator("img.frame")
    assert image.get_attribute("src") == f"data:image/webp;base64,{frames[4]}"
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") == 360


def test_the_report_drops_frames_to_fit_its_size_limit(run, monkeypatch):
    monkeypatch.setattr(replays, "MAX_FRAME_BYTES", 1)
    assert [len(replay["episodes"][0]["frames"]) for replay in replays.build_replays(run)] == [1, 1]


def test_a_rendering_failure_changes_no_result_and_is_explained(run, tmp_path, monkeypatch):
    monkeypatch.setattr(GymnasiumAdapter, "render", lambda self: 1 / 0)
    unrendered = run_search(tmp_path)
    assert unrendered.goals == run.goals
    (replay,) = replays.build_replays(unrendered)
    assert "No frames, because rendering failed: ZeroDivisionError" in replay["note"]
    assert replay["episodes"][0]["steps"] == 7


def test_a_run_that_is_not_repeatable_says_so(run, monkeypatch, command):
    description = replace(run.config.environment.describe(), repeatable=False)
    monkeypatch.setattr(type(run.config.environment), "describe", lambda self: description)
    assert NOT_REPEATABLE_NOTICE in command("show", run.path).stdout
    assert NOT_REPEATABLE_NOTICE in evo.report(run).read_text()


def test_a_job_that_restarted_its_episodes_makes_the_run_not_repeatable(run):
    assert run.summary()["repeatable"] is True
    restarted = evo.open_run(run.path)
    next(iter(restarted.results.values())).files[RESTART_ARTIFACT] = "digest"
    assert restarted.summary()["repeatable"] is False


def test_metric_columns_are_split_to_fit_the_width():
    columns = {"landed": ["1.0"], "fuel": ["12,345"], "steps": ["9"]}
    assert split_columns(["standard"], columns, 28) == [["landed", "fuel"], ["steps"]]
    assert split_columns(["standard"], columns, 27) == [["landed"], ["fuel", "steps"]]
