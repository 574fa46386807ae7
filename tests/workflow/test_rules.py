"""The rules beside a user's own, included in one Snakefile and through `module`."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.tools.project import Project
from tests.tools.samples import notes, write_notes

JOINED = {
    "include": ("include: datakiln.SNAKEFILE\n", ""),
    "module": (
        "module data:\n    snakefile: datakiln.SNAKEFILE\n\nuse rule * from data as data_*\n",
        "data_",
    ),
}
OWN_RULES = """
rule clean:
    input: "raw.csv"
    output: "clean.csv"
    shell: "cp {input} {output}"

rule train:
    input: "results/notes/npz/train"
    output: "model.txt"
    shell: "cat {input}/__meta__/manifest.json > {output}"

rule poster:
    input: "results/figures/notes.png"
    output: "poster.png"
    shell: "cp {input} {output}"
"""


class Host(Project):
    def __init__(self, root, how):
        super().__init__(root)
        joined, self.prefix = JOINED[how]
        (self.root / "Snakefile").write_text(f"import datakiln\n\n{joined}{OWN_RULES}")

    def command(self, *arguments):
        return [sys.executable, "-m", "snakemake", *map(str, arguments), "--cores", "2"]

    def succeed(self, *arguments):
        outcome = self.snakemake(*arguments)
        assert outcome.ok, outcome.output
        assert "localrules" not in outcome.output
        return outcome

    def trained_on(self):
        return json.loads((self.root / "model.txt").read_text())["samples"]


@pytest.fixture(params=JOINED)
def host(project, request):
    write_notes(project.root / "notes.csv")
    return Host(project.root, request.param).configure(datasets={"notes": notes()})


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_one_run_writes_the_input_builds_the_split_and_trains(host, jobs):
    options = notes(path="clean.csv", shard_size=10, resources={"jobs": jobs})
    host.configure(datasets={"notes": options})
    for rows in (40, 60):
        write_notes(host.root / "raw.csv", rows)
        host.succeed("model.txt")
        assert host.trained_on() == rows
    assert "Nothing to be done" in host.succeed("model.txt").output


@pytest.mark.slow
def test_a_rule_s_output_is_found_in_a_folder_and_under_another_spelling(project):
    host = Host(project.root, "module")
    with (host.root / "Snakefile").open("a") as file:
        file.write(
            '\nrule late:\n    output: "texts/b/late.txt"\n    shell: "echo late > {output}"\n'
            '\nrule count:\n    input: lambda w: data.ready(f"{w.name}_train")\n'
            '    output: "{name}.count"\n    shell: "cat {input} > {output}"\n'
        )
    for name in ("a", "b"):
        (host.root / "texts" / name).mkdir(parents=True)
        (host.root / "texts" / name / "early.txt").write_text(name)
    write_notes(host.root / "raw.csv")
    datasets = {"notes": notes(path=str(host.root / "clean.csv"))}
    host.configure(datasets=datasets | {"texts": {"source": "text", "path": "texts"}})
    host.succeed("model.txt", "texts.count")
    assert host.trained_on() == 40
    assert json.loads((host.root / "texts.count").read_text())["samples"] == 3


@pytest.mark.slow
def test_a_figure_and_a_split_s_folder_are_inputs_that_follow_the_data(host):
    options = notes(shard_size=10, resources={"jobs": 2})
    host.configure(datasets={"notes": options}).succeed("poster.png", "model.txt")
    first = (host.root / "poster.png").read_bytes()
    assert "Nothing to be done" in host.succeed("poster.png", "model.txt").output
    write_notes(host.root / "notes.csv", 60)
    host.build()  # by another run, so that only the files can tell
    host.succeed("poster.png", "model.txt")
    assert host.trained_on() == 60
    assert first != (host.root / "poster.png").read_bytes()


@pytest.mark.slow
def test_a_module_runs_nothing_again_for_a_job_file_that_has_moved(project):
    host = Host(project.root, "module")
    write_notes(host.root / "notes.csv")
    host.configure(datasets={"notes": notes(resources={"jobs": 2})}).succeed("model.txt")
    shutil.rmtree(host.root / ".snakemake/datakiln/jobs")
    assert "Nothing to be done" in host.succeed("model.txt").output


@pytest.mark.slow
def test_until_and_forcerun_and_the_views(host):
    target, draw, build = (host.prefix + name for name in ("notes", "draw_figure", "build_split"))
    assert host.succeed(target, "--until", build).jobs == ["build_split: notes/train as npz"]
    host.succeed(target)
    assert host.succeed(target, "-R", draw).jobs == ["draw_figure: figures/notes.png"]

    for view in ("--dag", "--rulegraph"):
        graph = host.succeed(target, view, "dot").output
        node = {name: n for n, name in re.findall(r'(\d+)\[label = "(\w+)', graph)}
        assert f"{node[build]} -> {node[draw]}" in graph
    rows = [line.split("\t") for line in host.succeed(target, "--summary").output.splitlines()]
    states = {row[0]: (row[2], row[-2]) for row in rows if len(row) > 2}
    assert states["results/figures/notes.png"] == (draw, "ok")
    assert states["results/notes/splits/train.npz.json"] == (build, "ok")
    assert f"{draw} (Draw a config's samples" in host.succeed("--list-rules").output
    host.succeed(target, "--report", "report.zip")
    assert any(name.endswith("/notes.png") for name in zipfile.ZipFile("report.zip").namelist())


@pytest.mark.slow
def test_another_directory_gets_the_summary_and_its_warnings(host, tmp_path):
    paths = {"train": "notes.csv", "test": "notes.csv"}
    host.configure(datasets={"notes": notes(path=paths, audit=True)})
    command = host.command(f"{host.prefix}notes", "-s", host.root / "Snakefile", "-d", host.root)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "built results/notes/npz/test: 40 samples" in done.stderr
    assert "40 of 40 samples in test have an exact copy in train" in done.stderr
    assert not (host.results / "notes/.work").exists()


FILLS = """
rule convert:
    input: {input}
    output: "texts/{{kind}}/{{name}}.txt"
    shell: "echo {{wildcards.name}} > {{output}}"

