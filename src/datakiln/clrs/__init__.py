"""The CLRS benchmark in the structures of dm-clrs, on NumPy alone."""

from datakiln.clrs.batches import create_chunked_dataset, create_dataset
from datakiln.clrs.chunks import chunkify
from datakiln.clrs.feedback import DataPoint, Features, FeaturesChunked, Feedback
from datakiln.clrs.fresh import sample_batches
from datakiln.clrs.own import algorithm
from datakiln.clrs.preprocessors import (
    process_permutations,
    process_pred_as_input,
    process_random_pos,
)
from datakiln.clrs.specs import SPECS

__all__ = [
    "SPECS",
    "DataPoint",
    "Features",
    "FeaturesChunked",
    "Feedback",
    "algorithm",
    "chunkify",
    "create_chunked_dataset",
    "create_dataset",
    "process_permutations",
    "process_pred_as_input",
    "process_random_pos",
    "sample_batches",
]
