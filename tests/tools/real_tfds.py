"""The real TFDS as an oracle."""

import functools

import numpy as np


@functools.cache
def real_tfds():
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    return tfds


def plain(value):
    """Nested lists of Python values, with text as UTF-8, from what either library gives."""
    if hasattr(value, "to_list"):
        return plain(value.to_list())
    if hasattr(value, "numpy"):
        return plain(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list):
        return [plain(each) for each in value]
    return value.encode() if isinstance(value, str) else value


def flat(example, prefix=""):
    """An example of tf.data as plain values by joined names. An episode gives lists of steps."""
    if hasattr(example, "element_spec"):
        steps = [flat(step, prefix=prefix) for step in example]
        return {name: [step[name] for step in steps] for name in steps[0]}
    if not isinstance(example, dict):
        return {prefix[:-1]: plain(example)}
    parts = (flat(value, prefix=f"{prefix}{key}/") for key, value in example.items())
    return {name: value for part in parts for name, value in part.items()}


def rows_of(batch):
    return [
        dict(zip(batch, map(plain, row), strict=True)) for row in zip(*batch.values(), strict=True)
    ]
