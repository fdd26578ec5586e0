"""`evo report`: Python builds the context, `templates/` render text and tables, `scripts/` draw charts."""
