"""`tfds_catalog`, to a folder and to a bucket."""

import json
import os
import sys
import urllib.request

import boto3
import fsspec
import numpy as np
import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from moto.server import ThreadedMotoServer
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.formats.tfds import declare
from datakiln.formats.tfds.serialise import encode_examples
from datakiln.reports.figures import files
from datakiln.reports.tfds_catalog.draw import subject_of
from tests.examples.tfds import SCHEMA, batch, lay_out
from tests.tools.project import tree

pytestmark = pytest.mark.slow

NAMES = ["birds/1.2.0", "birds/1.10.0", "pets/big/1.0.0", "pets/small/1.0.0"]
CURRENT = NAMES[1:]


@pytest.fixture
def data(project):
    folder = project.root / "data"
    for name in NAMES:
        lay_out(folder, name, SCHEMA, {"test": batch(2, 1), "train": batch(4)})
    project.configure(tfds_catalog={"data_dir": "data"})
    return folder


def drawn(project, target="all_figures"):
    return project.build(target).ran("draw_catalog")


def figures(project):
    return sorted(os.listdir(project.results / "figures/tfds"))


def test_each_current_version_is_drawn_once(project, data):
    before = tree(data)
    assert drawn(project) == CURRENT
    assert figures(project) == ["birds-1.10.0.png", "pets-big-1.0.0.png", "pets-small-1.0.0.png"]
    assert tree(data) == before
    data.rename("moved")
    assert drawn(project.configure(tfds_catalog={"data_dir": "moved"})) == []
    (project.root / "moved/pets/big/1.0.0/label.labels.txt").write_text("lion\nwolf\n")
    (project.results / "figures/tfds/birds-1.10.0.png").write_bytes(b"")
    assert drawn(project) == ["birds/1.10.0", "pets/big/1.0.0"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["pets"], NAMES[2:]),
        (["pets/big", "pets/big:1.0.0"], ["pets/big/1.0.0"]),
        (["birds:1.2.0", "pets/small/1.0.0"], ["birds/1.2.0", "pets/small/1.0.0"]),
        (["birds/1.2.0"], ["birds/1.2.0"]),
    ],
)
def test_a_list_of_names(project, data, names, expected):
    project.configure(tfds_catalog={"data_dir": "data", "datasets": names})
    assert drawn(project) == expected


def test_one_figure_is_a_target(project, data):
    assert drawn(project, "results/figures/tfds/pets-big-1.0.0.png") == ["pets/big/1.0.0"]


def test_what_is_not_prepared_is_counted_with_its_reason(project, data, capsys):
    project.configure(tfds_catalog={"data_dir": "data", "datasets": ["bird", "pets/huge", "birds"]})
    assert drawn(project) == ["birds/1.10.0"]
    said = capsys.readouterr().err
    assert "2 not prepared" in said
    assert "bird: no version is in the folder; did you mean birds?" in said
    assert "pets/huge: the folder has only pets/big/1.0.0, pets/small/1.0.0" in said


def test_what_is_unfinished_or_cannot_load_is_listed(project, data, capsys):
    (data / "half/incomplete.X1_1.0.0").mkdir(parents=True)
    (data / "downloads").mkdir()
    (data / "pets/big/1.0.0/features.json").write_text("{")
    assert drawn(project) == ["birds/1.10.0", "pets/small/1.0.0"]
    said = capsys.readouterr().err
    assert "1 not prepared" in said and "half: its folder holds no finished version" in said
    assert "1 cannot be loaded" in said and "features.json" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data_dir": "nowhere"}, "nowhere is not a folder"),
        ({"datasets": "mnist"}, r"a list of names such as \[mnist\]"),
        ({"datasets": ["../x"]}, "is not a name such as mnist"),
    ],
)
def test_bad_options(project, options, message):
    with pytest.raises(KilnError, match=message):
        project.configure(tfds_catalog=options).build("all_figures")


def test_train_or_else_the_first_split_and_only_its_first_shard(tmp_path):
    folder = lay_out(tmp_path, "a/1.0.0", SCHEMA, {"val": batch(3), "test": batch(2, 1)})
    assert subject_of("a", folder).split == "val"
    folder = lay_out(tmp_path, "b/1.0.0", SCHEMA, {"test": batch(2, 1), "train": batch(1000)})
    info = json.loads((folder / "dataset_info.json").read_text())
    info["splits"][1]["shardLengths"].append("500")  # a second shard, which is not there
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "b-train.tfrecord-00000-of-00001").rename(folder / "b-train.tfrecord-00000-of-00002")
    subject = subject_of("b", folder)
    assert (subject.split, subject.sizes) == ("train", {"test": 2, "train": 1500})
    assert subject.records([0])[0]["caption"] == "photo 0.0 é"


