"""Error messages for unknown names."""

import difflib
from collections.abc import Iterable


def format_unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return `unknown metric "marign". Did you mean "margin"?`, or list the choices if none is close."""
    choices = list(known)
    by_lowercase = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), by_lowercase, n=1)
    fix = f'Did you mean "{by_lowercase[close[0]]}"?' if close else f"Choose from: {', '.join(choices)}."
    return f'unknown {kind} "{name}". {fix}'
