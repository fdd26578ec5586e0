"""The page in headless Chromium."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from threading import Event

import pytest
from playwright.sync_api import expect

from evo.feedback.session.server import open_listener, serve_session
from evo.paths import RECORDING_FILE, WEIGHTS_FILE
from evo.storage.recording import read_recording, read_transcript

expect.set_options(timeout=60_000)

# At any CPU load, the page shortens a frame by at most 3 * FRAME_TOLERANCE_MS.
MAX_EARLY_SECONDS = 0.026

# Records the frame number encoded in the canvas at each feedback input.
RECORD_DISPLAYED_FRAMES = """
window.displayedFrames = [];
const recordFrame = () => displayedFrames.push(canvas.getContext("2d").getImageData(0, 0, 1, 1).data[0]);
addEventListener("keydown", (event) => /Up|Down/.test(event.key) && recordFrame(), true);
addEventListener("pointerdown", (event) => event.target.closest("#feedback-buttons") && recordFrame(), true);
"""


@pytest.fixture
def open_tab(browser):
    """Return a function that opens a URL in a new tab. Page errors and external requests fail the test."""
    context, errors = browser.new_context(viewport={"width": 400, "height": 600}, has_touch=True), []
    context.set_default_timeout(60_000)
    context.add_init_script(RECORD_DISPLAYED_FRAMES)

    def visit(url):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda log: "Content Security" in log.text and errors.append(log.text))
        page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
        page.goto(url)
        expect(page.locator("#number")).to_have_text(re.compile(r"\d"))
        return page

    yield visit
    context.close()
    assert not errors


@pytest.fixture
def serve_test_session(open_test_session):
    @contextmanager
    def serve(**options):
        with (
            open_listener(0) as listener,
            open_test_session(**options) as (_, controller),
            serve_session(controller, listener) as server,
        ):
            yield server, controller

    return serve


def read_step(page):
    return int(page.inner_text("#number"))


def wait_until_after_step(page, number):
    while read_step(page) <= number:
        page.wait_for_timeout(50)


def finish_session(page):
    page.click("#finish")
    page.click("#confirm-finish")


def start_and_pause(page):
    page.keyboard.press("Space")
    wait_until_after_step(page, 0)
    page.keyboard.press("Space")


def hold_key(page, key):
    for _ in range(4):
        page.keyboard.down(key)
    page.keyboard.up(key)


def list_stored_feedback(page, controller):
    """Give a last "bad", whose confirmation shows that the server has processed all earlier messages."""
    page.keyboard.press("b")
    expect(page.locator("#confirmation")).to_contain_text("Stored “bad”")
    return [event.feedback for step in controller.steps for event in step.feedback_events][:-1]


def test_only_deliberate_input_gives_feedback_or_finishes(serve_test_session, open_tab):
    with serve_test_session() as (server, controller):
        page = open_tab(server.url)
        start_and_pause(page)

        # Space pauses and resumes, whichever button has the focus.
        for button, expected_status in ("#finish", "Learning"), ("#bad", "Paused"):
            page.keyboard.press("Tab")
            expect(page.locator(button)).to_be_focused()
            page.keyboard.press("Space")
            expect(page.locator("#status")).to_have_text(expected_status)
        page.focus("#finish")
        hold_key(page, "Enter")
        expect(page.locator("#cancel-finish")).to_be_focused()
        page.keyboard.press("ArrowUp")
        page.keyboard.press("Space")
        expect(page.locator("#finish-dialog")).to_be_hidden()

        page.focus("#speed")
        for key, expected_speed in ("ArrowUp", "30"), ("ArrowDown", "20"):
            page.keyboard.press(key)
            expect(page.locator("#speed-label")).to_have_text(f"{expected_speed} steps/s")
        page.keyboard.press("Escape")
        page.keyboard.press("Shift+ArrowUp")
        page.click("#good", button="right")
        page.click("#good", modifiers=["Control"])

        box, devtools = page.locator("#good").bounding_box(), page.context.new_cdp_session(page)
        touches = [[{"x": box["x"] + 20, "y": box["y"] + 20 - offset}] for offset in (0, 40, 80, 120)]
        for phase, points in zip(["Start", "Move", "Move", "Move", "End"], [*touches, []], strict=True):
            devtools.send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points})
        while not page.evaluate("scrollY"):
            page.wait_for_timeout(50)
        assert list_stored_feedback(page, controller) == []

        page.focus("#good")
        hold_key(page, "Enter")
        hold_key(page, "ArrowUp")
        page.tap("#good")
        expect(page.locator("#good-count")).to_have_text("3")
        assert list_stored_feedback(page, controller) == [-1, 1, 1, 1]
        assert not server.completion.done()


def test_reload_keeps_the_speed_and_the_unfinished_episode_is_plotted(serve_test_session, open_tab):
    with serve_test_session() as (server, controller):
        page = open_tab(server.url)
        page.locator("#speed").fill("2")
        page.keyboard.press("Space")
        wait_until_after_step(page, 1)
        page.keyboard.press("Space")
        list_stored_feedback(page, controller)
        points = page.get_attribute("#running-plot polyline", "points")
        page.reload()
        expect(page.locator("#speed-label")).to_have_text("2 steps/s")
        expect(page.locator("#running-plot polyline")).to_have_attribute("points", points)
        assert len(points.split()) == len(controller.agent.running_scores)


def test_stalled_server_and_deleted_directory_are_reported(
    serve_test_session, open_tab, monkeypatch, tmp_path
):
    with serve_test_session() as (server, controller):
        page, is_responsive = open_tab(server.url), Event()
        monkeypatch.setattr(controller.agent.learner, "learn", lambda _: is_responsive.wait(60))
        page.keyboard.press("Space")
        expect(page.locator("#status")).to_have_text("Stalled")
        page.keyboard.press("g")
        expect(page.locator("#confirmation")).to_be_empty()
        is_responsive.set()
        expect(page.locator("#status")).to_have_text("Learning")
        page.keyboard.press("Space")
        assert list_stored_feedback(page, controller) == [1]

        shutil.rmtree(tmp_path / "session")
        page.keyboard.press("g")
        assert "was deleted or moved" in str(server.completion.exception(60))
        expect(page.locator("#confirmation")).to_be_empty()
    (recovered,) = tmp_path.glob("session-recovered-*")
    expect(page.locator("#last-text")).to_contain_text("was deleted or moved")
    expect(page.locator("#last-text")).to_contain_text(str(recovered / WEIGHTS_FILE))
    assert [feedback for _, feedback, _ in read_recording(recovered).presses] == [1, -1]


def test_feedback_is_stored_with_the_displayed_frame(serve_test_session, open_tab):
    with serve_test_session() as (server, controller):
        page = open_tab(server.url)
        page.keyboard.press("ArrowUp")
        expect(page.locator("#confirmation")).to_contain_text("Not counted")
        page.click("#pause")
        wait_until_after_step(page, 0)
        for _ in range(3):
            page.keyboard.press("ArrowUp")
            page.click("#bad")
            wait_until_after_step(page, read_step(page))
            page.keyboard.press("ArrowDown")
            page.click("#good")
        expect(page.locator("#good-count")).to_have_text("6")
        expect(page.locator("#bad-count")).to_have_text("6")
        displayed_frames = page.evaluate("displayedFrames")[1:]
        expect(page.locator("#confirmation")).to_have_text(f"Stored “good” at step {displayed_frames[-1]}.")
    stored = [
        (frame_number, event.feedback)
        for frame_number, step in enumerate(controller.steps, 1)
        for event in step.feedback_events
    ]
    assert stored == list(zip(displayed_frames, [1, -1, -1, 1] * 3, strict=True))
    assert len(set(displayed_frames)) > 1


def test_pause_speed_and_the_plot(serve_test_session, open_tab):
    with serve_test_session(learner="<i>mine</i>") as (server, controller):
        page = open_tab(server.url)
        expect(page.locator("h1")).to_contain_text("<i>mine</i>")
        expect(page.locator("#speed-label")).to_have_text("20 steps/s")
        page.keyboard.press("Space")
        wait_until_after_step(page, 13)
        page.keyboard.press("Space")
        paused_at = read_step(page)
        # The confirmation shows that the server has processed all earlier messages.
        page.keyboard.press("g")
        expect(page.locator("#good-count")).to_have_text("1")
        expect(page.locator("#plot circle")).to_have_count(len(controller.agent.scores))
        expect(page.locator("#best")).to_have_text(f"{max(controller.agent.scores):g}")
        page.wait_for_timeout(300)
        assert read_step(page) == paused_at
        page.locator("#speed").fill("4")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#speed-label")).to_have_text("4 steps/s")
        page.keyboard.press("Space")
        wait_until_after_step(page, paused_at + 3)
        finish_session(page)
        assert server.completion.result(60) is None
    expect(page.locator("#last-text")).to_contain_text(str(controller.store.directory / WEIGHTS_FILE))
    expect(page.locator("#commands code").first).to_contain_text(
        f"evo export {controller.store.directory} --out"
    )
    seconds = [step.seconds for step in controller.steps]
    assert min(seconds[:11]) > 1 / 20 - MAX_EARLY_SECONDS
    assert seconds[11] > 1.2 - MAX_EARLY_SECONDS
    assert seconds[paused_at - 1] > 0.3
    assert min(seconds[paused_at : paused_at + 3]) > 1 / 4 - MAX_EARLY_SECONDS


def test_hidden_or_closed_tab_pauses_and_a_new_tab_takes_over(serve_test_session, open_tab):
    with serve_test_session() as (server, controller):
        first = open_tab(server.url)
        first.keyboard.press("Space")
        wait_until_after_step(first, 2)
        first.evaluate("""Object.defineProperty(document, "hidden", {value: true});
                          document.dispatchEvent(new Event("visibilitychange"))""")
        expect(first.locator("#status")).to_have_text("Paused")
        first.keyboard.press("g")
        expect(first.locator("#good-count")).to_have_text("1")
        second = open_tab(server.url)
        expect(first.locator("#last-heading")).to_contain_text("another tab")
        expect(first.locator("#good")).to_be_disabled()
        assert (read_step(second), second.inner_text("#good-count")) == (read_step(first), "1")
        second.keyboard.press("Space")
        # Wait for the server, since closing a tab can drop its unsent messages.
        while len(controller.steps) <= read_step(first) + 2:
            second.wait_for_timeout(50)
        second.close()
        third = open_tab(server.url)
        third.wait_for_timeout(200)
        assert read_step(third) == len(controller.steps) > read_step(first) + 2


def test_page_reconnects_paused(serve_test_session, open_tab):
    with serve_test_session() as (server, _):
        page = open_tab(server.url)
        page.keyboard.press("Space")
        wait_until_after_step(page, 1)
        page.evaluate("""const send = WebSocket.prototype.send;
                         WebSocket.prototype.send = function () {
                           WebSocket.prototype.send = send;
                           this.send("nonsense");
                         }; null""")
        expect(page.locator("#banner")).to_contain_text("Start")
        page.keyboard.press("Space")
        wait_until_after_step(page, read_step(page) + 2)
        page.keyboard.press("b")
        expect(page.locator("#bad-count")).to_have_text("1")


def test_environment_error_ends_the_session(serve_test_session, open_tab):
    with serve_test_session(overrides={"environment.kwargs.fail_at_frame": 6}) as (server, controller):
        page = open_tab(server.url)
        page.keyboard.press("Space")
        assert str(server.completion.exception(60)) == "the env failed"
    expect(page.locator("#last-text")).to_contain_text("the env failed")
    assert len(controller.steps) == 3


@contextmanager
def start_teach_command(*arguments):
    line = [sys.executable, "-m", "evo", "teach", *arguments, "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(line.strip() for line in process.stderr if line.startswith("http"))
        finally:
            process.kill()


def test_command_continues_after_a_kill_and_prints_the_replay_command(counter_config, open_tab, tmp_path):
    output_directory = tmp_path / "my session"
    with start_teach_command(counter_config, "--out", output_directory) as (process, url):
        page = open_tab(url)
        page.keyboard.press("Space")
        wait_until_after_step(page, 3)
        page.keyboard.press("ArrowUp")
        expect(page.locator("#good-count")).to_have_text("1")
        process.kill()
        expect(page.locator("#status")).to_have_text("Offline")
    assert read_recording(output_directory).presses[0][0] + 1 == page.evaluate("displayedFrames[0]")
    with (output_directory / RECORDING_FILE).open("a") as file:
        file.write('{"action":1,"sco')
    with start_teach_command(output_directory) as (process, url):
        expect(page.locator("#last-text")).to_contain_text("open the new link")
        expect(page.locator("#commands code")).to_have_text(f"evo teach '{output_directory}'")
        page = open_tab(url)
        assert read_step(page) == len(read_transcript(output_directory / RECORDING_FILE).steps)
        page.keyboard.press("ArrowDown")
        expect(page.locator("#bad-count")).to_have_text("1")
        finish_session(page)
        summary, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    assert "1 good and 1 bad" in summary
    assert f"evo run '{output_directory}/study.yaml'" in summary
    assert [feedback for _, feedback, _ in read_recording(output_directory).presses] == [1, -1]
