"""`evo teach`: an interactive session in which a human gives feedback to an agent in a browser."""
