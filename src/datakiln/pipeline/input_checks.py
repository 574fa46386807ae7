"""Inputs that stand for other files: a manifest for its shards, an archive for its members."""

from collections.abc import Iterable
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import MANIFEST
from datakiln.core.options import Folders
from datakiln.core.system.archives import without_ending
from datakiln.core.system.inputs import InputFiles
from datakiln.core.system.unpacked import discard_if_touched
from datakiln.core.system.walk import UNPACKED
from datakiln.reader import integrity


def check_inputs(inputs: Iterable[InputFiles], folders: Folders) -> None:
    """Before a scan, which would pass damage on under the digest of what is sound."""
    has_unpacked = (folders.downloads / UNPACKED).is_dir()
    for path in (path for each in inputs for path in each.paths.values()):
        if path.endswith(MANIFEST):
            _check_split(Path(path).parents[1])
        elif has_unpacked and without_ending(path) != path:
            discard_if_touched(path, folders.downloads)


def _check_split(folder: Path) -> None:
    manifest = integrity.read_or_none(folder)
    if manifest and (damage := integrity.find_damage(folder, manifest)):
        name, problem = min(damage.items())
        raise KilnError(
            f"{folder / name} {problem}. The next build of {manifest.split_id.dataset} mends it."
        )
