"""The exported files that do not depend on the environment, as working modules that do not import evo.

An export replaces the definitions that depend on the run, and copies the rest.
"""
