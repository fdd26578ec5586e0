"""The first screen, the view in the URL, touch and print, in a real browser."""

import pytest
from playwright.sync_api import expect

from evo import formatting
from tests.evo.reporting.html.pages import (
    LAPTOP,
    MARKUP_NAME,
    PHONE,
    get_texts,
    locate_point,
    wait_for_plot,
    wait_until_loaded,
)

READ_VIEW = """() => ({
  controls: [...document.querySelectorAll("input, select")].map((input) => [input.value, input.checked]),
  texts: ["#table", "#trade-off-charts .footnote", "#parameter-charts .axis-title", ".funnel", ".court"].map(
    (selector) => document.querySelector(selector).textContent,
  ),
  sort: document.querySelector("[aria-sort]").outerHTML,
})"""
# Runs after the page's own listener, and so measures what is printed.
RECORD_PRINTED_LAYOUT = """() => addEventListener("beforeprint", () => {
  const main = document.querySelector("main").getBoundingClientRect();
  const listVisible = (css) => [...document.querySelectorAll(css)].filter((e) => e.checkVisibility());
  const isCutOff = (e) => e.getBoundingClientRect().right > main.right || e.scrollWidth > e.clientWidth + 1;
  window.printedLayout = {
    width: main.width,
    cutOff: listVisible("main :is(table, .scroll, .formula, .card)").filter(isCutOff).map((e) => e.outerHTML),
    plotWidthErrors: listVisible(".figure").map((e) => e.clientWidth - e.querySelector("svg")?.clientWidth),
  };
}, {once: true})"""


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_every_verdict_is_on_first_screen(page, search, viewport):
    page.set_viewport_size(viewport)
    page.evaluate("scrollTo(0, 0)")
    assert get_texts(page, "#overview a") == list(search.goals)
    assert get_texts(page, "#overview .verdict") == get_texts(page, "#answer .objective + .verdict")
    expect(page.locator("#overview")).to_be_in_viewport(ratio=1)


def test_back_and_forward_move_between_candidates(page, search):
    child = next(candidate for candidate in search.candidates if candidate["parent"])
    child_ids = [candidate["id"] for candidate in search.candidates if candidate["parent"] == child["parent"]]
    title = page.locator("#history-title")
    page.fill("#table-filter", child["id"])
    page.locator("#table .link").click()
    page.locator("#ancestors").get_by_text(child["parent"], exact=True).click()
    assert get_texts(page, "#children .link") == child_ids
    page.go_back()
    expect(title).to_contain_text(f"{child['id']}:")
    page.go_back()
    expect(title).to_be_hidden()
    page.go_forward()
    page.go_forward()
    expect(title).to_contain_text(f"{child['parent']}:")
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "candidate" not in url)
    assert get_texts(page, "#table .link") == [child["id"]]


def test_controls_match_data_after_leaving_and_going_back(page):
    default_view = page.evaluate(READ_VIEW)
    page.select_option("#table-rung select", index=1)
    page.locator("#table .sort", has_text="reward").click()
    page.locator("#table-filter").press_sequentially("hit")
    page.select_option("#trade-off-choices select", index=1)
    for section in ("#timeline-goals", "#parameter-choices"):
        page.locator(section).get_by_role("radio", name=MARKUP_NAME).check()
    page.get_by_role("radio", name="robot").check()
    page.locator("#learning").get_by_label("zero").first.check()
    page.locator("nav").get_by_text("Candidates").click()
    view = page.evaluate(READ_VIEW)
    assert all(view["texts"][index] != default_view["texts"][index] for index in (0, 1, 2, 4))

    page.goto("about:blank")
    page.go_back()
    wait_until_loaded(page)
    assert page.evaluate(READ_VIEW) == view
    # One entry for each action above, and one for the three keystrokes.
    page.evaluate("history.go(-9)")
    page.wait_for_url("**/search.html#")
    assert page.evaluate(READ_VIEW) == default_view


def test_invalid_fragment_gives_default_view(page):
    default_view = page.evaluate(READ_VIEW)
    page.goto(f"{page.url}candidate=<b>&rung=99&sort=x&page=-3&timeline-goal=%&replay=7&section=x")
    assert page.evaluate(READ_VIEW) == default_view
    expect(page.locator("#history")).to_be_hidden()


def test_tap_shows_value_and_links_to_history(page, search):
    page.set_viewport_size(PHONE)
    tooltip, (survivor,) = page.locator("#tooltip"), search.goals["win"]["survivors"]
    page.touchscreen.tap(*locate_point(page.locator("#answer .figure").first, trace_index=2))
    mean, low, high = (formatting.format_fitness(survivor[key]) for key in ("mean", "low", "high"))
    expect(tooltip).to_have_text(f"{survivor['id']}: {mean} ({low} to {high})")

    page.touchscreen.tap(*locate_point(page.locator("#learning .figure").first, trace_index=-1))
    expect(tooltip).to_contain_text("training steps")

    heatmap = page.locator("#heatmaps .figure").first
    wait_for_plot(heatmap)
    heatmap.tap()
    expect(tooltip).to_contain_text("per step")

    page.touchscreen.tap(*locate_point(page.locator("#parameter-charts .figure").first, trace_index=-1))
    expect(tooltip).to_contain_text(survivor["reward"])
    candidate = search.candidate(survivor["id"])
    fitness = next(score["fitness"] for score in candidate["rungs"] if score["goal"] == "win")
    expect(tooltip).to_contain_text(f"fitness {formatting.format_fitness(fitness)} at")
    expect(page.locator("#history")).to_be_hidden()
    tooltip.get_by_role("button").tap()
    expect(page.locator("#history-title")).to_contain_text(f"{candidate['id']}:")


def test_printing_to_a4_cuts_off_nothing(page):
    page.evaluate(RECORD_PRINTED_LAYOUT)
    page.pdf(format="A4", page_ranges="1")
    layout = page.evaluate("printedLayout")
    assert layout["width"] <= (210 - 2 * 12) * 96 / 25.4
    assert layout["cutOff"] == []
    assert len(layout["plotWidthErrors"]) > 20
    assert set(layout["plotWidthErrors"]) == {0}


def test_printing_an_open_history_hides_the_rest(page):
    page.goto(f"{page.url}candidate=c0")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    visible_ids = page.locator("header:visible, main > :visible").evaluate_all("all => all.map(({id}) => id)")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert visible_ids == ["history"]
