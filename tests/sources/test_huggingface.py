"""`source: huggingface`, against `datasets` itself and a Hub on loopback."""

import bz2
import datetime
import hashlib
import io
import json
import os
import re
import shutil
import sys
import zipfile

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from datasets import Array2D, Audio, ClassLabel, List, Value
from huggingface_hub import constants
from PIL import Image

from datakiln.core.errors import KilnError
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.mirror import Mirror, closed_port, forbid_connections
from tests.tools.project import tree

pytestmark = pytest.mark.slow

FORMATS = list(GENERAL_FORMATS)
FEATURES = datasets.Features(
    id=Value("string"),
    image=datasets.Image(),
    label=ClassLabel(names=["zebra", "ant", "moth"]),
    objects=List({"bbox": List(Value("float32"), 4), "category": ClassLabel(names=["a", "b"])}),
    meta={"words": List(Value("string")), "ok": Value("bool"), "raw": Value("binary")},
    rows=List(List(Value("int16"))),
    grid=Array2D((None, 2), "float64"),
    views=List(datasets.Image()),
)


def picture(n, mode="RGB", format="PNG", turned=False, size=(6, 4)):
    pixels = np.random.default_rng(n).integers(256, size=(*size[::-1], 4), dtype=np.uint8)
    image = Image.fromarray(pixels if mode == "RGBA" else pixels[..., :3])
    if mode in ("I;16", "I", "F"):
        image = Image.fromarray(pixels[..., 0] * np.uint16(200)).convert(mode)
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = 6
    image.convert(mode).save(file, format, **({"exif": exif} if turned else {}))
    return {"bytes": file.getvalue(), "path": None}


def sample(n):
    return {
        "id": f"naïve {n}",
        "image": picture(n, ["RGB", "L", "P"][n % 3], ["BMP", "PNG"][n % 2], turned=n == 1),
        "label": n % 3,
        "objects": [{"bbox": [0, 0.5, k, n], "category": k % 2} for k in range(n % 3)],
        "meta": {"words": ["a", "", "東京"][: n % 4], "ok": n > 2, "raw": bytes([n, 255])},
        "rows": [list(range(k)) for k in range(n % 4)],
        "grid": [[n / 3, k] for k in range(n % 2 + 1)],
        "views": [picture(n + k) for k in range(n % 2)],
    }


def samples(start, stop):
    return datasets.Dataset.from_list([sample(n) for n in range(start, stop)], FEATURES)


def parquet(dataset):
    file = io.BytesIO()
    dataset.to_parquet(file)
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)


def plain(value):
    if isinstance(value, Image.Image):
        value = np.asarray(value.convert("RGB"))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(each) for each in value] if isinstance(value, list) else value


def at(value, keys):
    if isinstance(value, list) and keys:
        return [at(each, keys) for each in value]
    return at(value[keys[0]], keys[1:]) if keys else plain(value)


def assert_same_rows(ours, theirs):
    assert {name.split("/")[0] for name in ours.schema} == set(theirs.features)
    expected = [{name: at(row, name.split("/")) for name in ours.schema} for row in theirs]
    assert [{name: plain(value) for name, value in row.items()} for row in ours] == expected


def build(project, *splits, path="data", **options):
    dataset = {"source": "huggingface", "path": path, "formats": ["parquet"], "shuffle": False}
    project.configure(datasets={"d": dataset | {"drawn_on": "upright"} | options})
    project.build(*(f"d_{split}" for split in splits or ["train"]))
    return project.open("d", (splits or ["train"])[0])


def save(features=None, **columns):
    """Without `datasets`' own encoding, which needs torchcodec for sounds."""
    shutil.rmtree("data", ignore_errors=True)
    features = features and datasets.Features(features)
    table = pa.table(columns, features and features.arrow_schema)
    datasets.Dataset(table).save_to_disk("data")
    return datasets.load_from_disk("data")


CARD = """---
license: mit
configs:
- config_name: small
  data_files:
  - {split: train, path: small/train-*}
  - {split: test.hard, path: [small/test-0.parquet]}
- config_name: large
  data_files: large/**/*.parquet
---
"""


@pytest.fixture(scope="module")
def repository():
    parts = {"small/train-0": (0, 3), "small/train-1": (3, 6), "small/test-0": (6, 8)}
    files = {f"{name}.parquet": parquet(samples(*span)) for name, span in parts.items()}
    return files | {"large/all.parquet": parquet(samples(8, 9)), "README.md": CARD.encode()}


