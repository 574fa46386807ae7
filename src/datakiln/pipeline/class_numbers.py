"""Gives the source's classes the numbers that the lock file has for them."""

from collections.abc import Iterator, Mapping
from typing import Any

from datakiln.core.classes import extended
from datakiln.core.errors import abridge
from datakiln.core.schema import Array, Json, Schema
from datakiln.pipeline.carry_over import built_splits
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.sources._spellings import Lookup

_DECIDING = ("class_names", "label_map", "label", "labels")


def open_classes(recipe: ScanRecipe, lock: Lock, schema: Schema) -> list[str]:
    """Bring the lock up to date with the options and the built splits. Gives warnings."""
    options, warnings = _class_options(recipe.reading(recipe.source_splits[0])), []
    if lock.classes and lock.class_options != options:
        warnings.append("the options for its classes changed, so they are numbered anew.")
        lock.classes = {}
    elif not lock.classes and (any(f.class_names for f in schema.values()) or recipe.steps):
        built = next((manifest for _, manifest in built_splits(recipe)), None)
        if (
            built
            and _class_options(built.recipe) == options
            and built.recipe["steps"] == recipe.steps
        ):
            lock.classes = _built_classes(recipe, built.schema, schema)
    lock.class_options = options
    return warnings


def _built_classes(recipe: ScanRecipe, built: Schema, source: Schema) -> dict[str, list[str]]:
    """A field's classes are the source's, unless a `map` has replaced them."""
    maps = [name for name, step in recipe.spec.transforms.items() if step.learns_schema]
    found = {}
    for name, field in built.items():
        old, own = (
            set(field.class_names or ()),
            set(source[name].class_names or () if name in source else ()),
        )
        if old:
            is_source_s = own and (not maps or old <= own or own <= old)
            found[name if is_source_s or not maps else f"{maps[-1]}: {name}"] = list(
                field.class_names or ()
            )
    return found


def _class_options(reading: Json) -> Json:
    options = reading.get("options", {})
    return {
        "source": reading.get("source"),
        "name": options.get("name"),
        **dict(_deciding(options)),
        # A wider pattern keeps the numbers. A label that comes from elsewhere does not.
        **({"label_in_path": True} if "(?P<label>" in str(options.get("from_path")) else {}),
    }


def _deciding(value: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):  # a table's columns
        value = {str(each.get("name")): each for each in value if isinstance(each, dict)}
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key in _DECIDING and not (above and isinstance(inner, dict) and key != "label_map"):
            yield above + key, inner
        else:
            yield from _deciding(inner, f"{above}{key}.")


def number_classes(
    schema: Schema, known: Mapping[str, list[str]]
) -> tuple[Json, dict[str, Array], list[str]]:
    """Each field's classes; the new numbers of its own, where they differ; and warnings."""
    classes, numbers, warnings = {}, {}, []
    for name, own in schema.items():
        if not own.class_names:
            continue
        old = known.get(name, [])
        field, found = extended(own, old, Lookup(old).find)
        classes[name] = list(field.class_names or ())
        if found is not None:
            numbers[name] = found
        used = set(range(len(own.class_names)) if found is None else found.tolist())
        if gone := [repr(each) for number, each in enumerate(classes[name]) if number not in used]:
            warnings.append(
                f"the classes {abridge(gone)} of {name} have gone from the data, and keep their "
                "numbers. To number the classes anew, give `class_names`."
            )
    return classes, numbers, warnings
