"""Measure the CPU seconds of every job type, on a small input and on one ten times as large."""

import argparse
from dataclasses import replace

from evo.config.loading import load_search_config, load_study_config
from evo.feedback.plan import build_encoder_job, build_study_jobs
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import OPPONENT, PLAYER, BaselineAgent, Evaluate, TrainedAgent
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.pong.reference.environment import ReferencePong

SCALES = (1, 10)
REWARD = "won - lost"


def build_training_job(preset, steps, **overrides):
    config = load_search_config(preset, overrides)
    goal = next(iter(config.goals.values()))
    return Train(
        config.environment,
        config.learner,
        goal.standard,
        goal.training_opponents,
        0,
        steps,
        steps,
        None,
        frozenset([POLICY_ARTIFACT]),
    )


def build_feedback_job(learner, steps):
    overrides = {"learners": [learner], "study.steps": steps, "study.job_steps": steps}
    (job,) = build_study_jobs(load_study_config("mountain-car", overrides))
    return replace(job.spec, evaluation=None)


def build_jobs(scale):
    """Return job specs by label. A label states the input size at `scale` 1."""
    pong, emulator_overrides = (
        load_search_config("pong"),
        {"environment.backend": "atari", "learner.seats": 4},
    )
    environment, evaluation = pong.environment, EvaluationConfig(("self",), 20 * scale, 2_000, 0)
    pretraining = build_encoder_job(
        load_study_config("navigation", {"encoder.frames": 200 * scale, "encoder.epochs": 1})
    )
    cross_play_agents = tuple(
        TrainedAgent(pong.learner, REWARD, input_name=side, seed_label=side) for side in (PLAYER, OPPONENT)
    )
    return {
        "DQN on the simulator, 500,000 steps": build_training_job("pong", 500_000 * scale),
        "DQN on the emulator, 4 envs, 2,048 steps": build_training_job(
            "pong", 2_048 * scale, **emulator_overrides
        ),
        "DQN on MountainCar, 20,480 steps": build_training_job("mountain-car-search", 20_480 * scale),
        "RLlib's PPO on the simulator, 8,192 steps": build_training_job("pong-rllib", 8_192 * scale),
        "A baseline, 20 episodes": Evaluate(environment, (BaselineAgent("random"),), evaluation),
        "Cross-play, 20 episodes": Evaluate(environment, cross_play_agents, evaluation),
        "A policy on Atari, 1 short episode": Evaluate(
            ReferencePong(sticky=environment.sticky),
            (TrainedAgent(pong.learner, REWARD),),
            EvaluationConfig(("robot",), scale, 1_000, 0),
        ),
        "VR-COACH, 30 trials of 300 steps": build_feedback_job("vr-coach", 300 * scale),
        "Deep TAMER, 30 trials of 300 steps": build_feedback_job("deep-tamer", 300 * scale),
        "The auto-encoder, 200 frames": pretraining.spec,
    }


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    policy = build_training_job("pong", 3_000_000).run({}).files[POLICY_ARTIFACT]
    inputs = dict.fromkeys([POLICY_ARTIFACT, PLAYER, OPPONENT], policy)
    small, large = map(build_jobs, SCALES)
    print(f"{'':44}{'small':>8}{'x10':>8}")
    for label, job in small.items():
        # Warm up, so that lazy imports are not timed.
        job.run(inputs)
        times = (spec.run(inputs).cpu_seconds for spec in (job, large[label]))
        print(f"{label:44}{''.join(f'{seconds:8.2f}' for seconds in times)}", flush=True)


if __name__ == "__main__":
    main()