@pytest.mark.parametrize("layout", ["saved", "one split", "card", "image folder", "tables"])
def test_each_layout_reads_as_in_datasets(project, tmp_path, monkeypatch, repository, layout):
    folder, name = project.root / "data", "small" if layout == "card" else None
    if layout == "saved":
        datasets.DatasetDict(train=samples(0, 6), validation=samples(6, 8)).save_to_disk(folder)
    elif layout == "one split":
        samples(0, 6).save_to_disk(folder)
    elif layout == "card":
        write(folder, repository)
    elif layout == "image folder":
        names = [f"{s}/{c}/{k}.png" for s in ("train", "test") for c in "ba" for k in range(2)]
        write(folder, {name: picture(n)["bytes"] for n, name in enumerate(names)})
    else:
        write(folder, {"train.csv": 'text,n\n"a, b",1\nc,2\n', "test.csv": "text,n\nd,3\n"})
    forbid_connections(monkeypatch)
    if layout in ("saved", "one split"):
        theirs = datasets.load_from_disk(folder)
        theirs = theirs if layout == "saved" else {"train": theirs}
    else:
        theirs = datasets.load_dataset(str(folder), name, cache_dir=tmp_path / "cache")
    before, splits = tree(folder), {split.replace(".", "_"): split for split in theirs}
    ours = build(project, *splits, name=name, formats=FORMATS)
    for format in FORMATS:
        for split, own in splits.items():
            assert_same_rows(project.open("d", split, format=format), theirs[own])
    if layout != "tables":
        assert ours.class_names == theirs["train"].features["label"].names
    assert tree(folder) == before
    assert not list(project.root.glob("downloads/huggingface/.reading*"))
    assert project.build("d_train").jobs == []


def test_translations_and_lists_of_lists(project):
    features = {
        "pair": datasets.Translation(["de", "en"]),
        "many": datasets.TranslationVariableLanguages(["de", "en"]),
        "turns": List(List({"who": Value("string"), "at": Value("int64")})),
    }
    theirs = save(
        features,
        pair=[{"de": "ja", "en": "yes"}] * 2,
        many=[{"language": ["de"] * n, "translation": ["ja"] * n} for n in (2, 0)],
        turns=[[[{"who": "a", "at": 1}], []], []],
    )
    assert_same_rows(build(project), theirs)


def test_fields_have_kinds_and_roles(project):
    samples(0, 6).save_to_disk("data")
    schema = build(project).schema
    found = {name: (f.kind, f.shape, f.depth, f.role) for name, f in schema.items()}
    assert found["id"] == ("text", (), 0, "identifier")
    assert found["image"] == ("image", (None, None, 3), 0, "content")
    assert found["views"] == ("image", (4, 6, 3), 1, "content")
    assert found["label"] == ("label", (), 0, "target")
    assert found["objects/bbox"] == ("tensor", (None, 4), 0, "target")
    assert schema["objects/category"].class_names == ("a", "b")


@pytest.mark.parametrize(
    ("name", "mode", "format", "dtype"),
    [
        ("image", "L", "JPEG", "uint8"),
        ("image", "RGBA", "PNG", "uint8"),
        ("annotation", "P", "PNG", "uint8"),
        ("annotation", "1", "PNG", "uint8"),
        ("depth", "I;16", "PNG", "uint16"),
        ("depth", "I;16", "TIFF", "uint16"),
        ("depth", "F", "TIFF", "float32"),
    ],
)
def test_images_keep_their_channels_and_depth(project, name, mode, format, dtype):
    files = [picture(n, mode, format, turned=n == 1, size=[(6, 4), (4, 6)][n]) for n in range(2)]
    theirs = save({name: datasets.Image()}, **{name: files})
    field = build(project, formats=FORMATS).schema[name]
    assert (field.dtype, field.shape[:2]) == (dtype, (4, 6))
    assert field.role == ("mask" if name == "annotation" else "content")
    for format in FORMATS:
        for ours, row in zip(project.open("d", format=format), theirs, strict=True):
            np.testing.assert_array_equal(ours[name], np.atleast_3d(row[name]))


def test_a_mix_that_rgb_cannot_hold_warns(project):
    save({"image": datasets.Image()}, image=[picture(0), picture(1, "L"), picture(2, "RGBA")])
    ours = build(project)
    assert ours.read([0, 1, 2])["image"].shape == (3, 4, 6, 3)
    assert "changes 1 of its images" in ours.manifests[0].warnings[0]


