"""The classic image sets, read by torchvision's own loaders."""

import dataclasses
import gzip
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pydantic

from datakiln.core.errors import KilnError, require, suggest
from datakiln.core.fingerprint import digest
from datakiln.core.options import Estimate, Folders, LocalPath, Prerequisite
from datakiln.core.schema import Array, Field, Kind, label_field
from datakiln.core.system.download import Mirror, Remote, download
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import write_file
from datakiln.sources.base import Layout, Scan, Source

_BATCH = 4096


@dataclasses.dataclass(frozen=True)
class Archive:
    """A published file, and the files in it that the loader reads, all by path below the root."""

    remote: Remote
    path: str
    members: tuple[str, ...]
    split: str | None = None
    """The one split that needs it, if the others do not."""


@dataclasses.dataclass(frozen=True)
class Known:
    """What planning and fetching need, which torchvision would take five seconds to tell."""

    archives: tuple[Archive, ...]
    samples: dict[str, int]
    pixels: int
    url: str


def _remote(name: str, md5: str, *hosts: str) -> Remote:
    return Remote(name, tuple(host + name for host in hosts), md5, "md5")


def _mnist(name: str, url: str, hosts: list[str], md5s: str) -> Known:
    stems = [f"{s}-{k}-ubyte" for s in ("train", "t10k") for k in ("images-idx3", "labels-idx1")]
    archives = (
        Archive(
            _remote(f"{stem}.gz", md5, *hosts), f"{name}/raw/{stem}.gz", (f"{name}/raw/{stem}",)
        )
        for stem, md5 in zip(stems, md5s.split(), strict=True)
    )
    return Known(tuple(archives), {"train": 60_000, "test": 10_000}, 28 * 28, url)


def _cifar(name: str, md5: str, folder: str, files: list[str]) -> Known:
    host = "https://www.cs.toronto.edu/~kriz/"
    archive = Archive(_remote(name, md5, host), name, tuple(f"{folder}/{file}" for file in files))
    return Known((archive,), {"train": 50_000, "test": 10_000}, 32 * 32 * 3, host + "cifar.html")


def _svhn(**md5s: str) -> Known:
    host = "http://ufldl.stanford.edu/housenumbers/"
    names = {split: f"{split}_32x32.mat" for split in md5s}
    archives = (Archive(_remote(n, md5s[s], host), n, (n,), s) for s, n in names.items())
    samples = {"train": 73_257, "test": 26_032, "extra": 531_131}
    return Known(tuple(archives), samples, 32 * 32 * 3, host)


