"""The options of one entry in a table's `columns`."""

import datetime
import re
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import Field

from datakiln.core.images.form import Pages, Range
from datakiln.core.options import LocalPath, Name, Options
from datakiln.sources.images.files import named_as_image
from datakiln.sources.tables.options import CLASS_NAMES, LABEL_MAP, ClassNames, ColumnName, Word

NumberKind = Literal["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"]
FileKind = Literal["image", "mask", "audio"]
ColumnKind = Literal["text", "label", "labels", "date", "bool", FileKind, NumberKind]

NUMBERS: tuple[str, ...] = get_args(NumberKind)
FILES: tuple[str, ...] = get_args(FileKind)
LABELS = ("label", "labels")

_KINDS_OF_OPTION = {
    **dict.fromkeys(["root", "suffix"], FILES),
    **dict.fromkeys(["class_names", "label_map"], LABELS),
    **dict.fromkeys(["dtype", "channels", "range", "pages"], ("image",)),
    "max_pixels": ("image", "mask"),
    "separator": ("labels",),
    "format": ("date",),
}
_AUDIO = re.compile(r".*\.(wave?|flac|og[ga]|opus|mp3|aif[fc]?|au|caf|w64|sph|m4a|aac)", re.I)


class ColumnOptions(Options):
    """One field of a table's records."""

    column: ColumnName | None = Field(
        None,
        alias="from",
        description="The column, by name or by number from 0. Default: the field's own name.",
    )
    kind: ColumnKind = Field(description="What the cells hold.")
    role: Literal["content", "target", "identifier"] | None = Field(
        None,
        description="`content` says what a sample is, `target` is what a model should answer, and "
        "`identifier` names the sample. Default: `target` for labels, `identifier` for an id or "
        "an index, else `content`.",
    )
    root: LocalPath | dict[Name, LocalPath] | None = Field(
        None,
        description="The folder or archive in which the cells name files, or one for each split. "
        "Default: the table's folder.",
    )
    suffix: str = Field("", description="What follows each cell in its file's name, as in `.png`.")
    separator: str | None = Field(
        None, min_length=1, description="What divides `labels`. Default: a comma, `;` or `|`."
    )
    class_names: ClassNames | None = Field(None, description=CLASS_NAMES)
    label_map: dict[Word, Word | None] = Field({}, description=LABEL_MAP)
    format: str | None = Field(
        None, description="How a date is written, as for strptime: `%d/%m/%Y`. Default: as found."
    )
    dtype: Literal["uint8", "uint16"] = Field(
        "uint8", description="`uint16` keeps the depth of 16-bit images."
    )
    channels: Literal[1, 3, 4] = Field(3, description="Grey, RGB, or RGB with alpha.")
    range: Range | None = Field(
        None, description="The values of [black, white] in images of more than 8 bits."
    )
    pages: Pages = None
    max_pixels: int = Field(
        80_000_000, ge=1, le=178_000_000, description="An image with more pixels is a bad input."
    )

    @pydantic.field_validator("format")
    @classmethod
    def _check_format(cls, format: str | None) -> str | None:
        moment = datetime.datetime(2024, 5, 31, tzinfo=datetime.UTC)
        try:
            has_year = not format or moment.strptime(moment.strftime(format), format).year == 2024
        except (ValueError, re.error):
            has_year = False
        if not has_year:
            raise ValueError('give a format of strptime with a year, such as "%d/%m/%Y"')
        return format

    @pydantic.model_validator(mode="after")
    def _check_kind(self) -> Self:
        for option, kinds in _KINDS_OF_OPTION.items():
            if option in self.model_fields_set and self.kind not in kinds:
                raise ValueError(f"`{option}` is for the kind {' or '.join(kinds)}: remove it")
        if self.kind == "mask" and self.role:
            raise ValueError("a mask has a role of its own: remove `role`")
        return self

    @property
    def is_target(self) -> bool:
        return self.role == "target" if self.role else self.kind in (*LABELS, "mask")

    def may_name(self, file: str) -> bool:
        """Whether a file's name makes it one of this field's kind."""
        if self.suffix and file.lower().endswith(self.suffix.lower()):
            return True
        if self.root and "." not in file.rpartition("/")[2]:
            return True
        return bool(_AUDIO.fullmatch(file)) if self.kind == "audio" else named_as_image(file)


def _from_kind(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


FieldEntry = Annotated[
    ColumnOptions,
    pydantic.BeforeValidator(_from_kind, json_schema_input_type=ColumnOptions | ColumnKind),
]
