"""The config models, and how configs are loaded, overridden and validated."""
