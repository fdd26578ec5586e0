"""Default options. This module imports nothing, so that `evo --help` can show them quickly."""

DEFAULT_TOLERANCE = 0.05
"""The non-inferiority margin, as a fraction of a survivor's gain over the `zero` baseline."""

DEFAULT_EPISODE_COUNT = 30
"""The episodes per opponent of `evo verify`."""
