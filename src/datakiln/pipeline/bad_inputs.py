"""How inputs that are left out are listed."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence

from datakiln.core.errors import KilnError, plural
from datakiln.core.schema import Json
from datakiln.core.system.store import write_file
from datakiln.pipeline.job import STATE

_ALL_UP_TO = 30
_CAUSES, _OF_EACH = 8, 5
_PARTICULARS = re.compile(r"\d+|'[^']*'|\"[^\"]*\"")


def refusal(dataset: str, rejected: Sequence[Json]) -> KilnError:
    """The one error for all bad inputs. It shows a few of each cause, and a file has the rest."""
    count = plural(len(rejected), "input")
    head = f"{count} cannot be used. Fix or remove them, or set `on_error: skip` to go without."
    shown = rejected if len(rejected) <= _ALL_UP_TO else _examples(rejected)
    lines = [f"  {_line(entry)}" for entry in shown]
    if len(shown) < len(rejected):
        file = STATE / "rejected" / f"{dataset}.txt"
        listing = "".join(f"{_line(entry)}\n" for entry in rejected)
        with contextlib.suppress(OSError):
            write_file(file, listing.encode(errors="backslashreplace"))
        lines.append(f"  and {len(rejected) - len(shown):,} more. {file} lists them all.")
    return KilnError("\n".join([head, *lines]))


def _examples(rejected: Sequence[Json]) -> list[Json]:
    by_cause = defaultdict(list)
    for entry in rejected:
        by_cause[_PARTICULARS.sub("", entry["reason"])].append(entry)
    commonest = sorted(by_cause.values(), key=len, reverse=True)[:_CAUSES]
    return [entry for entries in commonest for entry in entries[:_OF_EACH]]


def _line(entry: Json) -> str:
    return f"{entry['input']}: {entry['reason']}"
