"""Files that hold several pictures: a TIFF's pages, or an animation's frames."""

import hashlib
import io

from PIL import Image

from datakiln.core.images import deep
from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import RGB, Form

_TIFF_KIND, _PREVIEW_OR_MASK = 254, 0b101


def refuse_several(image: Image.Image, form: Form = RGB) -> None:
    """Raises BadImage if reading an opened file as one image would lose others."""
    if not form.first_page and (count := len(numbers(image))) > 1:
        raise BadImage(
            f"it has {count:,} pages or frames, and a sample holds one: save each as a file, or "
            "read it with `source: images` and `pages: all`"
            + (", or set `pages: first`" if form.has_options else "")
        )


def numbers(image: Image.Image) -> list[int]:
    """Where the pictures of an opened file are among its frames."""
    # A camera's MPO and a HEIC name their main picture. The others are previews or depth maps.
    if image.format in ("MPO", "HEIF"):
        return [0]
    count: int = getattr(image, "n_frames", 1)
    if image.format != "TIFF" or count == 1:
        return list(range(count))
    found = [0]
    for page in range(1, count):
        image.seek(page)
        if not image.tag_v2.get(_TIFF_KIND, 0) & _PREVIEW_OR_MASK:  # type: ignore[attr-defined]
            found.append(page)
    image.seek(0)
    return found


def as_file(image: Image.Image, page: int) -> tuple[bytes, str]:
    """One page as a TIFF of its own, which is read as any image is, and its pixels' digest."""
    image.seek(page)
    if image.format == "TIFF" and image.mode in ("RGB", "RGBA") and deep.is_deep(image, b""):
        raise BadImage("its pages have 16 bits for each colour: save each as a file")
    white = deep.stated_white(image)
    needs_rgba = image.has_transparency_data or image.mode == "P"
    alone = image.convert("RGBA") if needs_rgba else image.copy()
    file = io.BytesIO()
    alone.save(file, "TIFF", compression="raw", tiffinfo={deep.TIFF_MOST: white} if white else {})
    facts = f"{alone.mode} {alone.width} {alone.height} {white or 0} ".encode()
    return file.getvalue(), hashlib.sha256(facts + alone.tobytes()).hexdigest()