def sound(rate, channels=1):
    file, wave = io.BytesIO(), np.sin(np.arange(rate // 10) * 2 * np.pi * 200 / rate) / 2
    soundfile.write(file, np.outer(wave, [1, -0.5][:channels]), rate, format="FLAC")
    return {"bytes": file.getvalue(), "path": "a.flac"}


@pytest.mark.parametrize("channels", [1, 2])
def test_sounds_have_one_rate(project, channels):
    theirs = save({"audio": Audio(decode=False)}, audio=[sound(r, channels) for r in (8000, 4000)])
    ours = build(project, formats=FORMATS)
    assert ours.schema["audio"].meta == {"sample_rate": 8000}
    assert ours.manifests[0].warnings == ["audio has 1 sounds that were resampled to 8000 Hz"]
    expected, _ = soundfile.read(io.BytesIO(theirs[0]["audio"]["bytes"]), dtype="float32")
    for format in FORMATS:
        first, second = project.open("d", format=format)
        np.testing.assert_array_equal(first["audio"], expected)
        np.testing.assert_allclose(second["audio"][40:-40], expected[40:-40], atol=0.01)
    declared = save({"audio": Audio(sampling_rate=4000)}, audio=[sound(8000, channels)])
    write(project.root / "hub", {"train.parquet": parquet(declared)})
    assert len(build(project, path="hub")[0]["audio"]) == 400


def test_missing_values_are_kept_and_counted(project):
    features = {"n": Value("int8"), "text": Value("string"), "label": ClassLabel(names=["a"])}
    features |= {"xy": List(Value("int8"), 2), "photo": datasets.Image(), "day": Value("date32")}
    values = [1, "a", 0, [1, 2], picture(0), datetime.date(2020, 1, 2)]
    save(features, **{name: [value, None] for name, value in zip(features, values, strict=True)})
    warnings = build(project, formats=FORMATS).manifests[0].warnings
    assert {w.split()[0] for w in warnings if "1 missing" in w} == set(features) - {"label"}
    for format in FORMATS:
        full, empty = project.open("d", format=format)
        assert (full["n"], full["day"], len(full["photo"])) == (1, "2020-01-02", 1)
        assert np.isnan(empty.pop("n"))
        assert [plain(value) for value in empty.values()] == ["", -1, [], [], ""]
    save(n=[2**60 + 1, None])
    assert [plain(record["n"]) for record in build(project)] == [[2**60 + 1], []]


def test_bad_rows_are_named(project):
    cut = {"bytes": picture(0, size=(60, 40))["bytes"][:-900], "path": None}
    files = [picture(0), {"bytes": b"text", "path": None}, picture(2), cut]
    save({"image": datasets.Image(), "label": ClassLabel(2)}, image=files, label=[0, 1, 2, 1])
    with pytest.raises(KilnError, match=r"(?s)train row 1: its image.*train row 2: its label is 2"):
        build(project)
    ours = build(project, on_error="skip")
    assert len(ours) == 1
    assert b"train row 3" in ours.manifests[0].to_bytes()


def test_chosen_fields_serve_the_steps(project):
    features = {"img": datasets.Image(), "fine": ClassLabel(2), "label": Value("string")}
    save(features, img=[picture(n) for n in range(8)], fine=[0, 1] * 4, label=["x"] * 8)
    options = {"image": "img", "label": "fine", "resize": {"size": 2}, "holdout": {"val": 0.25}}
    val = build(project, "val", **options)
    assert sorted((r["label"], r["hf_label"], r["image"].shape) for r in val) == [
        (label, "x", (2, 2, 3)) for label in (0, 1)
    ]


def test_a_folder_that_changes_is_read_again(project):
    write(project.root / "data", {"train.jsonl": '{"text": "a"}\n'})
    build(project)
    write(project.root / "data", {"train.jsonl": '{"text": "b"}\n', "test.jsonl": '{"text": "c"}'})
    assert build(project, "train", "test")[0] == {"text": "b"}


@pytest.mark.parametrize(
    ("options", "files", "words"),
    [
        ({}, {}, "several configs. Set `name`: choose from large, small"),
        ({"name": "smal"}, {}, "did you mean small"),
        ({"name": "small", "splits": ["train", "test"]}, {}, "there is no split 'test'"),
        ({"name": "small", "text": "meta/word"}, {}, "did you mean meta/words"),
        ({"name": "small", "text": "label"}, {}, "label is not a single text"),
        (
            {"name": "small"},
            {"small/train-1.parquet": "cut"},
            "small/train-1.parquet cannot be read as Parquet",
        ),
        ({"path": "./absent"}, {}, "There is no folder absent"),
        ({}, {"README.md": "---\nconfigs: [\n---\n"}, "README.md cannot be read"),
        ({}, {"README.md": "---\nconfigs: [small]\n---\n"}, "`configs` in the card"),
        (
            {},
            {"README.md": "---\nconfigs: [{config_name: a, data_files: 'memory://a.csv'}]\n---\n"},
            "files at other addresses",
        ),
        ({}, {"dataset_dict.json": "{"}, "dataset_dict.json cannot be read"),
        (
            {"name": "small"},
            {
                ".huggingface.yaml": "dataset_info: {config_name: small, splits: "
                "[{name: train, num_examples: 9}]}"
            },
            "has 6 rows, and its card says 9",
        ),
    ],
)
def test_mistakes_name_their_cure(project, repository, options, files, words):
    write(project.root / "data", repository | files)
    with pytest.raises(KilnError, match=words):
        build(project, **options)


class Hub(Mirror):
    """Answers as the Hub does for one dataset."""

    def __init__(self, files):
        super().__init__({}, before=self._describe)
        self.publish("a" * 40, files)

    def publish(self, commit, files):
        """`siblings` is cut short, as it is for a large repository."""
        info = {"id": "lab/pets", "sha": commit, "siblings": [{"rfilename": min(files)}]}
        tree = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
        tree.append({"type": "directory", "path": "small", "oid": "0"})
        self.files[f"api/datasets/lab/pets/tree/{commit}"] = json.dumps(tree).encode()
        self.files["api/datasets/lab/pets/revision/main"] = json.dumps(info).encode()
        self.files |= {f"datasets/lab/pets/resolve/{commit}/{n}": d for n, d in files.items()}

    def _describe(self, name):
        if "/tree/" in name and (tree := self.files.get(name.partition("?")[0])):
            self.files[name] = tree
        if "/resolve/" in name:
            etag = hashlib.sha256(self.files.get(name, b"")).hexdigest()
            return {"X-Repo-Commit": name.split("/")[4], "ETag": f'"{etag}"'}

    def fetched(self):
        return sorted({name.split("/", 5)[5] for name, _ in self.requests if "/resolve/" in name})


def point_at(monkeypatch, address):
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setenv("HF_TOKEN", "none")


def test_the_hub_is_pinned_and_gives_only_what_is_asked_for(project, repository, monkeypatch):
    options = {"path": "lab/pets", "name": "small", "formats": FORMATS}
    with Hub(repository) as hub:
        point_at(monkeypatch, hub.url)
        ours = build(project, splits=["train"], **options)
        assert hub.fetched() == ["README.md", "small/train-0.parquet", "small/train-1.parquet"]
        hub.publish("b" * 40, repository | {"small/test-0.parquet": parquet(samples(0, 1))})
        hub.requests.clear()
        build(project, "test_hard", "train", **options)
        assert hub.fetched() == ["small/test-0.parquet"]
        for format in FORMATS:
            assert_same_rows(project.open("d", "train", format=format), samples(0, 6))
            assert_same_rows(project.open("d", "test_hard", format=format), samples(6, 8))
        assert ours.manifests[0].about["revision"] == "a" * 40
        assert ours.manifests[0].about["license"] == "mit"
        shutil.rmtree("downloads/huggingface/lab--pets")
        assert len(build(project, "test_hard", **options)) == 1
        assert len(build(project, path="lab/pets", name="large")) == 1
        with pytest.raises(KilnError, match=r"lab/cats at main .* needs HF_TOKEN"):
            build(project, path="lab/cats")
    with closed_port() as gone, pytest.raises(KilnError, match="set `path` to a local copy"):
        point_at(monkeypatch, gone)
        build(project, path="lab/dogs")


def test_a_cell_from_the_hub_names_no_file_outside_its_dataset(project, monkeypatch):
    image = picture(0)["bytes"]
    write(project.root, {"own.png": image})
    paths = ["kept.png", str(project.root / "own.png"), "../../../../own.png", "a\0b"]
    schema = datasets.Features(image=datasets.Image()).arrow_schema
    file = io.BytesIO()
    pq.write_table(pa.table({"image": [{"path": path} for path in paths]}, schema), file)
    card = b"---\nconfigs: [{config_name: a, data_files: '*.parquet'}]\n---\n"
    files = {"train.parquet": file.getvalue(), "README.md": card}
    with Hub(files) as hub:
        point_at(monkeypatch, hub.url)
        with pytest.raises(KilnError) as caught:
            build(project, path="lab/pets")
    assert re.findall(r"row (\d): .*no file outside its folder", str(caught.value)) == ["1", "2"]
    write(project.root / "local", files | {"kept.png": image})
    assert len(build(project, path="local", on_error="skip")) == 2


def test_images_of_the_hub_s_own_folder_and_archives_are_read(project, monkeypatch):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("cat/1.png", picture(1)["bytes"])
    for files in ({"train.zip": file.getvalue()}, {"train/cat/1.png": picture(1)["bytes"]}):
        shutil.rmtree("downloads", ignore_errors=True)
        with Hub(files) as hub:
            point_at(monkeypatch, hub.url)
            (record,) = build(project, path="lab/pets")
        assert np.array_equal(record["image"], Image.open(io.BytesIO(picture(1)["bytes"])))


@pytest.mark.parametrize("path", ["{root}/own.csv", "../../../../own.csv"])
def test_a_card_from_the_hub_names_no_file_outside_its_dataset(project, monkeypatch, path):
    write(project.root, {"own.csv": b"text\nmine\n"})
    config = {"config_name": "a", "data_files": path.format(root=project.root)}
    with Hub({"README.md": f"---\nconfigs: [{json.dumps(config)}]\n---\n".encode()}) as hub:
        point_at(monkeypatch, hub.url)
        with pytest.raises(KilnError, match=r"own\.csv, and .* no file outside its folder"):
            build(project, path="lab/pets")


@pytest.mark.parametrize("home", ["{root}/own", "../../../../own"])
@pytest.mark.parametrize("by", ["state.json", "dataset_dict.json"])
def test_a_saved_state_from_the_hub_names_no_file_outside_its_dataset(
    project, monkeypatch, home, by
):
    datasets.Dataset.from_dict({"text": ["mine"]}).save_to_disk(project.root / "own")
    files = {path.name: path.read_bytes() for path in (project.root / "own").iterdir()}
    with Hub(files) as hub:
        point_at(monkeypatch, hub.url)
        assert build(project, path="lab/pets")[0]["text"] == "mine"
    shutil.rmtree("downloads")
    shutil.rmtree(project.results)
    home, state = home.format(root=project.root), json.loads(files["state.json"])
    state["_data_files"] = [{"filename": f"{home}/data-00000-of-00001.arrow"}]
    if by == "dataset_dict.json":
        files = {f"train/{name}": data for name, data in files.items()}
        state = {"splits": ["train", home]}
    with Hub(files | {by: json.dumps(state).encode()}) as hub:
        point_at(monkeypatch, hub.url)
        with pytest.raises(KilnError, match=r"own/data-.*arrow, and .* no file outside its folder"):
            build(project, path="lab/pets")


def test_fetch_writes_nothing_at_home_and_planning_imports_no_datasets(project, tmp_path):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:  # which `datasets` unpacks into a cache
        archive.writestr("a.csv", "text\na\nb\n")
    dataset = {"source": "huggingface", "path": "lab/pets", "formats": ["npz"]}
    project.configure(datasets={"d": dataset})
    script = (
        "import sys; from tests.tools.project import Project; "
        "Project('.').build(sys.argv[1]); print('imported:', 'datasets' in sys.modules)"
    )
    (home := tmp_path / "home").mkdir()
    with Hub({"train.zip": file.getvalue()}) as hub:
        env = {"HOME": str(home), "HF_HOME": str(home), "XDG_CACHE_HOME": str(home)}
        env |= {"HF_ENDPOINT": hub.url, "PYTHONPATH": os.pathsep.join(sys.path)}
        for target, imports in (("fetch", False), ("d_train", True), ("d_train", False)):
            run = project.run([sys.executable, "-c", script, target], env=env)
            assert f"imported: {imports}" in run.output, run.output
            assert bool(hub.requests) == (target == "fetch")
            hub.requests.clear()
    assert len(project.open("d")) == 2
    assert tree(home) == {}


def test_boxes_move_with_their_image_or_are_refused(project):
    features = {"image": datasets.Image(), "bbox": List(List(Value("int32"), 4))}
    save(features, image=[picture(0, size=(8, 8))], bbox=[[[2, 4, 4, 2]]])
    with pytest.raises(KilnError, match=r"positions: \{bbox"):
        build(project, resize={"size": 4})
    ours = build(project, resize={"size": 4}, positions={"bbox": "xywh"})
    assert ours[0]["bbox"].tolist() == [[1, 2, 2, 1]]


def test_boxes_turn_with_their_photo_once_their_frame_is_known(project):
    features = {"image": datasets.Image(), "bbox": List(List(Value("int32"), 4))}
    save(features, image=[picture(0, turned=True)], bbox=[[[0, 0, 2, 1]]])
    with pytest.raises(KilnError, match="EXIF turns the image of train row 0"):
        build(project, drawn_on=None)
    ours = build(project, drawn_on="stored", positions={"bbox": "xyxy"})
    assert ours[0]["bbox"].tolist() == [[3, 0, 4, 2]]


def test_a_palette_beside_a_photo_needs_its_kind(project):
    features = {"image": datasets.Image(), "parsing": datasets.Image()}
    theirs = save(features, image=[picture(0)], parsing=[picture(1, "P")])[0]["parsing"]
    with pytest.raises(KilnError, match="parsing have palettes"):
        build(project)
    ids = build(project, positions={"parsing": "mask"})[0]["parsing"]
    np.testing.assert_array_equal(ids[..., 0], theirs)
    colours = build(project, positions={"parsing": "none"})[0]["parsing"]
    np.testing.assert_array_equal(colours, theirs.convert("RGB"))


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "F", "YCbCr"])
def test_the_mode_of_a_feature_applies(project, mode):
    files = [picture(n, each, turned=n == 1) for n, each in enumerate(["RGB", "RGBA", "L", "P"])]
    theirs = save({"image": datasets.Image(mode=mode)}, image=files)
    for ours, row in zip(build(project), theirs, strict=True):
        np.testing.assert_array_equal(ours["image"], np.atleast_3d(row["image"]))


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def column(dataset, name):
    return [plain(record[name]) for record in dataset]


