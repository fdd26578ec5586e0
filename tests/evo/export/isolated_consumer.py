"""Steps an exported environment in a process that cannot import evo, and pickles the trajectory.

python isolated_consumer.py DIRECTORY ENV_NAME STEP_COUNT SEED

ENV_NAME is an ALE id, pong_v3, or make_game for the export's own factory.
"""

import pickle
import random
import sys
from pathlib import Path

sys.modules["evo"] = sys.modules["workers"] = None
directory, env_name, step_count, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
sys.path.insert(0, str(directory))

import policy  # noqa: E402
import reward  # noqa: E402
import view  # noqa: E402

trajectory = {"steps": [], "frames": []}
greedy_policy, rng = policy.load_policy(randomness=0), random.Random(0)


def make_recorded_pong():
    import ale_py
    from pettingzoo.atari import pong_v3

    env = pong_v3.parallel_env(auto_rom_install_path=Path(ale_py.__file__).parent)
    step = env.step

    def record_step(actions):
        trajectory["frames"].append([reward.MOVES[action] for action in actions.values()])
        return step(actions)

    env.step = record_step
    return env


def make_env():
    if env_name == "make_game":
        return reward.make_game()
    return make_recorded_pong() if env_name == "pong_v3" else reward.gymnasium.make(f"ale_py:{env_name}")


def select_actions(observation, step_index):
    """Return the greedy action and the one to take. Pong's first is a no-op, as evo's reset takes a step."""
    greedy_action, is_pong = greedy_policy(observation), env_name != "make_game"
    if is_pong and step_index == 0:
        return greedy_action, 0
    if is_pong and len(observation) < 10 and step_index % 200 < 120:
        return greedy_action, 1 if observation[7] < -0.6 else 2 if observation[7] > 0.6 else 0
    return greedy_action, rng.randrange(2) if rng.random() < 0.5 else greedy_action


def run_gymnasium(env):
    observation, trajectory["info"] = env.reset(seed=seed)
    for step_index in range(step_count):
        greedy_action, action = select_actions(observation, step_index)
        observation, step_reward, terminated, truncated, info = env.step(action)
        assert observation in env.observation_space
        done = terminated or truncated
        trajectory["steps"].append(
            [(greedy_action, action, observation, step_reward, info["features"], done)]
        )


def run_pettingzoo(env):
    observations, _ = env.reset(seed=seed)
    for step_index in range(step_count):
        choices = {agent: select_actions(observations[agent], step_index) for agent in env.agents}
        observations, rewards, _, _, infos = env.step({agent: pair[1] for agent, pair in choices.items()})
        trajectory["steps"].append(
            [
                (
                    *choices[agent],
                    observations[agent],
                    rewards[agent],
                    infos[agent]["features"],
                    not env.agents,
                )
                for agent in choices
            ]
        )


base_env = make_env()
if isinstance(base_env, reward.gymnasium.Env):
    run_gymnasium(view.GymnasiumView(reward.GymnasiumReward(base_env)))
else:
    run_pettingzoo(view.PettingZooView(reward.PettingZooReward(base_env)))
(directory / "trajectory").write_bytes(pickle.dumps(trajectory))
