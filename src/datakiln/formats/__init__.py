"""How shards lie on disk. Each module here exports an instance of its `Format` as `FORMAT`."""

from datakiln.core import discovery
from datakiln.core.errors import KilnError, suggest
from datakiln.formats.base import KEY, Format, as_written

__all__ = ["KEY", "Format", "as_written", "get_format"]


def get_format(name: str) -> Format:
    known = discovery.names("formats")
    if name not in known:
        raise KilnError(f"unknown format {name!r}: {suggest(name, known)}")
    found: Format = discovery.member("formats", name, "FORMAT")
    return found
