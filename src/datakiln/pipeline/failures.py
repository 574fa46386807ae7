"""Samples that were skipped since a user's function raised. Each build tries them again."""

import json
import re

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.core.system.store import read_json, write_file
from datakiln.pipeline.recipes import SplitRecipe

_RAISED = re.compile(r"(?:a piece of it: )?[^:\n]+:[\w.]+ raised (\w+)")
_OF_THE_DATA = frozenset(
    {
        *("AssertionError", "AttributeError", "IndexError", "KeyError", "TypeError", "ValueError"),
        *("FileNotFoundError", "UnicodeDecodeError", "UnidentifiedImageError", "ZeroDivisionError"),
        *("BadZipFile", "DecompressionBombError", "JSONDecodeError", "OverflowError"),
        *("EmptyDataError", "LibsndfileError", "ParseError", "ParserError", "UnicodeEncodeError"),
    }
)
"""Once such an error has come twice alike, it is the sample's own. Any other may yet pass."""


def is_raised(reason: str) -> bool:
    return bool(_RAISED.match(reason))


def due(recipe: SplitRecipe, manifest: Manifest | None, run: str = "") -> int:
    """How many samples of a built split are to be tried again. One try a `run` is enough."""
    if not (failures := _failures(recipe, manifest)):
        return 0
    last = read_json(recipe.scan.cache(f"failures of {recipe.lock}"))
    if last.get("failures") != digest(failures):
        return len(failures)
    kinds = {found[1] for each in failures if (found := _RAISED.match(each["reason"]))}
    is_settled = last["again"] and kinds <= _OF_THE_DATA
    return 0 if is_settled or (run and last["run"] == run) else len(failures)


def note(recipe: SplitRecipe, manifest: Manifest, run: str) -> None:
    file = recipe.scan.cache(f"failures of {recipe.lock}")
    if failures := _failures(recipe, manifest):
        again = read_json(file).get("failures") == digest(failures)
        tried = {"failures": digest(failures), "again": again, "run": run}
        write_file(file, json.dumps(tried).encode())
    else:
        file.unlink(missing_ok=True)


def _failures(recipe: SplitRecipe, manifest: Manifest | None) -> list[Json]:
    rejected = manifest.rejected if manifest and recipe.scan.recorded else []
    return [each for each in rejected if is_raised(each["reason"])]
