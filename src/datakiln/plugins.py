"""What a package needs to add a source, a step or a format. docs/plugins.md has the contract."""

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders, LocalPath
from datakiln.core.schema import Batch, Field, Schema
from datakiln.core.work import Work
from datakiln.formats.base import Format, ShardReader
from datakiln.sources.base import Layout, Scan, Source
from datakiln.transforms.base import Transform

__all__ = [
    "Batch",
    "Field",
    "Folders",
    "Format",
    "KilnError",
    "Layout",
    "LocalPath",
    "Scan",
    "Schema",
    "ShardReader",
    "Source",
    "Transform",
    "Work",
]
