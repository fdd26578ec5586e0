"""The filter, the lineage and the charts by parameter, for hand-written candidates, in a real browser."""

from random import Random
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from evo.reporting.html import page as page_module
from evo.reporting.html import replays
from evo.reporting.html.api import report
from evo.reporting.html.parameters import build_parameter_data
from evo.reporting.html.search import build_search_context
from tests.evo.reporting.html.pages import get_texts, locate_point, wait_for_plot

MARKUP_CHOICE = "<b>%{x}</b>&lt"
SPECS = [
    ("won - lost", {"learning_rate": 1e-4, "activation": "relu"}),
    ("-0.5*lost + 0.01*hit", {"learning_rate": 1e-3, "activation": MARKUP_CHOICE}),
    ("lost + 0.0001*hit", {"learning_rate": 1e-2, "activation": "relu"}),
    ("-lost - 0.1*other_hit", {}),
    ("-10.5*lost + 0.1*(ball_x - 1 > 0)*hit - 2", {}),
]


def write_report(search, specs, path):
    """Write the report of `search` with `specs` as its candidates. The fitness of each is its index."""
    context, random = build_search_context(search), Random(0)

    def encode_candidate(index, reward, hyperparameters):
        scores = [[0, index, [random.random()] * 3, "eliminated", index // 100, f"ranked {index}"]]
        parent = f"c{index // 2}" if index else None
        return [f"c{index}", reward, hyperparameters, parent, index // 100, "eliminated", [scores] * 4]

    context["data"]["candidates"] = [encode_candidate(index, *spec) for index, spec in enumerate(specs)]
    for goal in context["data"]["goals"]:
        goal["best"] = []
    with patch.object(page_module, "build_search_context", return_value=context):
        return report(search, out=path)


@pytest.fixture(scope="module")
def report_url(search, tmp_path_factory):
    return write_report(search, SPECS, tmp_path_factory.mktemp("report") / "specs.html").as_uri()


@pytest.fixture
def page(open_url, report_url):
    return open_url(report_url)


def locate_chart(page, title):
    heading = page.get_by_role("heading", name=title, exact=True)
    return page.locator("#parameter-charts .card", has=heading).locator(".figure")


@pytest.mark.parametrize(
    ("query", "expected_ids"),
    [
        ("-lost", "c0 c1 c3 c4"),
        ("\N{MINUS SIGN} LOST", "c0 c1 c3 c4"),
        ("+lost", "c2"),
        ("hit -lost", "c1 c4"),
        ("won - lost", "c0"),
        ("won-lost", "c0"),
        ("-0.5 * lost", "c1"),
        ("-hit", ""),
        ("oth", "c3"),
        ("+(ball_x - 1 > 0) eliminated", "c4"),
        ("c1 c2", "c1 c2"),
        ("survivor lost", ""),
        ("relu learning_rate=0.01", "c2"),
        ("[(\\", ""),
    ],
)
def test_filter_matches_signed_terms_and_several_words(page, query, expected_ids):
    page.fill("#table-filter", query)
    assert sorted(get_texts(page, "#table tbody th")) == expected_ids.split()


def test_removed_terms_keep_their_signs_visible(page):
    page.goto(f"{page.url}candidate=c1")
    assert get_texts(page, "#children .link") == ["c2", "c3"]
    removed_term = page.locator("#ancestors del", has_text="lost")
    expect(removed_term).to_have_text("- lost")
    expect(removed_term).to_have_css("text-decoration-line", "none")


def test_log_ranges_and_defaults_come_from_config(search):
    assert build_parameter_data(search.config) == {
        "logTerms": ["hit"],
        "logHyperparameters": ["learning_rate"],
        "defaults": {"learning_rate": search.config.learner.learning_rate},
    }


def test_log_axis_shows_zero_weights(page):
    figure = wait_for_plot(locate_chart(page, "hit"))
    axis, points = figure["layout"]["xaxis"], figure["data"][0]
    ticks = dict(zip(axis["ticktext"], axis["tickvals"], strict=True))
    assert [ticks[label] for label in ("0", "1e-4", "0.001", "0.01")] == [0, 1, 2, 3]
    assert (points["x"], points["y"]) == ([0, 3, 1, 0, 0], [0, 1, 2, 3, 4])


def test_few_weights_are_ordered_with_their_medians(page):
    figure = wait_for_plot(locate_chart(page, "lost"))
    assert figure["layout"]["xaxis"]["ticktext"] == ["-10.5", "-1", "-0.5", "1"]
    medians = figure["data"][1]
    assert sorted(zip(medians["x"], medians["y"], strict=True)) == [(0, 4), (1, 1.5), (2, 1), (3, 2)]


def test_markup_stays_text_in_ticks_and_tooltips(page):
    plot = locate_chart(page, "activation")
    position = locate_point(plot, trace_index=0, point_index=1)
    assert get_texts(plot, ".xtick") == [MARKUP_CHOICE, "relu"]
    page.mouse.move(*position)
    expect(page.locator("#tooltip")).to_contain_text(f"c1: fitness 1.0 at value {MARKUP_CHOICE}")
    page.mouse.click(*position)
    expect(page.locator("#history-title")).to_have_text("c1: eliminated")


def test_ten_thousand_candidates_and_all_frames_fit_in_ten_megabytes(search, tmp_path):
    random = Random(0)
    specs = [
        (
            " + ".join(
                f"{random.random():.2g}*{name}" for name in ("won", "lost", "hit", "ball_x", "ball_y")
            ),
            {"learning_rate": round(random.random(), 3)},
        )
        for _ in range(10_000)
    ]
    size_bytes = write_report(search, specs, tmp_path / "large.html").stat().st_size
    assert size_bytes + replays.MAX_FRAME_BYTES * 4 / 3 < 10_000_000
