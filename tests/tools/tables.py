"""Reads one table without a build."""

from datakiln.core.errors import KilnError
from datakiln.sources.tables.parse import Parser
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.read_options import Choices, Input, Reading, Wanted


def read_rows(path, request):
    """By line, the requested cells as text or the reason why there are none."""
    fields = {option: Wanted(option, "text", "content") for option in request.columns}
    parser = Parser(Input(TableFile(str(path), str(path))), Reading(request, fields), Choices())
    rows = [row for batch in parser.batches() for row in batch.to_pylist()]
    if "empty" in parser.facts:
        raise KilnError(f"{path}{parser.facts['empty']}")
    found = {row["_line"]: [row.get(name, "") for name in fields] for row in rows}
    return dict(sorted((found | dict(parser.facts["bad"])).items()))