def classes(dataset):
    return [
        dataset.class_names[label] if label >= 0 else None for label in column(dataset, "label")
    ]


def test_cells_stay_as_they_are_written(project):
    files = {"train.csv": "text,code,_id\nNone,007,a\nNA,12,b\n", "test.csv": "text,code\nnull,5\n"}
    write(project.root / "data", files)
    train = build(project, "train", "test")
    assert (column(train, "text"), column(train, "code")) == (["None", "NA"], ["007", "12"])
    assert project.open("d", "test")[0] == {"text": "null", "code": "5", "hf_id": ""}


def test_the_features_of_a_card_type_the_cells(project):
    features = "[{name: v, dtype: string}, {name: n, dtype: int8}, {name: label, dtype: "
    features += "{class_label: {names: [up, down]}}}, {name: image, dtype: image}]"
    config = "[{config_name: default, data_files: rows.csv, sep: ;}]"
    files = {"README.md": f"---\nconfigs: {config}\ndataset_info: {{features: {features}}}\n---\n"}
    files["rows.csv"] = "v;n;label;image\n1.10;1;down;0.png\n2.0;2;0;0.png\n3;3;;0.png\n"
    write(project.root / "data", files | {"0.png": picture(0)["bytes"]})
    ours = build(project)
    assert (column(ours, "v"), classes(ours)) == (["1.10", "2.0", "3"], ["down", "up", None])
    assert (ours.schema["n"].dtype, ours[0]["image"].shape) == ("int8", (4, 6, 3))
    assert ours.manifests[0].warnings == []


