"""Writes the tables of docs/config.md from the config's models."""

import json

from pydantic_core import PydanticUndefined

from datakiln.config.models import DatasetOptions, ProjectOptions
from datakiln.config.problems import models_in
from datakiln.core import discovery
from tests.tools.project import ROOT

PAGE = ROOT / "docs/config.md"
MARK = "<!-- The rest of this page is written by `make generated`. -->"


def default_of(field):
    if field.is_required():
        return "required"
    if field.default is PydanticUndefined or field.default in (None, {}, []):
        return ""
    shown = json.dumps(field.default).replace('"', "")
    return f"`{shown}`" if len(shown) < 60 else "`all`"


def sections(title, model, path=""):
    lines, nested = [f"## {title}", "", "| key | default | meaning |", "|---|---|---|"], []
    for name, field in model.model_fields.items():
        assert field.description, f"{model.__name__}.{name} has no description"
        key = field.alias or name
        lines.append(
            f"| `{key}` | {default_of(field)} | {field.description.replace('|', '&#124;')} |"
        )
        for inner in models_in(field.annotation):
            nested += sections(f"`{path}{key}`", inner, f"{path}{key}.")
    return [
        "\n".join(lines),
        *(section.replace("## ", "### ", 1).replace("####", "###") for section in nested),
    ]


def page():
    parts = sections("Top level", ProjectOptions) + sections("Every dataset", DatasetOptions)
    for name in discovery.built_in("transforms"):
        parts += sections(
            f"`{name}`", discovery.member("transforms", name, "TRANSFORM"), f"{name}."
        )
    for name in discovery.built_in("sources"):
        parts += sections(f"`source: {name}`", discovery.member("sources", name, "SOURCE"))
    return "\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
