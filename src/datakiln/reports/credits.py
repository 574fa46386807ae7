"""Who made a dataset, and on what terms it may be used."""

from collections.abc import Mapping

from datakiln.config import DatasetSpec
from datakiln.core.manifest import Manifest


def given_credits(spec: DatasetSpec) -> dict[str, str | None]:
    return {"description": spec.description, "license": spec.license, "citation": spec.citation}


def find_credits(given: Mapping[str, str | None], manifest: Manifest) -> dict[str, str]:
    """The description, licence, citation and address that the config gives, or else the source."""
    found = {name: given.get(name) or manifest.about.get(name) for name in (*given, "url")}
    return {name: str(value) for name, value in found.items() if value}
