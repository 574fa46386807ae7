"""The scan of `masks:`. Each image gets its mask, and a file without its partner is bad."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.overlays import masks
from datakiln.core.overlays.frames import EXIF, Overlays, photo_geometry
from datakiln.core.schema import IMAGE, Array, Batch, Json, Schema
from datakiln.core.system.archives import unpack, without_ending
from datakiln.sources._folders.inventory import Folder
from datakiln.sources._split_names import as_mapping
from datakiln.sources._surveys import survey_files
from datakiln.sources.base import Scan
from datakiln.sources.images import files, pairs

MASK = "mask"
MASK_NAME, MASK_DIGEST = "_mask_name", "_mask_digest"


def survey_masks(scan: Scan, paths: Mapping[str, str], max_pixels: int) -> dict[str, Any]:
    return survey_files(scan, paths, functools.partial(masks.survey, max_pixels), "mask ")


def _geometry(path: str) -> Json:
    with open(path, "rb") as file:
        *size, orientation = photo_geometry(file)
    return {"size": size, "orientation": orientation}


@dataclasses.dataclass
class _Mask:
    name: str
    digest: str
    survey: Any
    """What a look into the file has shown, or as text why it is bad."""
    exif: Array | None = None


class MaskPairs:
    def __init__(
        self,
        scan: Scan,
        images: Sequence[Folder],
        roots: Mapping[str, Folder],
        max_pixels: int,
        overlays: Overlays,
    ) -> None:
        """`roots` has each split's masks. Splits with one folder of masks share its `Folder`."""
        self._scan, self._max_pixels, self._overlays = scan, max_pixels, overlays
        self.splits = frozenset(roots)
        self._groups = [
            (root, [each for each in images if roots.get(each.entry.split) is root])
            for root in {id(root): root for root in roots.values()}.values()
        ]
        self._masks: dict[tuple[Any, str], _Mask] = {}
        for root, _ in self._groups:
            for folder in images:
                self._divide(folder, root)

    def _divide(self, images: Folder, root: Folder) -> None:
        """Where the two folders overlap, make each file either an image or a mask."""
        image_top, mask_top = (
            Path(os.path.abspath(unpack(each.entry.path, self._scan.folders)))
            for each in (images, root)
        )
        if mask_top == image_top:
            own = {name for name in root.found.files if pairs.named_as_mask(name)}
            _forget(images, own)
            _forget(root, {*root.found.files, *root.bad} - own)
        for inner, outer, folder in ((mask_top, image_top, images), (image_top, mask_top, root)):
            if inner != outer and inner.is_relative_to(outer):
                start = f"{inner.relative_to(outer)}/"
                _forget(folder, {n for n in (*folder.digests, *folder.bad) if n.startswith(start)})

    def settle(self, schema: Schema) -> Schema:
        """Reject the files that make no good pair, and give the schema with the masks."""
        for root, folders in self._groups:
            self._pair(root, folders)
        surveys = [each.survey for each in self._masks.values()]
        field = masks.field_for([each for each in surveys if not isinstance(each, str)])
        schema = schema | {MASK: field}
        for folder in (folder for _, folders in self._groups for folder in folders):
            self._compare(folder, schema)
        return self._overlays.settle(schema)

    def _pair(self, root: Folder, folders: list[Folder]) -> None:
        surveys = survey_masks(self._scan, root.paths, self._max_pixels)
        found = {name: surveys[digest] for name, digest in root.digests.items()} | root.bad
        names = [n for n, each in found.items() if files.named_as_image(n) or type(each) is dict]
        if not names:
            raise KilnError(f"{root.entry.path} holds no masks. Check `masks`.")
        images = [(folder, name) for folder in folders for name in (*folder.samples, *folder.bad)]
        matched = pairs.pair(
            [pairs.File(_last_name(f), f.entry.prefix + name) for f, name in images],
            [pairs.File("", name) for name in names],
        )
        if not matched.masks and not matched.rivals:
            raise KilnError(
                f"no mask in {root.entry.path} is named after an image: it holds "
                f"{abridge(names, 3)}, "
                f"and the images are {abridge([name for _, name in images], 3)}. The mask of a.jpg "
                "is a.png or a_mask.png. For other names, list the pairs in a `source: table`."
            )
        paired = [*matched.masks, *(at for these, _ in matched.rivals for at in these)]
        served = {images[at][0].entry.split for at in paired}
        if bare := sorted({each.entry.split for each in folders} - served):
            others = as_mapping(dict.fromkeys(sorted(served), root.entry.path))
            raise KilnError(
                f"{root.entry.path} has no mask for any image of {abridge(bare)}. If that is as it "
                f"should be, name only the other splits, as in `masks: {others}`."
            )
        reasons: dict[int, str] = {}
        used = set(matched.masks.values())
        for these, those in matched.rivals:
            rivals = [*(images[at][1] for at in these), *(names[at] for at in those)]
            reason = f"its mask is in doubt, since {abridge(rivals, 5)} share a stem: rename one"
            reasons |= dict.fromkeys(these, reason)
            used.update(those)
        for at, (folder, name) in enumerate(images):
            if name in folder.samples and at in matched.masks:
                mask = names[matched.masks[at]]
                self._masks[folder.entry, name] = _Mask(
                    mask, root.digests.get(mask, ""), found[mask]
                )
            elif name in folder.samples:
                folder.reject(name, reasons.get(at, "it has no mask: add one of its name"))
        split = folders[0].entry.split
        for name in (name for at, name in enumerate(names) if at not in used):
            shown = f"{split}/masks/{name}" if len(self._groups) > 1 else f"masks/{name}"
            self._scan.reject(split, shown, "it is a mask with no image: add that, or delete this")

    def _compare(self, folder: Folder, schema: Schema) -> None:
        """Hold each mask against its image, and against the other masks."""
        names = list(folder.samples)
        digests = [folder.digests[name] for name in names]
        paths = {digest: folder.found.files[n] for n, digest in zip(names, digests, strict=True)}
        sizes = survey_files(self._scan, paths, _geometry, "size ")
        own = [self._masks[folder.entry, name] for name in names]
        faults: dict[int, str] = {}
        for row, mask in enumerate(own):
            is_bad = isinstance(mask.survey, str)
            if reason := mask.survey if is_bad else masks.misfit(mask.survey, schema[MASK]):
                faults[row] = f"its mask {mask.name}: {reason}"
            elif isinstance(sizes[digests[row]], str):
                faults[row] = sizes[digests[row]]
        values = {IMAGE: [sizes[each] for each in digests], MASK: [each.survey for each in own]}
        exif = self._overlays.see(schema, names, values, faults).get(EXIF)
        for row, mask in enumerate(own):
            mask.exif = np.zeros(4, np.int64) if exif is None else exif[row]
        for row, reason in faults.items():
            folder.reject(names[row], reason)

    def columns(self, folder: Folder, names: list[str]) -> Batch:
        if folder.entry.split not in self.splits:
            return {}
        own = [self._masks[folder.entry, name] for name in names]
        return {
            MASK_NAME: [each.name for each in own],
            MASK_DIGEST: [each.digest for each in own],
            EXIF: np.array([each.exif for each in own], np.int64),
        }


def _forget(folder: Folder, names: set[str]) -> None:
    """Take out files that belong to the other side, and the top folders that held only those."""
    for name in names:
        folder.digests.pop(name, None)
        folder.bad.pop(name, None)
    gone = {name.partition("/")[0] for name in names}
    tops = [top for top in folder.found.top_folders if top not in gone]
    folder.found = dataclasses.replace(folder.found, top_folders=tops)


def _last_name(folder: Folder) -> str:
    return without_ending(os.path.basename(os.path.normpath(folder.entry.path)))
