"""make for ML datasets. What this module and `datakiln.clrs` export is public."""

from datakiln.core.errors import KilnError
from datakiln.core.packaged import SNAKEFILE
from datakiln.reading.dataset import Dataset, open

__all__ = ["SNAKEFILE", "Dataset", "KilnError", "open"]
