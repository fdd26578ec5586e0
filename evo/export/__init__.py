"""Writes rewards and policies as files that do not depend on evo."""
