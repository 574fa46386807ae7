import json
import sys

import pytest

from tests.tools.project import ROOT
from tests.tools.samples import notes, write_notes

pytestmark = pytest.mark.slow


def test_paths_are_targets_and_on_demand_datasets_wait_to_be_named(project):
    write_notes(project.root / "notes.csv")
    datasets = {"notes": notes(holdout={"val": 0.2}), "later": notes(on_demand=True)}
    project.configure(output_dir="out {x} $HOME", datasets=datasets)
    outcome = project.snakemake("./out {x} $HOME/notes/npz/val/")
    assert outcome.ran("build_split") == ["notes/val as npz"], outcome.output
    assert project.snakemake("out {x} $HOME/figures/notes.png").ok
    assert (project.root / "out {x} $HOME/figures/notes.png").exists()
    assert project.snakemake("all", "all_figures").ran("build_split") == []
    assert project.snakemake("later_train").ran("build_split") == ["later/train as npz"]


def test_absolute_paths_and_parent_folders_are_targets(built):
    write_notes(built.root / "notes.csv", word="new")
    outcome = built.snakemake(built.results / "figures/notes.png", "results/notes/configs")
    assert outcome.ran("describe_config") + outcome.ran("draw_figure") == [
        "notes",
        "figures/notes.png",
    ], outcome.output
    outcome = built.snakemake("results/notes/npz/trian")
    assert outcome.output.endswith("did you mean results/notes/npz/train?\n")


def test_several_files_of_one_rule_are_targets(project):
    write_notes(project.root / "notes.csv")
    project.configure(datasets={name: notes() for name in "abc"})
    outcome = project.snakemake(*(f"results/{name}/croissant.json" for name in "abc"))
    assert len(outcome.ran("write_croissant")) == 3, outcome.output


def test_a_large_config_has_all_its_target_rules_and_builds_what_is_stale(built):
    others = {f"d{k}": notes(on_demand=True) for k in range(101)}
    built.configure(datasets={"notes": notes(shard_size=10, holdout={"val": 0.25})} | others)
    assert "d100_train" in built.snakemake("--list-target-rules").output.split()
    (built.results / "figures/notes.png").unlink()
    assert built.snakemake().jobs == ["draw_figure: figures/notes.png"]


def test_a_file_that_a_split_lacks_is_no_target(built):
    write_notes(built.root / "notes.csv", word="new")
    outcome = built.snakemake("results/notes/npz/train/train-7.npz")
    assert not outcome.ok and "has no such file" in outcome.output, outcome.output
    assert "Traceback" not in outcome.output
    assert not (built.results / "notes/npz/train/train-7.npz").exists()


def test_kubeflow_s_metadata_goes_where_the_config_says(built, tmp_path):
    path = tmp_path / "outputs/ui.json"
    outcome = built.configure(datasets={"notes": notes(kubeflow=str(path))}).snakemake()
    assert outcome.ok, outcome.output
    assert str(path) in json.loads(path.read_text())["outputs"][0]["source"]
    assert not list(built.results.glob("notes/mlpipeline*"))


def test_a_script_runs_by_hand_and_jobs_run_without_the_warm_start(built):
    figure = built.results / "figures/notes.png"
    before = figure.read_bytes()
    assert built.snakemake("-R", "draw_figure", env={"DATAKILN_WARM_START": "0"}).ok
    (job,) = built.root.glob(".snakemake/datakiln/jobs/*/draw_figure/*.json")
    script = [sys.executable, ROOT / "scripts/draw_figure.py"]
    assert built.run([*script, "--job", job, "--output", "mine.png"]).ok
    assert (built.root / "mine.png").read_bytes() == figure.read_bytes() == before


def test_a_dry_run_says_why_and_builds_nothing(built):
    built.configure(datasets={"notes": notes(shard_size=5, holdout={"val": 0.25})})
    outcome = built.snakemake("--dry-run")
    assert "options changed: shard_size" in outcome.output
    assert (outcome.ok, outcome.jobs) == (True, [])
    status = built.datakiln("status").output
    assert "stale   results/notes/npz/train  (options changed: shard_size)" in status


def test_forcing_writes_fresh_shards_again(built):
    shard = built.results / "notes/npz/val/val-0.npz"
    before = shard.stat().st_mtime_ns, shard.read_bytes()
    (built.results / "notes/splits/val.npz.json").unlink()
    assert built.snakemake("notes_val", "--forceall").ok
    assert shard.stat().st_mtime_ns > before[0]
    assert shard.read_bytes() == before[1]


def test_mistakes_stop_the_run_without_a_traceback(built):
    outcome = built.snakemake("notes_trian")
    assert not outcome.ok
    assert outcome.output.endswith("There is no target notes_trian: did you mean notes_train?\n")
    outcome = built.snakemake("_job")
    assert not outcome.ok and outcome.output.splitlines()[-1].startswith("_job is no target")
    outcome = built.configure(datasets={"notes": notes(fromats=["npz"])}).snakemake()
    assert not outcome.ok
    assert outcome.output.endswith("datasets.notes.fromats: did you mean formats?\n")


def test_another_config_file_is_the_whole_config(built):
    (built.root / "other.yaml").write_text(json.dumps({"datasets": {"other": notes()}}))
    outcome = built.snakemake("--configfile", "other.yaml", "--config", "output_dir=there")
    assert outcome.ran("build_split") == ["other/train as npz"], outcome.output
    assert sorted(path.name for path in built.root.glob("there/[!.]*")) == ["figures", "other"]


def test_a_failure_shows_its_cause_and_the_other_datasets_build(project):
    write_notes(project.root / "notes.csv")
    datasets = {"absent": notes(path="nowhere.csv"), "wrong": notes(text="txet"), "notes": notes()}
    outcome = project.configure(datasets=datasets).snakemake()
    assert not outcome.ok
    assert "Traceback" not in outcome.output
    summary = outcome.output[outcome.output.index("built results/notes") :]
    assert "nowhere.csv" in summary and "txet" in summary
    assert (project.results / "figures/notes.png").exists()
    logs = [line.split("log: ")[1] for line in summary.splitlines() if line.startswith("  log: ")]
    assert any("txet" in (project.root / log).read_text() for log in logs)


def test_init_never_overwrites(project):
    assert project.datakiln("init").ok
    (project.root / "config.yaml").write_text("# mine\n")
    assert not project.datakiln("init").ok
    assert (project.root / "config.yaml").read_text() == "# mine\n"
