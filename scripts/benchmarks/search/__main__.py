"""Compare evo's search with other optimizers by live training. See docs/search-benchmark.md.

Measurements that the results file already has are skipped, so the command resumes, and can be run in parts.
"""

import argparse
import itertools
import statistics
from pathlib import Path

from scripts.benchmarks.search.methods import METHOD_GROUPS, METHODS, measure_method
from scripts.benchmarks.search.records import MeasurementKey, append_measurement, read_measurements
from scripts.benchmarks.search.tables import format_tables
from scripts.benchmarks.search.task_loading import TASKS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.jsonl"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="+", choices=[*METHOD_GROUPS, *METHODS], default=METHODS)
    parser.add_argument("--runs", type=int, default=8, help="searches for each task and method")
    parser.add_argument("--first-run", type=int, default=0, help="the seed of the first search")
    parser.add_argument("--scale", type=int, default=1, help="the factor on the steps of every rung")
    parser.add_argument("--budget", type=int, default=40, help="the rivals' budget, in full trainings")
    parser.add_argument("--report", action="store_true", help="only print the tables of existing results")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    methods = [method for name in arguments.methods for method in METHOD_GROUPS.get(name, [name])]
    runs = range(arguments.first_run, arguments.first_run + arguments.runs)
    # Runs are outermost, so that an interruption leaves all methods with nearly equal counts.
    keys = [
        MeasurementKey(task, method, run, arguments.scale, arguments.budget)
        for run, task, method in itertools.product(runs, arguments.tasks, methods)
    ]
    measurements = read_measurements(arguments.results)
    for key in keys:
        if key not in measurements and not arguments.report:
            measurement = measurements[key] = measure_method(key)
            append_measurement(arguments.results, measurement)
            fitness = statistics.fmean(measurement.fitnesses)
            print(
                f"run {key.run}, {key.task}, {key.method}: {fitness:.1f}  {measurement.candidate}", flush=True
            )
    print(format_tables([measurements[key] for key in keys if key in measurements], arguments.tasks))


if __name__ == "__main__":
    main()
