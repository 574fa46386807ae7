"""Who made a dataset, and on what terms it may be used."""

from collections.abc import Mapping

from datakiln.config import DatasetSpec
from datakiln.core.manifest import Manifest

_CREDITS = ("description", "license", "citation", "creator", "url", "date_published")


def given_credits(spec: DatasetSpec) -> dict[str, str | None]:
    return {name: getattr(spec, name) for name in _CREDITS}


def find_credits(given: Mapping[str, str | None], manifest: Manifest) -> dict[str, str]:
    """What the config gives, or else the source."""
    found = {name: given.get(name) or manifest.about.get(name) for name in _CREDITS}
    return {name: str(value) for name, value in found.items() if value}
