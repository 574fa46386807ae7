"""Files that hold several pictures: a TIFF's pages, or an animation's frames."""

from PIL import Image

from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import RGB, Form

_TIFF_KIND, _PREVIEW_OR_MASK = 254, 0b101


def refuse_several(image: Image.Image, form: Form = RGB) -> None:
    """Raises BadImage if reading an opened file as one image would lose others."""
    if not form.first_page and (count := _count(image)) > 1:
        raise BadImage(
            f"it has {count:,} pages or frames, and a sample holds one: save each as a file"
            + (", or set `pages: first`" if form.has_options else "")
        )


def _count(image: Image.Image) -> int:
    # A camera's MPO and a HEIC name their main picture. The others are previews or depth maps.
    if image.format in ("MPO", "HEIF"):
        return 1
    count: int = getattr(image, "n_frames", 1)
    if image.format == "TIFF" and count > 1:
        for page in range(1, count):
            image.seek(page)
            count -= bool(image.tag_v2.get(_TIFF_KIND, 0) & _PREVIEW_OR_MASK)  # type: ignore[attr-defined]
        image.seek(0)
    return count
