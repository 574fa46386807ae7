"""Nothing is set for the whole of a process that is the user's."""

import csv
import sys
from pathlib import Path

import pytest

import datakiln
from tests.tools import process_state
from tests.tools.project import ROOT
from tests.tools.samples import notes, write_notes
from tests.workflow.test_rules import JOINED, Host

AROUND = """
import sys
sys.path.append({root!r})
import datakiln.workflow.kiln
from tests.tools.process_state import changed_since, state

before = state()

{joined}
print("read:", changed_since(before))

onsuccess:
    print("built:", changed_since(before))
"""


@pytest.mark.slow
def test_importing_every_module_changes_nothing(project):
    package = Path(datakiln.__file__).parent
    outcome = project.run([sys.executable, "-P", process_state.__file__, str(package)])
    assert outcome.ok, outcome.output
    modules, changed = outcome.output.strip().split(" ", 1)
    assert (int(modules) > 300, changed) == (True, "[]")


@pytest.mark.slow
@pytest.mark.parametrize("how", JOINED)
def test_a_host_s_snakemake_is_left_as_it_was(project, how):
    write_notes(project.root / "notes.csv")
    host = Host(project.root, how).configure(datasets={"notes": notes()})
    (host.root / "Snakefile").write_text(AROUND.format(root=str(ROOT), joined=JOINED[how][0]))
    output = host.succeed(f"{host.prefix}notes_train").output
    assert "read: []" in output
    assert "built: ['signals']" in output  # Snakemake's scheduler takes SIGTERM
    assert "built results/notes/npz/train" in output


def test_the_limit_of_the_csv_module_is_raised_only_while_a_table_is_read(build):
    limit = csv.field_size_limit()
    assert len(build(f"text,label\n{'a' * 2 * limit},x\n")[0]["text"]) == 2 * limit
    assert csv.field_size_limit() == limit
