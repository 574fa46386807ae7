"""The JSON Schema of config.yaml, for editors."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from datakiln.config.models import DatasetOptions, ProjectOptions
from datakiln.core import discovery
from datakiln.core.options import NAME_PATTERN


def config_schema() -> str:
    sources = _members("sources", "SOURCE")
    transforms = _members("transforms", "TRANSFORM")
    models: list[Any] = [ProjectOptions, DatasetOptions, *sources.values(), *transforms.values()]
    references, top = models_json_schema([(model, "validation") for model in models])
    definitions = top["$defs"]

    def take(model: Any) -> Any:
        return definitions.pop(references[model, "validation"]["$ref"].rpartition("/")[2])

    common = take(DatasetOptions)["properties"]
    common["audit"]["anyOf"].append({"type": "boolean"})
    formats = common["formats"]
    common["formats"] = {
        "description": formats["description"],
        "anyOf": [formats, formats["items"]],
    }
    steps = {name: references[model, "validation"] for name, model in transforms.items()}
    nested = {"type": "object", "properties": steps, "additionalProperties": False}
    short_forms = [
        _short_form(name, model.main_option, definitions[steps[name]["$ref"].rpartition("/")[2]])
        for name, model in transforms.items()
        if model.main_option
    ]
    common["steps"]["items"] = {"anyOf": [nested | {"maxProperties": 1}, *short_forms]}
    common |= {name: step for name, step in steps.items() if transforms[name].key_order}
    cases = []
    for name, model in sources.items():
        own = take(model)
        own["properties"] |= dict.fromkeys(["source", *common], True)
        cases.append({"if": {"properties": {"source": {"const": name}}}, "then": own})
    project = take(ProjectOptions)
    project["properties"]["datasets"] = {
        "description": project["properties"]["datasets"]["description"],
        "type": ["object", "null"],
        "propertyNames": {"pattern": f"^{NAME_PATTERN}$"},
        "additionalProperties": {
            "type": "object",
            "required": ["source"],
            "properties": {"source": {"enum": list(sources)}, **common},
            "allOf": cases,
        },
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schema = dialect | project | {"title": "datakiln config", "$defs": definitions}
    return json.dumps(schema, indent=1) + "\n"


def _short_form(name: str, main: str, options: Any) -> Any:
    """A step's options, with the main one under the step's own name."""
    renamed = {name if key == main else key: value for key, value in options["properties"].items()}
    required = [key for key in options.get("required", []) if key != main]
    return options | {"properties": renamed, "required": [name, *required]}


def _members(family: discovery.Family, attribute: str) -> dict[str, Any]:
    return {name: discovery.member(family, name, attribute) for name in discovery.names(family)}
