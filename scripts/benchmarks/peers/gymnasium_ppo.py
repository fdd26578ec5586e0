"""PPO of Stable-Baselines3 or SBX on a Gymnasium environment, or the bare environment with random actions.

    python -m scripts.benchmarks.peers.gymnasium_ppo {stable_baselines3,sbx,bare} ENV_ID [WORKLOAD]

It prints steps per CPU second, at the best of `NUM_ENVS`. The peers do not normalize, which favors them.
"""

import json
import sys
from importlib import import_module

import gymnasium

from scripts.benchmarks.peers.workload import MEASUREMENT_SECONDS, ROLLOUT_STEPS, PPOWorkload, measure_rate

NUM_ENVS = (16, 64)


def build_ppo_trainer(library, env_id, workload, num_envs):
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    policy_options = {"net_arch": list(workload.hidden)}
    if library == "stable_baselines3":
        policy_options["optimizer_kwargs"] = {"fused": True, "eps": 1e-5}
    model = import_module(library).PPO(
        "MlpPolicy",
        DummyVecEnv([lambda: gymnasium.make(env_id, disable_env_checker=True)] * num_envs),
        n_steps=ROLLOUT_STEPS // num_envs,
        batch_size=workload.batch,
        n_epochs=workload.n_epochs,
        policy_kwargs=policy_options,
        seed=0,
    )

    def train():
        model.learn(ROLLOUT_STEPS, reset_num_timesteps=False)
        return ROLLOUT_STEPS

    return train


def build_random_stepper(env_id):
    env = gymnasium.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(ROLLOUT_STEPS)]

    def step_through_actions():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return step_through_actions


def main():
    library, env_id, *fields = sys.argv[1:]
    workload = PPOWorkload(**json.loads(fields[0])) if fields else PPOWorkload()
    if library == "bare":
        trainers = [build_random_stepper(env_id)]
    else:
        trainers = [build_ppo_trainer(library, env_id, workload, num_envs) for num_envs in NUM_ENVS]
    for train in trainers:
        # The first call may compile.
        train()
    print(round(max(measure_rate(train, MEASUREMENT_SECONDS) for train in trainers)))


if __name__ == "__main__":
    main()
