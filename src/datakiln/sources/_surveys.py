"""Looks into each of a scan's files once, and remembers what it found under the file's digest."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import reads_heic
from datakiln.core.system.inputs import changed, hash_file
from datakiln.core.system.parallel import process_map
from datakiln.sources.base import Scan


class BadFile(Exception):
    """A file that cannot be used. The message is the reason, and the caller knows the name."""


def survey_files(
    scan: Scan, paths: Mapping[str, str], survey: Callable[[str], Any], purpose: str = ""
) -> dict[str, Any]:
    """By digest, as `paths` are: the JSON that `survey` gives, or as text why the file is bad.

    Surveys that may meet the same file each have a `purpose`, under which they are remembered.
    """
    purpose += "+" if reads_heic() else "-"  # a file that needed the extra gets another look

    def compute(new: list[str]) -> list[Any]:
        files = [(paths[digest], digest) for digest in (key.removeprefix(purpose) for key in new)]
        return list(process_map(functools.partial(_attempt, survey), files, scan.threads))

    digests = list(filter(None, paths))
    found = dict(
        zip(digests, scan.remember([purpose + each for each in digests], compute), strict=True)
    )
    return found | {"": "cannot be read: check its permissions"}


def _attempt(survey: Callable[[str], Any], file: tuple[str, str]) -> Any:
    path, digest = file
    try:
        return survey(path)
    except OSError as error:
        raise changed(path, error) from None
    except (BadFile, BadImage) as error:
        if hash_file(path) != digest:
            raise changed(path) from None
        return str(error)
