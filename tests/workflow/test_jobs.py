"""The edges that rules/ declares, and the benchmark files."""

import csv
import re
from types import SimpleNamespace

import pytest

from datakiln.workflow.jobs import sort_by_edge
from tests.tools.project import ROOT
from tests.tools.samples import notes, write_notes

SCAN = [SimpleNamespace(match=lambda file: file.startswith("scan/"))]
PLANNED = {"job": ["job.json"], "any name": ["scan/a"], "source": ["scan/mine.csv"]}


def test_each_edge_gets_its_own_files():
    edges = {"scan": SCAN, "mine": lambda inputs: inputs["source"], "none": []}
    expected = {"job": ["job.json"], "scan": ["scan/a"], "mine": ["scan/mine.csv"], "none": []}
    assert sort_by_edge("build", PLANNED, edges) == expected


def test_a_missing_or_mistyped_edge_is_an_error():
    with pytest.raises(ValueError, match="build needs scan/a"):
        sort_by_edge("build", PLANNED, {"mine": lambda inputs: inputs["source"]})
    with pytest.raises(KeyError, match="sorce"):
        sort_by_edge("build", PLANNED, {"mine": lambda inputs: inputs["sorce"]})


def test_a_rule_gives_its_own_name_to_its_input_group_log_and_benchmark():
    text = "".join(path.read_text() for path in (ROOT / "rules").glob("*.smk"))
    rules = dict(re.findall(r"^use rule _job as (\w+) with:\n((?:    .*\n)+)", text, re.M))
    assert set(rules) == {path.stem for path in (ROOT / "scripts").glob("*.py")}
    for name, body in rules.items():
        assert set(re.findall(r'(?:planned\(\s*|group\(|LOGS / )"(\w+)', body)) == {name}
        for stem in re.findall(r'BENCHMARKS / "(.*)\.tsv"', body):
            assert f'LOGS / "{stem}.log"' in body


@pytest.mark.slow
def test_the_benchmark_of_a_forked_job_is_not_that_of_the_process_that_waits(project):
    write_notes(project.root / "notes.csv")
    assert project.configure(datasets={"notes": notes()}).snakemake("notes_train").ok
    file = project.root / ".snakemake/datakiln/benchmarks/build_split/notes/train.npz.tsv"
    (row,) = csv.DictReader(file.read_text().splitlines(), delimiter="\t")
    assert float(row["max_rss"]) > 30 and float(row["cpu_time"]) > 0
