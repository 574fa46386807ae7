"""Images as the page embeds them."""

import base64
import contextlib
import dataclasses
import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from datakiln.core.images.thumbnails import displayable
from datakiln.core.schema import Array, Field
from datakiln.reports.html.freshness import read_if_there

_SAMPLE_SIDE = 320
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


@dataclasses.dataclass(frozen=True)
class Picture:
    webp: bytes

    @property
    def url(self) -> str:
        return f"data:image/webp;base64,{base64.b64encode(self.webp).decode()}"

    @property
    def size(self) -> tuple[int, int]:
        with Image.open(io.BytesIO(self.webp)) as image:
            return image.size


def sample_picture(value: Array | bytes, field: Field) -> Picture | None:
    """None if the value is no image that can be shown."""
    try:
        if isinstance(value, bytes):
            return _reduce(Image.open(io.BytesIO(value)), _SAMPLE_SIDE)
        return _reduce(Image.fromarray(displayable(value[None], field)[0]), _SAMPLE_SIDE)
    except _UNREADABLE:
        return None


def figure_pictures(paths: Sequence[str], cache: Path, threads: int) -> list[Picture | None]:
    """The more figures there are, the smaller each is, so that the page stays light."""
    side = 1600 if len(paths) <= 20 else 1100 if len(paths) <= 100 else 480
    cache.mkdir(parents=True, exist_ok=True)
    unused = set(cache.iterdir())

    def picture(path: str) -> Picture | None:
        if (data := read_if_there(path)) is None:
            return None
        saved = cache / f"{hashlib.sha256(data).hexdigest()}-{side}.webp"
        unused.discard(saved)
        with contextlib.suppress(OSError), Image.open(saved):  # refuses a file that is cut short
            return Picture(saved.read_bytes())
        try:
            made = _reduce(Image.open(io.BytesIO(data)), side)
        except _UNREADABLE:
            return None
        with contextlib.suppress(OSError):
            saved.write_bytes(made.webp)
        return made

    with ThreadPoolExecutor(threads) as pool:
        pictures = list(pool.map(picture, paths))
    for file in unused:
        file.unlink(missing_ok=True)
    return pictures


def _reduce(image: Image.Image, side: int) -> Picture:
    image.draft("RGB", (side, side))
    image = image.convert("RGB")
    image.thumbnail((side, side), reducing_gap=1.5)
    file = io.BytesIO()
    # In a tiny image, the artefacts of compression would pass for differences within a pair.
    image.save(file, "WEBP", lossless=max(image.size) <= 64, quality=75, method=2)
    return Picture(file.getvalue())
