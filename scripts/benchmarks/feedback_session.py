"""Run an `evo teach` session in headless Chromium, and report its frame rate and scores.

The teacher is simulated. In MountainCar it uses only the page: it locates the car in the image, reads the
action's label, and presses a key 0.2 to 0.8 s later. In other tasks its feedback is random.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

from evo.paths import RECORDING_FILE
from evo.storage.recording import read_transcript
from scripts.chromium import launch_chromium

# The first and last frames of an episode are deliberately displayed for longer, so they are excluded.
MEASURE_FRAME_INTERVALS = """() => {
  window.intervals = [];
  let last = 0, held = true;
  new MutationObserver(() => {
    const now = performance.now();
    if (!held) intervals.push(now - last);
    [last, held] = [now, banner.textContent !== "" || !document.querySelector(".selected")];
  }).observe(number, { childList: true });
}"""
SIMULATED_TEACHER = """(isInformed) => {
  const wait = (ms) => new Promise((done) => setTimeout(done, ms));
  const copy = new OffscreenCanvas(300, 200).getContext("2d", { willReadFrequently: true });
  function findCarX() {
    copy.drawImage(canvas, 0, 0, 300, 200);
    const { data } = copy.getImageData(0, 0, 300, 200);
    let sum = 0, count = 0;
    for (let offset = 0; offset < data.length; offset += 4) {
      if (data[offset] < 40) sum += (offset / 4) % 300, count++;
    }
    return sum / count;
  }
  async function judgeAction() {
    const before = findCarX();
    await wait(100);
    const moved = findCarX() - before, action = document.querySelector(".selected")?.textContent;
    if (action && moved && Math.abs(moved) < 40) return action.includes(moved > 0 ? "right" : "left");
  }
  setInterval(async () => {
    const good = isInformed ? await judgeAction() : Math.random() < 0.5;
    await wait(200 + 600 * Math.random());
    const key = good ? "ArrowUp" : "ArrowDown";
    if (good !== undefined) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  }, 500);
}"""
SPEED_INDEX_20_FPS = "7"


def run_session(url: str, seconds: float, *, is_informed: bool) -> list[float]:
    """Return the intervals between frames, in milliseconds."""
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto(url)
        page.wait_for_selector("[data-state=paused]")
        page.fill("#speed", SPEED_INDEX_20_FPS)
        page.evaluate(MEASURE_FRAME_INTERVALS)
        page.click("#pause")
        page.evaluate(SIMULATED_TEACHER, is_informed)
        page.wait_for_timeout(1000 * seconds)
        return page.evaluate("intervals")


def read_session_url(server: subprocess.Popen[str]) -> str:
    """Return the URL from the command's standard error, and echo the lines before it."""
    for line in server.stderr:
        if line.startswith("http"):
            return line.strip()
        print(line, end="")
    sys.exit("evo teach did not start.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to evo teach.")
    parser.add_argument("task")
    parser.add_argument("--seconds", type=float, default=120)
    options, teach_arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "evo", "teach", options.task, "--no-browser", "--out", directory]
        with subprocess.Popen([*command, *teach_arguments], stderr=subprocess.PIPE, text=True) as server:
            try:
                intervals = run_session(
                    read_session_url(server), options.seconds, is_informed=options.task == "mountain-car"
                )
            finally:
                server.send_signal(signal.SIGINT)
                print(server.communicate()[1].partition("\n")[0])
        scores = [step.score for step in read_transcript(Path(directory, RECORDING_FILE)).steps]
    if options.task == "mountain-car":
        print("Scores:", *(f"{score:g}" for score, next_score in pairwise(scores) if next_score == 0))
    low, median, high = np.percentile(intervals, [1, 50, 99])
    print(
        f"{1000 / np.mean(intervals):.1f} steps/s at load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    )
    print(
        f"Between frames: median {median:.0f} ms, 98% from {low:.0f} to {high:.0f}, max {max(intervals):.0f}"
    )


if __name__ == "__main__":
    main()
