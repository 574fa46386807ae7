"""The two words for hashes.

A *digest* is the SHA-256 of some content. A *fingerprint* is the digest of a recipe, which is all
that shapes an output. Each output holds its fingerprint, and is stale when today's differs.
"""

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
