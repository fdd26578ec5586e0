import itertools

import pytest
from playwright.sync_api import expect

import evo
from evo.reporting.html.api import report
from tests.evo.execution.fake_jobs import TINY_OVERRIDES
from tests.evo.reporting.html.pages import LAPTOP, MARKUP_FITNESS, MARKUP_NAME, wait_until_loaded


@pytest.fixture(scope="session")
def search(tmp_path_factory):
    overrides = {
        **TINY_OVERRIDES,
        f"goals.{MARKUP_NAME}": {"fitness": MARKUP_FITNESS, "direction": "minimize", "opponents": ["self"]},
        "goals.win.held_out": ["weak-tracker"],
        "space.weights.ball_x": [-0.5, 0.5],
        "search.mutations": 14,
        "search.children": 4,
        "search.seeds": 2,
        "finals": {"games": 2, "game_steps": 150, "checkpoints": 2, "max_seeds": 5},
        "space.weights.hit": {"low": 1e-4, "high": 1, "log": True},
        "space.hyperparameters": {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}},
    }
    path = tmp_path_factory.mktemp("search") / "it's <b>"
    return evo.run("smoke", out=path, overrides=overrides, serial=True, quiet=True)


@pytest.fixture(scope="module")
def shared_page(browser):
    """Return a shared page, which is slow to create, and a list of its logs, errors and network requests."""
    page, unexpected_events = browser.new_page(has_touch=True), []
    page.set_default_timeout(120_000)
    expect.set_options(timeout=60_000)
    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("pageerror", lambda error: unexpected_events.append(error))
    page.on(
        "request", lambda request: request.is_navigation_request() or unexpected_events.append(request.url)
    )
    return page, unexpected_events


@pytest.fixture
def open_url(shared_page):
    """Return a function that opens a URL in its default view. Any log, error or request fails the test."""
    page, unexpected_events = shared_page
    unexpected_events.clear()

    def open_url(url):
        page.set_viewport_size(LAPTOP)
        # With a fragment, a report that is already open is not loaded again.
        page.goto(f"{url}#")
        wait_until_loaded(page)
        return page

    yield open_url
    assert not unexpected_events


@pytest.fixture
def open_report(open_url, tmp_path):
    counter = itertools.count()
    return lambda run: open_url(report(run, out=tmp_path / f"{next(counter)}.html").as_uri())


@pytest.fixture(scope="session")
def search_report_url(search, tmp_path_factory):
    return report(search, out=tmp_path_factory.mktemp("report") / "search.html").as_uri()


@pytest.fixture
def page(open_url, search_report_url):
    return open_url(search_report_url)
