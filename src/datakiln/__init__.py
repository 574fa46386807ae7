"""make for ML datasets. What this module and `datakiln.clrs` export is public."""

from datakiln.errors import KilnError
from datakiln.packaged import SNAKEFILE
from datakiln.reader import Dataset, open

__all__ = ["SNAKEFILE", "Dataset", "KilnError", "open"]
