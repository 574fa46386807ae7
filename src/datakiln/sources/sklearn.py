"""The small datasets that come inside scikit-learn."""

from collections.abc import Mapping
from importlib import metadata
from typing import Literal

import numpy as np
import pydantic

from datakiln.core.options import Estimate, Folders
from datakiln.core.schema import Batch, Field, Schema, label_field
from datakiln.sources.base import Layout, Scan, Source

_FILES = {
    "digits": "digits.csv.gz",
    "iris": "iris.csv",
    "wine": "wine_data.csv",
    "breast_cancer": "breast_cancer.csv",
}


class Sklearn(Source):
    """A dataset that comes with scikit-learn, so nothing is downloaded."""

    version = 1

    name: Literal["digits", "iris", "wine", "breast_cancer"] = pydantic.Field(
        description="`digits` has 8 by 8 images with scikit-learn's own values, 0 to 16. The "
        "others are tables, with a field for each column."
    )

    def layout(self, folders: Folders) -> Layout:
        return {None: ("train",)}

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        file = _FILES[self.name]
        path = metadata.distribution("scikit-learn").locate_file(f"sklearn/datasets/data/{file}")
        return {file: str(path)}

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        return Estimate(samples=2000, scan_seconds=2)

    def scan(self, scan: Scan) -> None:
        from sklearn import datasets

        data = getattr(datasets, f"load_{self.name}")()
        rows: Batch
        schema: Schema
        if self.name == "digits":
            rows = {"image": data.images.astype(np.uint8)[..., None]}
            schema = {"image": Field("image", "uint8", (8, 8, 1), meta={"white": 16})}
        else:
            names = [str(name).replace("/", " per ") for name in data.feature_names]
            rows = dict(zip(names, data.data.T, strict=True))
            schema = dict.fromkeys(names, Field("tensor", "float64"))
        scan.add("train", rows | {"label": data.target.astype(np.int64)})
        scan.declare("train", schema | {"label": label_field(data.target_names)})
        scan.describe(url="https://scikit-learn.org/stable/datasets/toy_dataset.html")


SOURCE = Sklearn
