"""The subcommands of `evo`, one module each."""
