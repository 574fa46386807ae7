import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs/clrs.md").read_text()


def example(language, holding):
    """The manual's one block of code in this language that holds this text."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    (block,) = [code for kind, code in blocks if kind == language and holding in code]
    return block
