"""Which files of a folder may be images, by their names alone."""

import os

from datakiln.core.options import Folders
from datakiln.core.system.walk import printable, walk
from datakiln.sources._folders.source import Candidates, ending_of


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


def find(path: str, folders: Folders) -> Candidates:
    """The candidates in a folder, or the one file that `path` is."""
    if os.path.isfile(path):
        return Candidates({printable(os.path.basename(path)): path})
    listing = walk(path, folders)
    found = Candidates({}, listing.problems, listing.clutter, listing.top_folders)
    for name, file in listing.files.items():
        ending = ending_of(name)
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
    return ending_of(name) in _IMAGES
