"""Lays out the real Fashion-MNIST (Zalando Research, MIT licence) from Debian's package."""

import gzip
import hashlib
import struct
from pathlib import Path

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
ABSENT = "the real Fashion-MNIST is absent: apt-get install dataset-fashion-mnist"

# The published checksums cover a name and a time in the gzip header, which Debian removes.
PUBLISHED = {
    "train-images-idx3-ubyte": (1504176606, "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
    "train-labels-idx1-ubyte": (1504176606, "25c81989df183df01b3e8a0aad5dffbe"),
    "t10k-images-idx3-ubyte": (1504176627, "bef4ecab320f06d8554ea6380940ec79"),
    "t10k-labels-idx1-ubyte": (1504176627, "bb300cfdad3c16e7a12a480ee83cd310"),
}


def lay_out(folder: Path) -> Path:
    """Fill `folder/torchvision`, a torchvision root, and `folder/archives`, as published."""
    if not DEBIAN.is_dir():
        raise RuntimeError(ABSENT)
    archives, raw = folder / "archives", folder / "torchvision/FashionMNIST/raw"
    archives.mkdir(parents=True, exist_ok=True)
    raw.mkdir(parents=True, exist_ok=True)
    for name, (time, md5) in PUBLISHED.items():
        bare = (DEBIAN / f"{name}.gz").read_bytes()
        header = b"\x1f\x8b\x08\x08" + struct.pack("<I", time) + bare[8:10] + name.encode() + b"\0"
        archive = header + bare[10:]
        if hashlib.md5(archive).hexdigest() != md5:
            raise RuntimeError(f"{name}.gz does not match its published checksum")
        (archives / f"{name}.gz").write_bytes(archive)
        (raw / name).write_bytes(gzip.decompress(archive))
    return folder