KNOWN = {
    "CIFAR10": _cifar(
        "cifar-10-python.tar.gz",
        "c58f30108f718f92721af3b95e74349a",
        "cifar-10-batches-py",
        [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta"],
    ),
    "CIFAR100": _cifar(
        "cifar-100-python.tar.gz",
        "eb9058c3a382ffc7106e4002c42a8d85",
        "cifar-100-python",
        ["train", "test", "meta"],
    ),
    "MNIST": _mnist(
        "MNIST",
        "http://yann.lecun.com/exdb/mnist/",
        ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"],
        """f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432
        9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c""",
    ),
    "FashionMNIST": _mnist(
        "FashionMNIST",
        "https://github.com/zalandoresearch/fashion-mnist",
        ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
        """8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe
        bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310""",
    ),
    "KMNIST": _mnist(
        "KMNIST",
        "https://github.com/rois-codh/kmnist",
        ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"],
        """bdb82020997e1d708af4cf47b453dcf7 e144d726b3acfaa3e44228e80efcd344
        5c965bf0a639b31b8f53240b1b52f4d7 7320c461ea6c1c855c0b718fb2a4b134""",
    ),
    "SVHN": _svhn(
        train="e26dedcc434d2e4c54c9b2d4a06d8373",
        test="eb5a983be6a315427106f1b164d9cef3",
        extra="a93ce644f1a588dc4d68dda5feec44a7",
    ),
}


class Torchvision(Source):
    """A classic image dataset, through torchvision's own loader."""

    name: str = pydantic.Field(description=f"One of {', '.join(KNOWN)}.")
    root: LocalPath | None = pydantic.Field(
        None,
        description="torchvision's `root`: where the files lie, or are to be downloaded. "
        "The default is `torchvision` under `downloads_dir`.",
    )
    splits: list[str] = pydantic.Field(
        ["train", "test"], min_length=1, description="The splits to build. SVHN also has `extra`."
    )
    mirror: Mirror | None = pydantic.Field(
        None, description="An address or folder that has the archives, in place of their home."
    )

    version = 1
    environment: ClassVar[str] = "torchvision"
    holds: ClassVar[frozenset[Kind] | None] = frozenset({"image", "label"})
    not_in_recipe: ClassVar[frozenset[str]] = frozenset({"root", "mirror", "splits"})

    @pydantic.field_validator("name")
    @classmethod
    def _known_name(cls, name: str) -> str:
        if name not in KNOWN:
            raise ValueError(f"unknown dataset {name!r}: {suggest(name, KNOWN)}")
        return name

    @pydantic.model_validator(mode="after")
    def _known_splits(self) -> Self:
        known = KNOWN[self.name].samples
        for split in self.splits:
            if split not in known:
                raise ValueError(f"{self.name} has no split {split!r}: {suggest(split, known)}")
        return self

    def _root(self, folders: Folders) -> Path:
        return Path(self.root) if self.root else folders.downloads / "torchvision"

    def _archives(self) -> list[Archive]:
        return [each for each in KNOWN[self.name].archives if each.split in (None, *self.splits)]

    def _absent(self, folders: Folders) -> dict[Prerequisite, Archive]:
        root = self._root(folders)
        where = f"-{digest(str(root))[:8]}" if self.root else ""
        return {
            Prerequisite(f"{self.name}-{archive.remote.name}{where}"): archive
            for archive in self._archives()
            if not all((root / member).is_file() for member in archive.members)
        }

    def needs(self, folders: Folders) -> list[Prerequisite]:
        return list(self._absent(folders))

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        if archive := self._absent(folders).get(need):
            root = self._root(folders)
            path = root / archive.path
            download(archive.remote, path, self.mirror)
            with Locks(path.parent).hold(path.name):
                _unpack(archive, root)

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(dict.fromkeys(self.splits))}

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        root = self._root(folders)
        return {name: str(root / name) for each in self._archives() for name in each.members}

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        known = KNOWN[self.name]
        size = known.samples[split] * known.pixels
        return Estimate(
            samples=known.samples[split],
            scan_seconds=5 + size / 1e8,
            memory_mb=900 + 2 * size // 10**6,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def scan(self, scan: Scan) -> None:
        require("torchvision", "torchvision", "`source: torchvision`")
        import torchvision

        scan.describe(url=KNOWN[self.name].url)
        loader = getattr(torchvision.datasets, self.name)
        for split in scan.splits:
            images, labels, classes = self._read(loader, self._root(scan.folders), split)
            image = Field("image", "uint8", images.shape[1:])
            scan.declare(split, {"image": image, "label": label_field(classes)})
            for start in range(0, len(labels), _BATCH):
                rows = slice(start, start + _BATCH)
                batch = np.ascontiguousarray(images[rows])
                scan.add(split, {"image": batch, "label": labels[rows]})

    def _read(self, loader: Any, root: Path, split: str) -> tuple[Array, Array, list[str]]:
        try:
            data = loader(root, split) if self.name == "SVHN" else loader(root, split == "train")
            return _arrays(data)
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            files = ", ".join(name for each in self._archives() for name in each.members)
            # torchvision's own cure, download=True, is not one that a config can take.
            cause = str(error).partition(". You can use")[0] or "a file has the wrong layout"
            raise KilnError(
                f"torchvision cannot read {self.name} in {root}: {cause}. One of {files} is "
                "damaged. Delete them, and the next build gets them again."
            ) from None


def _arrays(data: Any) -> tuple[Array, Array, list[str]]:
    """A loader's images as (N, H, W, C), its labels and its class names."""
    images = np.asarray(data.data)
    if hasattr(data, "labels"):  # SVHN, which has its channels first and names no classes
        images, labels, classes = images.transpose(0, 2, 3, 1), data.labels, list("0123456789")
    else:
        labels, classes = data.targets, data.classes
    labels = np.atleast_1d(np.asarray(labels)).astype(np.int64)
    if len(images) != len(labels):
        raise ValueError(f"it has {len(images):,} images and {len(labels):,} labels")
    if len(labels) and labels.max() >= len(classes):
        raise ValueError(f"it has {len(classes)} classes, and the label {labels.max()}")
    return images[..., None] if images.ndim == 3 else images, labels, classes


def _unpack(archive: Archive, root: Path) -> None:
    """Write the members that are absent, and no other."""
    path = root / archive.path
    absent = {name for name in archive.members if not (root / name).is_file()}
    if archive.path.endswith(".tar.gz"):
        with tarfile.open(path, "r|gz") as tar:
            for entry in tar:
                if entry.name in absent and (member := tar.extractfile(entry)):
                    write_file(root / entry.name, member.read())
    elif absent:
        write_file(root / absent.pop(), gzip.decompress(path.read_bytes()))


SOURCE = Torchvision
