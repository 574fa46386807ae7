"""Ties a `version` to the digest of what that version makes."""

import hashlib

import numpy as np
import pytest

from datakiln.core.fingerprint import digest


def digest_values(value):
    """The digest of nested dicts, lists, arrays, bytes and what JSON holds. Order counts."""

    def plain(value):
        if isinstance(value, dict):
            return [[key, plain(each)] for key, each in value.items()]
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        if isinstance(value, np.ndarray | np.generic):
            return [value.dtype.name, value.shape, plain(value.tobytes())]
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value

    return digest(plain(value))[:16]


def check_golden(golden, name, version, output):
    """`golden` holds a (version, digest) for each name."""
    found = digest_values(output)
    entry = f'"{name}": ({version}, "{found}")'
    if name not in golden:
        pytest.fail(f"{name} has no golden entry. Add {entry} to GOLDEN.")
    if golden[name][0] != version:
        pytest.fail(f"{name} has a new version. Put {entry} in GOLDEN.")
    if golden[name][1] != found:
        pytest.fail(
            f"The output of {name} changed and its version did not, so data built before would "
            f"count as up to date. Undo the change, or raise the version to {version + 1} and put "
            f'"{name}": ({version + 1}, "{found}") in GOLDEN.'
        )
