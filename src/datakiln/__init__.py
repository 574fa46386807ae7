"""make for ML datasets. What this module and `datakiln.clrs` export is public."""

from typing import TYPE_CHECKING

from datakiln.core.errors import KilnError
from datakiln.core.packaged import SNAKEFILE

if TYPE_CHECKING:
    from datakiln.reader.dataset import Dataset, open

__all__ = ["SNAKEFILE", "Dataset", "KilnError", "open"]


def __getattr__(name: str) -> object:
    """The reader is imported on first use, since every job and command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'datakiln' has no attribute {name!r}")
    from datakiln.reader import dataset

    return getattr(dataset, name)


def __dir__() -> list[str]:
    return __all__
