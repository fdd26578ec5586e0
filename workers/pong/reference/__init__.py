"""The reference Pong envs: `ALE/Pong-v5` against the robot, and PettingZoo's `pong_v3` otherwise."""
