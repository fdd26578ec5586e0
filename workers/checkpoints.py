"""The version of the checkpoint format."""

CHECKPOINT_FORMAT = 1
"""Increment this whenever an array in a built-in checkpoint changes its name, shape, dtype or meaning.

A run that is resumed under another value discards its checkpoints and recomputes them. Any other change to
the code keeps them.
"""