@pytest.mark.parametrize("saved", [False, True])
def test_chats_keep_their_fields_and_their_texts(project, tmp_path, saved):
    parts = [{"type": "text", "text": "Again."}]
    chats = [
        [
            {"role": "user", "content": 'Say "1969-07-20".'},
            {"role": "bot", "content": "1969-07-20"},
        ],
        [{"role": "user", "content": parts}, {"role": "bot", "content": "12", "calls": [1]}],
    ]
    write(project.root / "data", {"train.jsonl": lines(*({"messages": chat} for chat in chats))})
    if saved:
        datasets.load_dataset("./data", cache_dir=tmp_path / "cache").save_to_disk("saved")
    ours = build(project, path="saved" if saved else "data")
    assert column(ours, "messages/role") == [["user", "bot"]] * 2
    first, (listed, number) = column(ours, "messages/content")
    assert (first, json.loads(listed), number) == ([m["content"] for m in chats[0]], parts, "12")


def test_classes_match_by_name_and_a_split_may_lack_them(project):
    def labelled(names, labels):
        features = datasets.Features(text=Value("string"), label=ClassLabel(names=names))
        return parquet(datasets.Dataset.from_dict({"text": names, "label": labels}, features))

    files = {"train.parquet": labelled(["neg", "pos"], [0, 1])}
    files["dev.parquet"] = labelled(["pos", "neg"], [0, 1])
    files["test.parquet"] = parquet(datasets.Dataset.from_dict({"text": ["so-so"]}))
    write(project.root / "data", files)
    assert classes(build(project, "validation", "train", "test")) == ["pos", "neg"]
    assert project.open("d", "train").class_names == ["neg", "pos"]
    assert classes(project.open("d", "test")) == [None]


