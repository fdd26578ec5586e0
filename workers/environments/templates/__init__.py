"""The wrappers that `evo export` writes, as working modules. Of evo's code, they import only each other.

They compute the same features and observations as `workers.environments.adapters`.
"""

REWARD_TEMPLATE = f"{__name__}.reward"
VIEW_TEMPLATE = f"{__name__}.view"
PIXEL_VIEW_TEMPLATE = f"{__name__}.pixels"
