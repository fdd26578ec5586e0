"""Compare the sample efficiency of a run's survivors with that of each goal's standard reward.

Each budget is a separate training run with schedules that span it, on seeds that the search did not use.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import evo
from evo.config.loading import load_search_config
from evo.results.score import ConfidenceInterval
from evo.spaces.candidate import CandidateSpec
from scripts.training import Trainer

HALVINGS = 4
SEEDS = range(100, 105)


def compute_fitnesses(settings, reward, goal, steps):
    evaluation = {key: settings["finals"][key] for key in ("games", "game_steps")}
    config = load_search_config(settings, {"search.rungs": [{"steps": steps, **evaluation}]})
    trainer = Trainer(config, config.goals[goal])
    return [trainer.measure_fitness(CandidateSpec(reward), seed) for seed in SEEDS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("goals", nargs="+")
    arguments = parser.parse_args()
    run = evo.open_run(arguments.run)
    settings = run.config.model_dump(mode="json")
    budgets = [run.config.search.total_timesteps >> halvings for halvings in reversed(range(HALVINGS))]
    with ProcessPoolExecutor() as pool:
        rows = {
            (goal, reward): [
                pool.submit(compute_fitnesses, settings, reward, goal, steps) for steps in budgets
            ]
            for goal in arguments.goals
            for reward in (run.goals[goal]["survivors"][0]["reward"], run.config.goals[goal].standard)
        }
        print(*(f"{steps:22,}" for steps in budgets))
        for row, futures in rows.items():
            cells = (
                "{mean:.1f} [{low:.1f}, {high:.1f}]".format(
                    **ConfidenceInterval.from_samples(future.result()).to_json()
                )
                for future in futures
            )
            print(*(cell.rjust(22) for cell in cells), *row)


if __name__ == "__main__":
    main()
