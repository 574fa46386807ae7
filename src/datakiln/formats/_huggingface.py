"""Tells Hugging Face `datasets` which shards each split has, and in what order.

Left to guess from file names, it merges some splits, drops others and reads shard 10 before 2.
"""

import json
from collections.abc import Sequence

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest

_FILE = ".huggingface.yaml"
_CUSTOM = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
"""The names that it gives when left to guess. Here each goes to the first of its splits alone."""


def list_splits(manifests: Sequence[Manifest]) -> dict[str, bytes]:
    """The file for one config, by its path below the format's folder."""
    # Builds of format version 1, whose recipes have no `versions`, are whole without it.
    if not any("versions" in manifest.recipe for manifest in manifests):
        return {}
    names = _names([manifest.split_id.split for manifest in manifests])
    files = [
        {"split": name, "path": [f"{each.split_id.split}/{shard.name}" for shard in each.shards]}
        for name, each in zip(names, manifests, strict=True)
    ]
    # Its cache goes by this file and the folder's last name, so other data needs another file.
    data = digest([shard.sha256 for each in manifests for shard in each.shards])
    entry = {"config_name": "default", "description": data, "data_files": files}
    content = json.dumps({"configs": [entry]}, indent=1)  # JSON is YAML too, and quicker to write
    config = manifests[0].split_id.config
    return {f"{config}/{_FILE}" if config else _FILE: f"{content}\n".encode()}


def _names(splits: list[str]) -> list[str]:
    """Names that it accepts, all different."""
    renamed = {"all": "all_samples"}  # a word that it keeps for itself
    for usual, spellings in _CUSTOM.items():
        if present := [split for split in spellings if split in splits]:
            renamed[present[0]] = usual
    names: list[str] = []
    for split in splits:
        name = renamed.get(split, split).replace("-", "_")
        while name in names or (name != split and name in splits):
            name += "_"
        names.append(name)
    return names