def test_array_record_gives_the_same_picture(project, data):
    drawn(project)
    path, folder = project.results / "figures/tfds/birds-1.10.0.png", data / "birds/1.10.0"
    before = np.array(Image.open(path))
    for shard in folder.glob("*.tfrecord-*"):
        shard.unlink()
    writer = ArrayRecordWriter(str(folder / "birds-train.array_record-00000-of-00001"))
    for record in encode_examples(batch(4), declare.stored_features(SCHEMA)):
        writer.write(record)
    writer.close()
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("tfrecord", "array_record"))
    assert drawn(project) == ["birds/1.10.0"]
    assert np.array_equal(Image.open(path), before)


def test_one_failure_spares_the_rest_and_fails_the_run(project, data):
    shard = data / "pets/big/1.0.0/pets-train.tfrecord-00000-of-00001"
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-30])
    run = project.snakemake("all_figures", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert not run.ok and shard.name in run.output and "Traceback" not in run.output
    assert figures(project) == ["birds-1.10.0.png", "pets-small-1.0.0.png"]
    logs = "".join(log.read_text() for log in project.root.glob(".snakemake/datakiln/**/*.log"))
    assert "matplotlib.backends" in logs + run.output and "tensorflow" not in logs + run.output
    shard.write_bytes(whole)
    run = project.snakemake("all_figures")
    assert run.ok and run.ran("draw_catalog") == ["pets/big/1.0.0"]


def test_planning_imports_no_drawing_library(project, data):
    code = (
        "import sys; from datakiln.config import load_config; import datakiln.workflow.derived;"
        "from datakiln.workflow.catalog import catalog_figures;"
        "print(len(catalog_figures(load_config())), {'matplotlib', 'PIL'} & set(sys.modules))"
    )
    assert project.run([sys.executable, "-c", code]).output == "3 set()\n"


@pytest.fixture
def s3(monkeypatch, tmp_path):
    """A client of an S3 server on loopback, which has the empty bucket `art`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    client = boto3.Session().client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket="art")
    yield client
    urllib.request.urlopen(f"{endpoint}/moto-api/reset", data=b"").close()
    server.stop()


def objects(s3):
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="art")["Contents"]]
    return {key: s3.get_object(Bucket="art", Key=key)["Body"].read() for key in keys}


def test_figures_go_to_a_bucket_and_those_there_are_skipped(project, data, s3):
    config = {
        "tfds_catalog": {"data_dir": "data"},
        "datasets": {
            "noise": {"source": "random_images", "count": 2, "size": 8, "formats": ["npz"]}
        },
    }
    s3.put_object(Bucket="art", Key="f/tfds/pets-big-1.0.0.png", Body=b"someone else's")
    run = project.configure(figures_dir="s3://art/f/", **config).snakemake("all_figures")
    assert run.ok, run.output
    assert run.ran("draw_catalog") == ["birds/1.10.0", "pets/small/1.0.0"]
    assert not (project.results / "figures").exists() and not (project.root / "s3:").exists()
    assert project.build("all_figures").jobs == []

    s3.delete_object(Bucket="art", Key="f/tfds/birds-1.10.0.png")
    config["datasets"]["noise"]["count"] = 3
    run = project.configure(figures_dir="s3://art/f", **config).build("all_figures")
    assert run.ran("draw_catalog") + run.ran("draw_figure") == ["birds/1.10.0", "figures/noise.png"]

    project.configure(**config).build("all_figures")
    folder = project.results / "figures"
    local = {f"f/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.png")}
    assert objects(s3) == local | {"f/tfds/pets-big-1.0.0.png": b"someone else's"}


def test_a_missing_bucket_is_named_and_not_made(project, data, s3):
    project.configure(figures_dir="s3://typo/f", tfds_catalog={"data_dir": "data"})
    with pytest.raises(KilnError, match=r"Cannot write s3://typo/f/tfds/.*that the bucket exists"):
        project.build("all_figures")
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["art"]


def test_an_empty_object_counts_as_absent(s3):
    s3.put_object(Bucket="art", Key="empty.png", Body=b"")
    assert files.fingerprints(["s3://art/empty.png"]) == {"s3://art/empty.png": None}


def test_the_command_line_chooses_the_datasets_and_the_run_says_what_it_drew(project, data):
    run = project.snakemake("all_figures", "--config", "tfds_catalog={datasets: [birds]}")
    assert figures(project) == ["birds-1.10.0.png"]
    assert run.output.endswith("drew results/figures/tfds/birds-1.10.0.png\n")
