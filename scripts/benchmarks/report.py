"""Measure `evo report` on a search of 10,000 candidates: writing it, then loading and using it in Chromium.

    python -m scripts.benchmarks.report RUN_DIRECTORY [--times FILE]

RUN_DIRECTORY holds a search on Pong. If it is new, one is simulated there as in `scripts.benchmarks.driver`.
Times are CPU seconds.
"""

import argparse
import time
from pathlib import Path

from evo.reporting.html.api import report
from evo.search.plan import SearchPlan
from evo.storage.records import FORMAT, RunHeader
from evo.storage.run_directory import RunDirectory
from scripts.benchmarks.recorded_jobs import JobTimings, build_search_config, load_timings, replay_task
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from scripts.chromium import launch_chromium

WORKER_COUNT = 512
SEARCH_SIZE = {"population": 750, "mutations": 9_250, "children": 186, "lag": 4}
TIMEOUT_MILLISECONDS = 300_000
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def simulate_search(run_directory: RunDirectory, times: JobTimings) -> None:
    config = build_search_config(**SEARCH_SIZE)
    header = RunHeader(FORMAT, config.model_dump(mode="json"), [config.search.mutations])
    cluster = SimulatedCluster({"here": WORKER_COUNT}, lambda task: replay_task(times, task))
    run_on_executor(run_directory.path, SearchPlan(config, header.budgets), cluster, config.resources, header)


def measure_page(path: Path) -> None:
    with launch_chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        actions = {
            "load": lambda: page.goto(path.resolve().as_uri()),
            "scroll to the table": page.locator("#table").scroll_into_view_if_needed,
            "sort by a goal": page.locator("#table .sort", has_text="cooperate").click,
            "sort by reward": page.locator("#table .sort", has_text="reward").click,
            "filter": lambda: page.fill("#table-filter", "-lost hit"),
            "scroll to the parameters": page.locator("#parameter-charts").scroll_into_view_if_needed,
            "scroll to the timeline": page.locator("#timeline-goals").scroll_into_view_if_needed,
            "another goal's timeline": page.locator("#timeline-goals input").last.check,
        }
        previous_seconds = 0.0
        for name, action in actions.items():
            action()
            page.locator("body:not([aria-busy])").wait_for()
            # One frame finds the plots that are in view, and the next follows their drawing.
            page.evaluate(f"{NEXT_FRAME}.then(() => {NEXT_FRAME})")
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            busy_seconds = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
            print(f"  {name}: {busy_seconds - previous_seconds:.2f} s on the page's thread")
            previous_seconds = busy_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run_directory", type=RunDirectory)
    parser.add_argument("--times", type=Path, metavar="FILE", help="job times from scripts.benchmarks.driver")
    options = parser.parse_args()
    if not options.run_directory.is_run():
        options.run_directory.check_empty()
        simulate_search(options.run_directory, load_timings(options.times))
    start_seconds = time.process_time()
    path = report(options.run_directory.path)
    print(
        f"{path}: {path.stat().st_size / 1e6:.1f} MB, written in {time.process_time() - start_seconds:.1f} s"
    )
    measure_page(path)


if __name__ == "__main__":
    main()
