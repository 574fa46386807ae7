"""Turns any of Pillow's modes into 8-bit RGB."""

import io

import numpy as np
from PIL import Image

from datakiln.core.images.errors import BadImage

Colour = tuple[int, int, int]


def to_rgb(image: Image.Image, background: Colour) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _narrow(image)
    if image.has_transparency_data:
        blended, front = Image.new("RGB", image.size, background), image.convert("RGBA")
        blended.paste(front, mask=front)
        return blended
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return _through_profile(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def has_fixed_range(image: Image.Image) -> bool:
    """Whether the file's type alone says which values are black and white."""
    return image.mode != "F" and (image.mode != "I" or image.format in ("PNG", "PPM"))


def _narrow(image: Image.Image) -> Image.Image:
    """Deep grey as 8 bits. Pillow's own conversion makes all above 255 white."""
    values = np.asarray(image)
    if has_fixed_range(image):
        grey = values >> 8
    elif image.mode == "F" and values.min() >= 0 and values.max() <= 1:
        grey = np.rint(values * 255)
    else:
        raise BadImage(
            f"its values run from {values.min():g} to {values.max():g}, and the file does not say "
            "which is white: save it with 8 or 16 unsigned bits, or as floats from 0 to 1"
        )
    narrow = Image.fromarray(grey.astype(np.uint8))
    if "transparency" in image.info:
        narrow.putalpha(Image.fromarray(values != image.info["transparency"]))
    return narrow


def _through_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        inks = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        shown = ImageCms.profileToProfile(
            image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        shown = None  # viewers, too, pass over a profile that they cannot use
    return shown or image.convert("RGB")
