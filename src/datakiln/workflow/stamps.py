"""Reads the stamp that a JSON output holds."""

import json
from pathlib import Path


def stamp_in_json(path: str, key: str) -> str | None:
    """None if the file is absent or damaged."""
    try:
        return str(json.loads(Path(path).read_bytes())[key])
    except (OSError, ValueError, KeyError, TypeError):
        return None
