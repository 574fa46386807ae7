"""Errors that a user can act on, and the wording that they share."""

import difflib
import importlib.util
from collections.abc import Iterable, Sequence


class KilnError(Exception):
    """A problem with a config, an input or an output. It is shown without a traceback."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Say what `word` may have meant, or list the choices when none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    if close:
        return f"did you mean {by_lower[close[0]]}?"
    return f"choose from {some(sorted(by_lower.values()), 30)}"


def some(items: Sequence[object], limit: int = 10) -> str:
    """Join the first `limit` items, and count the rest."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def human_size(count: float) -> str:
    """A byte count as a person reads it."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def require(module: str, extra: str, purpose: str) -> None:
    """Fail with the cure if an optional dependency is absent. This does not import it."""
    if importlib.util.find_spec(module) is None:
        raise KilnError(
            f"{purpose} needs {module}, which is not installed. In the datakiln checkout, run: "
            f'pip install -c constraints.txt -e ".[{extra}]"'
        )
