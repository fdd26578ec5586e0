"""The tasks of the feedback paper, as Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register("evo/Navigation-v0", "workers.tasks.navigation:Navigation", max_episode_steps=200)
gymnasium.register("evo/Malmo-v0", "workers.tasks.malmo:Malmo", max_episode_steps=200, nondeterministic=True)
gymnasium.register("evo/Bowling-v0", "workers.tasks.bowling:Bowling")
