"""config.yaml, read and checked."""

from datakiln.config.check import check_config, load_config
from datakiln.config.models import Config, DatasetSpec

__all__ = ["Config", "DatasetSpec", "check_config", "load_config"]
