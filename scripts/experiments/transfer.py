"""Compare a reward evolved with the built-in DQN against the standard reward, on an RLlib learner."""

import argparse

from evo.config.loading import load_search_config
from evo.results.score import Score
from evo.spaces.candidate import CandidateSpec
from scripts.training import Trainer

EVOLVED_REWARD = "-lost + 0.1*hit - 0.02*moved + 0.01*ball_far - 0.01*ball_near"
"""The survivor for win of `evo run pong --set seed=3`."""
SEEDS = range(100, 105)
INTERVAL_FORMAT = "{mean:.1f} [{low:.1f}, {high:.1f}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learner", choices=["rllib-dqn", "rllib-ppo"])
    parser.add_argument("steps", type=int)
    arguments = parser.parse_args()
    rung = {"steps": arguments.steps, "games": 20, "game_steps": 20_000}
    config = load_search_config("pong-rllib", {"learner.name": arguments.learner, "search.rungs": [rung]})
    goal = config.goals["win"]
    trainer, margins = Trainer(config, goal), {EVOLVED_REWARD: [], goal.standard: []}
    for seed in SEEDS:
        for reward, values in margins.items():
            values.append(trainer.measure_fitness(CandidateSpec(reward), seed))
            print(f"seed {seed} {values[-1]:6.1f}  {reward}", flush=True)
    evolved, standard = (Score(tuple(values)) for values in margins.values())
    for reward, score in zip(margins, (evolved, standard), strict=True):
        print(INTERVAL_FORMAT.format(**score.interval_to_json()), reward)
    difference = evolved.compute_difference(standard)
    print(
        INTERVAL_FORMAT.format(**difference.to_json()), "paired difference:", difference.get_verdict(sign=1)
    )


if __name__ == "__main__":
    main()