def test_the_ignore_index_means_unlabelled(project):
    save({"tags": List(ClassLabel(names=["O", "PLACE"]))}, tags=[[-100, 0, 1]])
    assert column(build(project), "tags") == [[-1, 0, 1]]


def lay_out(project, names):
    """Each file has its number, as a row or as a picture."""
    for n, name in enumerate(names.split()):
        texts = {"csv": f"text\nrow {n}\n", "jsonl": lines({"text": f"row {n}"})}
        data = texts.get(name.rpartition(".")[2]) or picture(n)["bytes"]
        archive, is_member, member = name.partition(".zip/")
        if is_member:
            (project.root / "data").mkdir(exist_ok=True)
            with zipfile.ZipFile(f"data/{archive}.zip", "a") as file:
                file.writestr(member, data)
        else:
            write(project.root / "data", {name: data})


@pytest.mark.parametrize(
    ("names", "left_out"),
    [
        ("train.jsonl more.jsonl", "more.jsonl"),
        ("train/a.jsonl train/b.jsonl train/c.csv", "train/c.csv"),
        ("bus.png old_train.png", "bus.png"),
        ("train.zip/0.png train.zip/1.png train.zip/labels.csv", "train.zip/labels.csv"),
    ],
)
def test_data_that_no_split_has_is_refused_until_it_is_ignored(project, names, left_out):
    lay_out(project, names)
    with pytest.raises(KilnError, match=f"would be left out.*: {left_out}. .*`ignore`"):
        build(project)
    assert len(build(project, ignore=[left_out])) == len(names.split()) - 1


