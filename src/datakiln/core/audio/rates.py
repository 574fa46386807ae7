"""Whether a clip that a user's function gives still has its field's sample rate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from datakiln.core.schema import Array, Field


def doubt_about_rate(name: str, field: Field, old: Any, given: Mapping[str, Any]) -> str | None:
    """Why `fields` has to give the rate, if the function gave `given` for a sample."""
    rate = field.meta.get("sample_rate")
    if field.kind != "audio" or not rate:
        return None
    cure = f"Give its rate, as in `fields: {{{name}: {{kind: audio, sample_rate: %s}}}}`"
    for key in (f"{name}_rate", "sample_rate", "sampling_rate", "sr"):
        if isinstance(stated := given.get(key), int | float | np.number) and stated != rate:
            return f"was at {rate} Hz, and now {key} is {stated:g}. {cure % int(stated)}"
    olds, news = (old, given[name]) if field.depth else ([old], [given[name]])
    if all(any(_keeps_time(each, new) for each in olds) for new in _listed(news)):
        return None
    return (
        f"has another length, so it may no longer be at {rate} Hz. {cure % rate}, or the kind "
        "float32 if it is no sound any more"
    )


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | np.ndarray) else []


def _keeps_time(old: Any, new: Any) -> bool:
    """Whether it is as long as it was, or was only cut or padded."""
    if not isinstance(old, np.ndarray) or len(_listed(new)) in (0, len(old)):
        return True
    try:
        before, after = _without_silence(old), _without_silence(np.asarray(new, old.dtype))
    except (TypeError, ValueError):
        return True  # no numbers, which storing it will say
    return after in before or before in after


def _without_silence(samples: Array) -> bytes:
    return np.trim_zeros(samples.ravel()).tobytes()
