"""What the datasets and the tokenizers of the Hugging Face Hub have in common."""

import os
import re

HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def endpoint() -> str:
    """A job calls this before it uses the client, whose Xet would keep a cache in the home."""
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
    from huggingface_hub import constants

    return str(constants.ENDPOINT)


def why_failed(error: Exception) -> str | None:
    """None if the thing is not there, or is private. The errors' types differ between versions."""
    cause = error if hasattr(error, "response") else error.__cause__ or error
    if getattr(getattr(cause, "response", None), "status_code", None) in (401, 403, 404):
        return None
    return str(cause).strip().partition("\n")[0]