def test_other_files_are_named(project):
    lay_out(project, "train.csv cover.png")
    write(project.root / "data", {"README.md": "Rows.", "stats.json": "{}"})
    [note] = build(project).manifests[0].warnings
    assert note == "No split holds 2 files of the dataset: cover.png, stats.json."


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        ("train/0.png train/1.png test/2.png", 2, 1),
        ("Train/Cat/0.png Train/dog/1.png Test/cat/2.png", ["Cat", "dog"], ["Cat"]),
        ("train/car/0.png train/train/1.png test/train/2.png", ["car", "train"], ["train"]),
        ("train/a/0.png train/b/1.png test/2.png", ["a", "b"], [None]),
        ("a/train/0.png b/train/1.png a/test/2.png", ["a", "b"], ["a"]),
        ("all.zip/train/a/0.png all.zip/train/b/1.png all.zip/test/b/2.png", ["a", "b"], ["b"]),
        ("all.zip/train.csv all.zip/test.csv", 1, 1),
    ],
)
def test_the_folders_of_splits_are_splits_and_no_classes(project, names, train, test):
    lay_out(project, names)
    build(project, "train", "test")
    for split, expected in {"train": train, "test": test}.items():
        ours = project.open("d", split)
        assert (classes(ours) if ours.class_names else len(ours)) == expected


def test_metadata_keeps_its_cells_and_names_every_image(project):
    lay_out(project, "train/0.png train/1.png test/2.png")
    write(project.root / "data", {"train/metadata.csv": "file_name,text\n1.png,NA\n"})
    with pytest.raises(KilnError, match=r"No row of the metadata names 1 file: train/0\.png"):
        build(project)
    (record,) = build(project, "train", "test", ignore=["*/0.png"])
    assert record["text"] == "NA"
    assert np.array_equal(record["image"], Image.open("data/train/1.png"))
    assert column(project.open("d", "test"), "text") == [""]


