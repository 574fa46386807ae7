"""Turns a file's bytes into text."""

import io
import math
import re
from typing import IO, TextIO

from datakiln.core.errors import some

UNDECODED = re.compile("[\ud800-\udfff]")
"""What stands in decoded text for bytes that were no character."""

IF_MISREAD = (
    "If that is wrong, set `encoding`. If accents read as in cafÃ©, ALL are garbled, and the file "
    "is UTF-8 with a broken byte: `encoding: utf-8` reads them rightly and says where that is."
)
"""Follows a guess. No setting of the detector tells such a file from a Western one."""

# Left to choose among all code pages, the detector takes some Western files for others.
_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 utf_32_le utf_32_be cp1252"
# Valid UTF-8 is UTF-8 however odd its text, unless it is UTF-16, whose NULs give a chaos of 4.
_UTF8_CHAOS, _OTHER_CHAOS = 3.5, 0.2
_HEAD_BYTES = 64 << 20
_WORD = re.compile("[A-Za-z\x80-\U0010ffff]{1,30}")


def decode(file: IO[bytes], encoding: str | None = None) -> tuple[TextIO, str | None]:
    """The text, and words for a note if it was guessed to be something other than UTF-8.

    A byte-order mark overrides `encoding`. If every line break is CRLF, each becomes LF.
    """
    import charset_normalizer

    # Without `preemptive_behaviour=False`, a text that mentions a charset would choose it.
    matches = charset_normalizer.from_bytes(
        _head(file), threshold=math.inf, cp_isolation=_ENCODINGS.split(), preemptive_behaviour=False
    )
    utf8 = (each for each in matches if each.encoding == "utf_8")
    likely = [each for each in utf8 if each.chaos < _UTF8_CHAOS or each.multi_byte_usage]
    likely += [each for each in matches if each.bom or each.chaos < _OTHER_CHAOS]
    match = likely[0] if likely else None
    guessed = False
    if match and (match.bom or not encoding):
        encoding, guessed = match.encoding, not match.bom and match.encoding != "utf_8"
    if encoding in (None, "utf-8", "utf_8"):
        encoding = "utf-8-sig"
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, "surrogateescape")
    words: dict[str, None] = {}
    while chunk := text.read(1 << 20):
        if guessed and len(words) < 5 and not chunk.isascii():
            words |= dict.fromkeys(word for word in _WORD.findall(chunk) if not word.isascii())
    newline = None if text.newlines == "\r\n" else ""
    text.seek(0)
    text.reconfigure(newline=newline)
    name = "Windows-1252" if encoding == "cp1252" else str(encoding).upper().replace("_", "-")
    examples = f", with words such as {some(list(words)[:5])}" if words else ""
    return text, f"read as {name}{examples}" if guessed else None


def _head(file: IO[bytes]) -> bytes:
    """The start of a file. Cut within a character, it would not pass as Unicode."""
    head = file.read(_HEAD_BYTES)
    end = len(head)
    while len(head) == _HEAD_BYTES and not head[end - 2 : end].isascii():
        end -= 4
    return head[:end]
