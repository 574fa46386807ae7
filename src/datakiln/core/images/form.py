"""What image files are to be read as."""

import importlib.util
from typing import Annotated, Literal, NamedTuple, TypeAlias

import pydantic

from datakiln.core.schema import Field

Colour: TypeAlias = tuple[int, int, int]


def _ascending(values: list[float]) -> list[float]:
    if len(values) != 2 or values[0] >= values[1]:
        raise ValueError("write [black, white], with the lower value first")
    return values


Range = Annotated[list[pydantic.FiniteFloat], pydantic.AfterValidator(_ascending)]
"""The values of black and white, in the config."""

Pages = Annotated[
    Literal["first"] | None,
    pydantic.Field(
        description="`first` keeps only the first page of a TIFF, or frame of an animation. By "
        "default a file with several is a bad input."
    ),
]


def reads_heic() -> bool:
    return importlib.util.find_spec("pillow_heif") is not None


class Form(NamedTuple):
    dtype: str = "uint8"
    channels: int = 3
    range: tuple[float, float] | None = None
    """The values of black and white in files of more than 8 bits."""
    trusted: bool = False
    """Whether the user vouches for the files, so that none is decoded just to look for damage."""
    first_page: bool = False
    """Whether the user wants only the first of a file's pages or frames."""
    all_pages: bool = False
    """Whether each of them is to be a sample."""
    has_options: bool = True
    """Whether the source has `range` and `pages`, so that a message may name them."""

    def field(self, background: Colour) -> Field:
        encoding = "wide_png" if self.dtype == "uint16" and self.channels > 1 else "image"
        shape, meta = (None, None, self.channels), {"background": list(background)}
        return Field("image", self.dtype, shape, encoding=encoding, meta=meta)


RGB = Form(has_options=False)
