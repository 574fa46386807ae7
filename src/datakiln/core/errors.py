"""Errors that a user can act on, and the wording that they share."""

import difflib
import importlib.util
import re
import shlex
from collections.abc import Iterable, Sequence


class KilnError(Exception):
    """A problem with a config, an input or an output. A build shows it without a traceback.

    Examples:
        >>> try:
        ...     datakiln.open("results/digits", "holiday")
        ... except datakiln.KilnError:
        ...     print("no such split")
        no such split
    """


def without_controls(text: str) -> str:
    """File names and cells can hold characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def closest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that `word` may have meant."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggest(word: object, choices: Iterable[str]) -> str:
    """Say what `word` may have meant, or list the choices when none is close."""
    names = sorted(set(choices))
    meant = closest(word, names)
    return f"did you mean {meant}?" if meant else f"choose from {abridge(names, 30)}"


def abridge(items: Sequence[object], limit: int = 10) -> str:
    """Join the first `limit` items, and count the rest."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def human_size(count: float) -> str:
    """A byte count as a person reads it."""
    import humanize

    return humanize.naturalsize(count)


def require(module: str, extra: str, purpose: str) -> None:
    """Fail with the cure if an optional dependency is absent. This does not import it."""
    if importlib.util.find_spec(module) is None:
        command = shlex.join(["pip", "install", *(_packages_of(extra) or [module])])
        raise KilnError(f"{purpose} needs {module}, which is not installed. Run: {command}")


def require_bucket(scheme: str, purpose: str) -> None:
    """The same for the library through which fsspec reaches this kind of bucket."""
    if scheme == "s3":
        require("s3fs", "s3", purpose)
    elif scheme in ("gs", "gcs"):
        require("gcsfs", "gcs", purpose)


def _packages_of(extra: str) -> list[str]:
    """An extra's own requirements, which can be installed wherever datakiln came from."""
    from importlib import metadata

    try:
        lines = metadata.requires("datakiln") or []
    except metadata.PackageNotFoundError:
        return []
    marker = re.compile(f"extra == ['\"]{re.escape(extra)}['\"]")
    return [line.partition(";")[0].strip() for line in lines if marker.search(line)]
