"""Read-only access to stored runs: what `evo.open_run` returns."""
