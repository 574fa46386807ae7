"""The files that make up a tokenizer, as Hugging Face names them."""

from pathlib import Path

VOCABULARIES = ("tokenizer.json", "vocab.txt")
"""Either is enough. Older BERT models have only the second."""
TEMPLATE = "chat_template.jinja"
SETTINGS = (
    "special_tokens_map.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "config.json",
    TEMPLATE,
)


def find(place: Path) -> dict[str, str]:
    """The paths of a tokenizer's files, by their usual names; empty if there is none."""
    if place.is_file():
        name = "vocab.txt" if place.suffix == ".txt" else "tokenizer.json"
        if place.name not in VOCABULARIES:
            return {name: str(place)}
        found, folder = {name: place}, place.parent
    else:
        present = [name for name in VOCABULARIES if (place / name).is_file()]
        found, folder = {name: place / name for name in present[:1]}, place
    if found:
        found |= {name: folder / name for name in SETTINGS if (folder / name).is_file()}
    return {name: str(path) for name, path in found.items()}
