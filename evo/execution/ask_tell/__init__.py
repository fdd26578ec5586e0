"""`evo.Search`: a search whose trials the user runs."""
