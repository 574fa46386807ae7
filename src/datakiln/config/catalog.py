"""The `tfds_catalog` key of the config."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import pydantic

from datakiln.core.options import LocalPath, Options

NAME = re.compile(
    r"(?P<name>\w+)(?:/(?P<config>\w[\w.=+,-]*?))??(?:[:/](?P<version>\d+\.\d+\.\d+))?", re.ASCII
)


class CatalogOptions(Options):
    """A figure for each dataset that TensorFlow Datasets has already prepared."""

    data_dir: LocalPath | None = pydantic.Field(
        None,
        description="The TFDS data folder, which is only read. The default is TFDS's own: "
        "`$TFDS_DATA_DIR`, or else `~/tensorflow_datasets`.",
    )
    datasets: Literal["all"] | list[str] = pydantic.Field(
        "all",
        description="`all` for every dataset in the folder, or a list of `name`, `name/config` "
        "or `name/config:version`. Without a version, the newest prepared one is drawn.",
    )

    @pydantic.field_validator("datasets", mode="before")
    @classmethod
    def _check_names(cls, names: Any) -> Any:
        if names == "all":
            return names
        if not isinstance(names, list):
            raise ValueError(f"write `all`, or a list of names such as [{names or 'mnist'}]")
        for name in names:
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a name such as mnist or glue/sst2:2.0.0")
        return names

    @property
    def folder(self) -> Path:
        chosen = self.data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        return Path(chosen).expanduser()