rule everything:
    input: {files}, data.ready("texts_train")
"""
ALL_SIX = '[f"texts/{kind}/{kind}{n}.txt" for kind in "ab" for n in range(3)]'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("input", "files", "waits"),
    [
        ("[]", ALL_SIX, True),
        ('"raw/{kind}/{name}.md"', "[]", True),
        ("[]", "[]", False),
        ("[]", f'"texts/a/a0.txt", lambda _: {ALL_SIX}', False),
    ],
)
def test_a_dataset_waits_for_a_wildcard_rule_or_names_it(project, input, files, waits):
    host = Host(project.root, "module")
    with (host.root / "Snakefile").open("a") as file:
        file.write(FILLS.format(input=input, files=files))
    raw = [f"raw/{kind}/{kind}{n}.md" for kind in "ab" for n in range(3)]
    for name in (*raw, "texts/a/a0.txt", "texts/b/b0.txt"):
        (host.root / name).parent.mkdir(parents=True, exist_ok=True)
        (host.root / name).write_text(name)
    host.configure(datasets={"texts": {"source": "text", "path": "texts"}})
    outcome = host.snakemake("everything")
    assert outcome.ok == waits, outcome.output
    if waits:
        assert len(host.open("texts")) == 6
    else:
        assert "the rule convert" in outcome.output and not (host.results / "texts/npz").exists()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["data_notes_train", "model.txt"])
def test_an_input_that_no_rule_can_make_does_not_leave_old_data_as_current(project, target):
    host = Host(project.root, "module")
    write_notes(host.root / "notes.csv")
    host.configure(datasets={"notes": notes()}).build("notes_train")
    outcome = host.configure(datasets={"notes": notes(path="clean.csv")}).snakemake(target)
    assert not outcome.ok and "no rule can make clean.csv" in outcome.output, outcome.output


TRAINS = """
rule on_file:
    input: data.ready("notes_train")
    output: "on_file"
    shell: "echo file >> runs.log; touch {output}"

rule on_folder:
    input: "results/notes/npz/train"
    output: "on_folder"
    shell: "echo folder >> runs.log; touch {output}"

rule evaluate:
    input: "on_file", "on_folder", data.ready("notes_test")
    output: "score"
    shell: "echo score >> runs.log; touch {output}"
"""


@pytest.mark.slow
def test_a_rule_runs_again_only_when_its_own_split_has_changed(project):
    host = Host(project.root, "module")
    with (host.root / "Snakefile").open("a") as file:
        file.write(TRAINS)
    host.configure(datasets={"notes": notes(path={"train": "a.csv", "test": "b.csv"})})

    def runs(train, test):
        write_notes(host.root / "a.csv", train)
        write_notes(host.root / "b.csv", test, word="other")
        (host.root / "runs.log").write_text("")
        host.succeed("score", "results/figures/notes.png")
        return sorted((host.root / "runs.log").read_text().split())

    assert runs(40, 10) == ["file", "folder", "score"]
    assert runs(40, 12) == ["score"]
    assert "Nothing to be done" in host.succeed("score", "results/figures/notes.png").output
    assert runs(42, 12) == ["file", "folder", "score"]