def test_loose_sounds_and_lines_of_text(project):
    write(project.root / "data", {f"{name}/0.flac": sound(8000)["bytes"] for name in "ab"})
    ours = build(project)
    assert (classes(ours), len(ours[0]["audio"])) == (["a", "b"], 800)
    write(project.root / "plain", {"train.txt": "one\nNA\n", "Test.txt": "three\n"})
    with pytest.raises(KilnError, match=r"left out.*Test\.txt"):
        build(project, path="plain")
    assert column(build(project, path="plain", ignore=["Test.txt"]), "text") == ["one", "NA"]


def test_the_other_shapes_of_json_that_datasets_reads(project):
    files = {
        "a.json": json.dumps({"text": "one", "tags": [1]}, indent=1),
        "b.json": '["two", "NA"]',
    }
    files["c.jsonl.bz2"] = bz2.compress(lines({"text": "four"}).encode())
    write(project.root / "data", files)
    assert column(build(project), "text") == ["one", "two", "NA", "four"]


def test_xet_stays_on_and_has_its_cache_among_the_downloads(project):
    script = (
        "import os, pathlib; os.environ.pop('HF_HUB_DISABLE_XET', None); "
        "os.environ.pop('HF_XET_CACHE', None); "
        "from datakiln.core.system.hub import endpoint; endpoint(pathlib.Path('downloads')); "
        "from huggingface_hub import constants; print('off:', constants.HF_HUB_DISABLE_XET); "
        "print('cache:', constants.HF_XET_CACHE)"
    )
    run = project.run([sys.executable, "-c", script], env={"PYTHONPATH": os.pathsep.join(sys.path)})
    assert run.ok and "off: False" in run.output, run.output
    assert f"cache: {project.root / 'downloads/.xet'}" in run.output


def test_a_mix_that_would_lose_depth_is_refused(project):
    save({"image": datasets.Image()}, image=[picture(0), picture(1, "I;16")])
    with pytest.raises(KilnError, match="modes I;16, RGB"):
        build(project)


@pytest.mark.parametrize(
    ("options", "name", "content"),
    [
        ("column_names: [t, z, f]", "a.csv", "NA,007,0.12345678901234567\nb,1,2\n"),
        ("skiprows: 1, sep: ;", "a.csv", "Title\nt;z;f\nNA;007;0.12345678901234567\nb;1;2\n"),
        ("field: d", "a.json", '{"d": [{"t": "NA", "z": "007", "f": 0.12345678901234567}]}'),
        ("field: d", "a.json", '{"d": {"t": ["NA"], "z": ["007"], "f": [0.12345678901234567]}}'),
    ],
)
def test_the_options_of_a_card_change_no_value(project, options, name, content):
    card = f"---\nconfigs: [{{config_name: default, data_files: {name}, {options}}}]\n---\n"
    write(project.root / "data", {"README.md": card, name: content})
    ours = build(project)
    assert dict(ours[0]) == {"t": "NA", "z": "007", "f": 0.12345678901234567}
    assert not ours.manifests[0].warnings


def test_partitions_and_durations_arrive_as_from_a_table(project):
    for year, shop in ((2020, "007"), (2021, "8")):
        (folder := project.root / f"data/year={year}/shop={shop}").mkdir(parents=True)
        pq.write_table(
            pa.table({"wait": pa.array([year], pa.duration("ms"))}), folder / "a.parquet"
        )
    assert [dict(row) for row in build(project)] == [
        {"wait": "PT2.02S", "year": 2020, "shop": "007"},
        {"wait": "PT2.021S", "year": 2021, "shop": "8"},
    ]


@pytest.mark.parametrize(
    "names",
    [
        "bus/0.png car/1.png train/2.png",
        "invalid/0.png valid/1.png",
        "bullet_train/0.png test_tube/1.png",
        "n01/images/0.png n02/images/1.png",
    ],
)
def test_classes_that_only_sound_like_splits_or_wrap_their_images(project, names):
    lay_out(project, names)
    assert classes(build(project)) == [name.partition("/")[0] for name in names.split()]


@pytest.mark.parametrize("names", ["reviews.csv Reviews_Test.csv", "Train_0.png Test_0.png"])
def test_a_split_that_datasets_overlooks_is_not_packed_into_train(project, names):
    lay_out(project, names)
    with pytest.raises(KilnError, match="named like another split"):
        build(project)
