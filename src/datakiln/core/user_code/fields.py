"""The option `fields`: what the first records of a user's function cannot show."""

from typing import Annotated, Any, Literal, Self

import pydantic

from datakiln.core.options import Options
from datakiln.core.schema import Role

FieldKind = Literal[
    "image", "mask", "label", "labels", "boxes", "audio", "text", "bytes", "bool",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip


class FieldOptions(Options):
    """One field. Whatever is left out is learned from the first records."""

    kind: FieldKind | None = pydantic.Field(None, description="What it holds, or a NumPy dtype.")
    shape: list[pydantic.PositiveInt | None] | None = pydantic.Field(
        None, description="Of one value, with `null` where sizes differ, as in `[null, 3]`."
    )
    class_names: list[str | int] | None = pydantic.Field(
        None, min_length=1, description="The classes of a label or a mask, in order."
    )
    sample_rate: pydantic.PositiveInt | None = pydantic.Field(None, description="Of audio, in Hz.")
    role: Role | None = pydantic.Field(
        None, description="What it is for. Copies are samples that agree in all `content`."
    )

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.kind == "audio") != bool(self.sample_rate):
            raise ValueError("give both, as in {kind: audio, sample_rate: 16000}")
        if self.class_names and self.kind not in (None, "label", "labels", "mask"):
            raise ValueError(f"{self.kind} has no classes: remove class_names")
        if len(set(self.names or ())) != len(self.names or ()):
            raise ValueError("a class is named twice: remove one")
        if self.shape is not None and self.kind in ("text", "bytes", "boxes"):
            raise ValueError(f"{self.kind} takes no shape: remove it")
        is_image = self.kind in ("image", "mask")
        if is_image and self.shape is not None and (len(self.shape) != 3 or not self.shape[2]):
            raise ValueError("an image's shape is [height, width, channels], as in [null, null, 3]")
        return self

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(map(str, self.class_names)) if self.class_names else None


def _audio_has_a_rate(fields: dict[str, Any]) -> dict[str, Any]:
    for name, given in fields.items():
        if given == "audio":
            raise ValueError(f"give the rate too: {name}: {{kind: audio, sample_rate: 16000}}")
    return fields


Fields = Annotated[dict[str, FieldKind | FieldOptions], pydantic.AfterValidator(_audio_has_a_rate)]


def options_of(fields: Fields) -> dict[str, FieldOptions]:
    return {
        name: FieldOptions.model_validate({"kind": given}) if isinstance(given, str) else given
        for name, given in fields.items()
    }
