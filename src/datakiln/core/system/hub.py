"""What the datasets and the tokenizers of the Hugging Face Hub have in common."""

import os
import re
from pathlib import Path

HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def endpoint(downloads: Path) -> str:
    """A job calls this before it uses the client.

    Files of over 50 GB come only through Xet, which would keep its logs in the user's home, and
    report each transfer to the Hub.
    """
    os.environ.setdefault("HF_XET_CACHE", str(downloads.absolute() / ".xet"))
    os.environ.setdefault("HF_XET_TELEMETRY_ENABLED", "0")
    from huggingface_hub import constants

    return str(constants.ENDPOINT)


def why_failed(error: Exception) -> str | None:
    """None if the thing is not there, or is private. The errors' types differ between versions."""
    cause = error if hasattr(error, "response") else error.__cause__ or error
    if getattr(getattr(cause, "response", None), "status_code", None) in (401, 403, 404):
        return None
    return str(cause).strip().partition("\n")[0]
