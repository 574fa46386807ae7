"""Which files of a folder may be images, by their names alone."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence

from datakiln.core.options import Folders
from datakiln.core.system.walk import Listing, printable, walk


def _endings(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


_IMAGES = _endings(
    "jpg jpeg jpe jfif mpo png apng webp bmp tif tiff gif ppm pgm pbm pnm avif jp2 j2k qoi",
    "heic heif hif",
    # These cannot be read, but are images all the same, so passing over them would lose samples.
    "jxl svg psd eps exr hdr tga ico pcx dcm",
)
_CAMERA_RAW = _endings("dng cr2 cr3 nef arw orf raf rw2 pef srw")
_OTHERS = _endings(
    "txt md rst csv tsv json jsonl xml xmp aae yaml yml toml ini cfg html htm log lock pdf doc",
    "docx xls xlsx py pyc ipynb sh db sqlite npy npz mat pkl pt pth h5 parquet tfrecord",
    "zip tar gz tgz bz2 xz 7z rar mp4 mov avi mkv webm mp3 wav flac",
)


@dataclasses.dataclass
class Candidates(Listing):
    """A listing whose `files` are named as images, or have an ending that tells nothing."""

    others: list[str] = dataclasses.field(default_factory=list)


def find(path: str, folders: Folders) -> Candidates:
    """The candidates in a folder, or the one file that `path` is."""
    if os.path.isfile(path):
        return Candidates({printable(os.path.basename(path)): path})
    listing = walk(path, folders)
    found = Candidates({}, listing.problems, listing.clutter, listing.top_folders)
    for name, file in listing.files.items():
        ending = _ending(name)
        if ending in _OTHERS:
            found.others.append(name)
        elif ending in _CAMERA_RAW:  # most open as a TIFF, which would give only their thumbnail
            found.problems[name] = "a camera's raw file: export it as JPEG, PNG or TIFF"
        else:
            found.files[name] = file
    return found


def named_as_heic(name: str) -> bool:
    return name[-5:].lower().endswith((".heic", ".heif", ".hif"))


def named_as_image(name: str) -> bool:
    return _ending(name) in _IMAGES


def _ending(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return ending.lower() if dot else ""


def mean_size(paths: Sequence[str]) -> int:
    """A guess from a few of the files."""
    sizes = []
    for path in paths[:: len(paths) // 64 + 1]:
        with contextlib.suppress(OSError):
            sizes.append(os.path.getsize(path))
    return sum(sizes) // max(len(sizes), 1)
