"""Turns any of Pillow's modes into the depth and the channels that are wanted."""

import io

import numpy as np
from PIL import Image

from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import Colour, Form
from datakiln.core.schema import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_DIM = 1 << 14
"""A 16-bit file whose values are all lower probably has 14 bits or fewer."""
_SCALE = "scale its values to their full range, or read it with `source: images` and `range`"


def convert(image: Image.Image, background: Colour, form: Form) -> Array:
    """The pixels of an image of 8 bits or fewer."""
    if form.channels == 4 and image.has_transparency_data:
        image = image.convert("RGBA")
    elif (image.mode, form.channels) != ("L", 1) or image.has_transparency_data:
        image = _to_rgb(image, background)
        if form.channels != 3:
            image = image.convert("L" if form.channels == 1 else "RGBA")
    pixels = np.asarray(image).reshape(image.height, image.width, form.channels)
    return pixels if form.dtype == "uint8" else pixels.astype(np.uint16) * np.uint16(257)


def has_fixed_range(image: Image.Image) -> bool:
    """Whether the file's type alone says which values are black and white."""
    return image.mode != "F" and (image.mode != "I" or image.format in ("PNG", "PPM"))


def convert_deep(values: Array, alpha: Array | None, background: Colour, form: Form) -> Array:
    """The pixels from values of more than 8 bits. `alpha` runs from 0 to 1."""
    white = np.iinfo(form.dtype).max
    pixels = _levels(values, form)
    if alpha is not None and form.channels != 4:
        behind = np.array(background, np.float32) * (white / 255)
        pixels = np.rint(pixels * alpha + behind * (1 - alpha))
    if form.channels == 1 and pixels.shape[2] == 3:
        pixels = np.rint(pixels @ _LUMA)[..., None]
    result = np.empty((*pixels.shape[:2], form.channels), form.dtype)
    result[..., :3] = pixels
    if form.channels == 4:
        result[..., 3:] = white if alpha is None else np.rint(alpha * white)
    return result


def span_of(values: Array, form: Form) -> tuple[float, float]:
    """The least and the largest value. Raises BadImage if nothing says what they stand for."""
    least, most = float(values.min()), float(values.max())
    if np.isnan(most):
        raise BadImage("some of its values are NaN: replace them")
    if form.range:
        return least, most
    if values.dtype == np.uint16:
        if form.dtype == "uint8" and 0 < most < _DIM:
            white = next(2**bits - 1 for bits in (8, 10, 12, 14) if most < 2**bits)
            cure = (
                f"set `range` to its black and white, as in [0, {white}] for {white.bit_length()} "
                "bits, or [0, 65535] if it is just dark"
            )
            raise BadImage(
                f"it has 16 bits and no value over {most:,.0f}, so it would be nearly black: "
                f"{cure if form.has_options else _SCALE}"
            )
    elif values.dtype.kind != "f" or least < 0 or most > 1:
        raise BadImage(
            f"its values run from {least:g} to {most:g}, and the file does not say which is "
            f"white: {'set `range: [BLACK, WHITE]`' if form.has_options else _SCALE}"
        )
    return least, most


def _levels(values: Array, form: Form) -> Array:
    """Pillow's own conversion makes all above 255 white."""
    span_of(values, form)
    if form.range is None and values.dtype == np.uint16:
        return values >> 8 if form.dtype == "uint8" else values
    low, high = form.range or (0, 1)
    share = (values.astype(np.float64) - low) / (high - low)
    return np.asarray(np.rint(share.clip(0, 1) * np.iinfo(form.dtype).max), form.dtype)


def _to_rgb(image: Image.Image, background: Colour) -> Image.Image:
    if image.has_transparency_data:
        blended, front = Image.new("RGB", image.size, background), image.convert("RGBA")
        blended.paste(front, mask=front)
        return blended
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return _through_profile(image)
    return image if image.mode == "RGB" else image.convert("RGB")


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
