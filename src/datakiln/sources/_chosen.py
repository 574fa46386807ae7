"""The options by which a source with fields of its own gives them the names that steps read."""

from typing import Annotated

from pydantic import Field

AsText = Annotated[str | None, Field(description="The field that becomes `text`.")]
AsTextPair = Annotated[
    str | None,
    Field(description="The field that becomes `text_pair`, which is tokenized with `text`."),
]
AsLabel = Annotated[str | None, Field(description="The field that becomes `label`.")]
AsImage = Annotated[str | None, Field(description="The field that becomes `image`.")]
