import shutil
from pathlib import Path

import pytest

from datakiln.config import check_config
from datakiln.core.errors import KilnError
from datakiln.pipeline.samples import sample_names
from tests.tools.chats import TOKENIZER, documents, write_lines
from tests.tools.pictures import picture, save
from tests.tools.project import tree

SIZES = {"small": {"resize": {"size": 8}}, "large": {"resize": {"size": 16}}}
PHOTOS = {"source": "images", "path": "photos", "holdout": {"test": 0.25}}
CODE = """
def note(what):
    with open("calls", "a") as file:
        print(what, file=file)

def generate(split):
    note("generate")
    for n in range(int(open("count").read())):
        yield {"x": n}

def even(record):
    return record["x"] % 2 == 0

def small(record):
    return record["x"] < 10

def double(record):
    return {"y": int(open("factor").read()) * record["x"]}
"""
HALVES = """
def halves(record):
    middle = len(record["text"]) // 2
    return [{"text": record["text"][:middle].strip()}, {"text": record["text"][middle:].strip()}]
"""


def add_photos(numbers):
    for n in numbers:
        save(f"photos/{'ab'[n % 2]}/{n}.png", picture(n))


def column(project, name, split, config=None, **options):
    return [record[name] for record in project.open("d", split, config=config, **options)]


@pytest.mark.slow
def test_each_is_a_target_with_its_figure_and_the_data_of_a_dataset_of_its_own(project):
    add_photos(range(12))
    configs = SIZES | {"files": {"resize": None, "formats": "webdataset"}}
    dataset = PHOTOS | {"resize": {"mode": "stretch"}, "folds": 3, "configs": configs}
    alone = PHOTOS | {"resize": {"mode": "stretch", "size": 8}}
    project.configure(datasets={"d": dataset, "alone": alone})
    built = project.build("results/d/configs/small.json", "alone_train").ran("build_split")
    assert built == ["alone/train as npz", "d/small/test as npz", "d/small/train as npz"]
    assert project.open("d", config="small").fingerprint == project.open("alone").fingerprint
    project.build("d")
    assert sorted(tree("results/figures")) == ["d-files.png", "d-large.png", "d-small.png"]
    assert project.open("d", config="large")[0]["image"].shape == (16, 16, 3)
    assert project.open("d", config="files").manifests[0].format == "webdataset"
    for split in ("train", "val", "test"):
        paths = [column(project, "path", split, config, fold=1) for config in configs]
        assert paths[0] == paths[1] == paths[2]
    assert not project.build("d").jobs


@pytest.mark.slow
def test_one_that_is_added_later_gets_the_same_splits_and_rebuilds_no_other(project):
    add_photos(range(8))
    project.configure(datasets={"d": PHOTOS}).build("d_train", "d_test")
    add_photos(range(8, 16))
    project.build("d_train", "d_test")
    held = column(project, "path", "test")
    project.configure(datasets={"d": PHOTOS | {"configs": {"small": SIZES["small"]}}})
    project.build("d_train", "d_test", "results/d/croissant.json")
    assert not Path("results/d/npz/train").exists()
    project.configure(datasets={"d": PHOTOS | {"configs": SIZES}})
    built = project.build("d_train", "d_test").ran("build_split")
    assert built == ["d/large/test as npz", "d/large/train as npz"]
    assert column(project, "path", "test", "large") == column(project, "path", "test", "small")
    assert column(project, "path", "test", "large") == held

    grown = tree("results/d/npz")
    shutil.rmtree("results/d/npz")
    project.build("d_train", "d_test")
    assert tree("results/d/npz") == grown
    Path("results/d/datakiln.lock").unlink()
    project.build("d_test")
    assert column(project, "path", "test", "small") == held


def test_a_sample_s_name_in_one_excludes_or_relabels_it_in_all(project):
    add_photos(range(8))
    project.configure(datasets={"d": PHOTOS | {"configs": SIZES}}).build("d_train")
    name, *others = sample_names("results/d/npz/small/train")
    wrong = next(each for each in others if each.startswith("small: a/"))
    Path("bad.txt").write_text(name)
    Path("fixes.csv").write_text(f"sample,label\n{wrong},b\n")
    lists = {"exclude": "bad.txt", "relabel": "fixes.csv"}
    project.configure(datasets={"d": PHOTOS | lists | {"configs": SIZES}})
    assert "no sample has" not in project.build("d_train").output
    labels = {f"small: {r['path']}": r["label"] for r in project.open("d", config="large")}
    assert name not in labels
    assert labels[wrong] == 1


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_source_runs_once_and_each_follows_what_its_own_functions_read(project, jobs):
    for name, text in {"prep.py": CODE, "count": "40", "factor": "2"}.items():
        Path(name).write_text(text)
    even = {"filter": "prep.py:even"}
    configs = {
        "plain": {},
        "doubled": {"steps": [even, {"map": "prep.py:double"}]},
        "few": {"steps": [even, {"filter": "prep.py:small"}]},
    }
    source = {"source": "python", "function": "prep.py:generate", "resources": {"jobs": jobs}}
    options = {"steps": [even], "holdout": {"test": 5}, "configs": configs}
    project.configure(datasets={"d": source | options}).build("d_train")
    assert Path("calls").read_text().split() == ["generate"]
    plain = column(project, "x", "train", "plain")
    assert len(plain) == 15
    assert column(project, "y", "train", "doubled") == [2 * x for x in plain]
    assert column(project, "x", "train", "few") == [x for x in plain if x < 10]
    assert not project.build("d_train").jobs
    Path("factor").write_text("30")
    assert project.build("d_train").ran("build_split") == ["d/doubled/train as npz"]
    assert column(project, "y", "train", "doubled") == [30 * x for x in plain]
    Path("count").write_text("100")
    project.build("d_train")
    assert [len(project.open("d", config=name)) for name in ("plain", "doubled")] == [45, 45]


def test_they_multiply_the_configs_of_a_source(project):
    configs = {"a": {"shards": 1}, "b": {"shards": 2}}
    splits = {"train": {"samples": 4, "length": 4, "seed": 1}}
    dataset = {"source": "clrs", "algorithms": ["bfs"], "splits": splits, "configs": configs}
    project.configure(datasets={"d": dataset}).build("d_train")
    counts = [len(project.open("d", config=c).manifests[0].shards) for c in ("bfs-a", "bfs-b")]
    assert counts == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"configs": {"a": {"holdout": {"val": 0.5}}}}, "configs.a.holdout: is the same for all"),
        ({"configs": {"a": {"channels": 1}}}, "configs.a.channels: is the same for all"),
        ({"configs": {"a": {"rezise": {}}}}, "configs.a.rezise: .*resize"),
        ({"configs": {"a": {"resize": {"size": -1}}}}, "configs.a.resize.size"),
        ({"configs": {"a": {}, "A": {}}}, "configs.A: is also the name of a config"),
        ({"configs": {"test": {}}}, "configs.test: is also the name of a split"),
        ({"configs": {"../a": {}}}, "configs"),
        ({"configs": {"a": {"steps": [{"flat_map": "p.py:f"}]}}}, "among the dataset's steps"),
        ({"folds": 2, "configs": {"a": {"pack": {"length": 8}}}}, "a.pack: .*several folds"),
        ({"configs": ["a"]}, "configs: should be a mapping"),
        (
            {"steps": [{"filter": "p.py:f"}], "configs": {"a": {"steps": []}}},
            "configs.a.steps: the dataset's first steps decide the splits",
        ),
    ],
)
def test_a_mistaken_config_is_explained(options, message):
    with pytest.raises(KilnError, match=message):
        check_config({"datasets": {"d": PHOTOS | options}})


@pytest.mark.slow
def test_each_packs_the_shared_pieces_as_a_dataset_of_its_own_would(project):
    write_lines(Path("in/a.jsonl"), [{"text": text} for text in documents(0, 30)])
    Path("prep.py").write_text(HALVES)
    text = {"source": "text", "path": "in", "label": "none", "holdout": {"val": 0.2}}
    text |= {"steps": [{"flat_map": "prep.py:halves"}], "tokenize": {"tokenizer": TOKENIZER}}
    configs = {"a": {"pack": {"length": 16}}, "b": {"pack": {"length": 50}}, "plain": {}}
    datasets = {name: text | own for name, own in configs.items()}
    project.configure(datasets=datasets | {"d": text | {"configs": configs}})
    project.build(*(f"{name}_{split}" for name in (*configs, "d") for split in ("train", "val")))
    for name in configs:
        for split in ("train", "val"):
            ours, alone = project.open("d", split, config=name), project.open(name, split)
            assert (ours.fingerprint, ours.statistics) == (alone.fingerprint, alone.statistics)


def test_pieces_follow_their_sample_into_its_fold_which_counts_its_own_tokens(project):
    write_lines(Path("in/a.jsonl"), [{"text": f"{n} is one {n} is two"} for n in range(10, 22)])
    Path("prep.py").write_text(HALVES)
    text = {"source": "text", "path": "in", "label": "none", "folds": 3, "shuffle": True}
    text |= {"steps": [{"flat_map": "prep.py:halves"}], "tokenize": {"tokenizer": TOKENIZER}}
    project.configure(datasets={"d": text}).build("d_train")
    for fold in range(3):
        val = project.open("d", "val", fold=fold)
        assert (len(val), len({record["text"][:2] for record in val})) == (8, 4)
        assert val.statistics["tokens"] == sum(record["attention_mask"].sum() for record in val)


def test_without_the_lock_file_the_splits_and_folds_come_from_whichever_config_has_them(project):
    Path("prep.py").write_text("def few(record):\n    return record['text'][-1] in '012'\n")
    configs = {"all": {}, "few": {"steps": [{"filter": "prep.py:few"}]}}
    text = {"source": "text", "path": "in", "label": "none", "holdout": {"test": 0.2}}
    project.configure(datasets={"d": text | {"folds": 3, "configs": configs}})

    def places(count):
        write_lines(Path("in/a.jsonl"), [{"text": f"note {n}"} for n in range(count)])
        project.build("results/d/configs/all.json")
        found = {t: k for k in range(3) for t in column(project, "text", "val", "all", fold=k)}
        return found | dict.fromkeys(column(project, "text", "test", "all"), "test")

    before = places(40)
    project.build("results/d/splits/few/train.npz.json")
    Path("results/d/datakiln.lock").unlink()
    assert before.items() <= places(80).items()


def test_one_that_unsets_the_shards_of_a_small_stable_split_gets_few(project):
    add_photos(range(12))
    configs = {"own": {"shards": None}, "given": {}}
    dataset = PHOTOS | {"holdout": None, "stable": True, "shards": 2, "configs": configs}
    project.configure(datasets={"d": dataset}).build("d_train")
    assert [len(project.open("d", config=c).manifests[0].shards) for c in configs] == [1, 2]


def test_those_with_the_same_map_number_its_classes_alike_whenever_they_are_built(project):
    Path("prep.py").write_text(
        "def word(record):\n    return {'label': record['text'][0]}\n"
        "def digit(record):\n    return {'label': record['text'][-1]}\n"
    )
    word, digit = (
        [{"map": {"function": f"prep.py:{name}", "fields": {"label": "label"}}}]
        for name in ("word", "digit")
    )

    def classes(letters, config=None, configs=None):
        write_lines(Path("in/a.jsonl"), [{"text": f"{c} {n}"} for c in letters for n in "12"])
        text = {"source": "text", "path": "in", "label": "none", "steps": word}
        project.configure(datasets={"d": text | {"configs": configs}})
        project.build(f"results/d/configs/{config or 'default'}.json")
        return "".join(project.open("d", config=config).class_names)

    assert [classes("xy"), classes("cxy")] == ["xy", "xyc"]
    configs = {"one": {}, "two": {"steps": word, "shards": 2}, "other": {"steps": digit}}
    assert [classes("cxy", name, configs) for name in configs] == ["xyc", "xyc", "12"]
    assert [classes(each, "two", configs) for each in ("bcxy", "abcxy")] == ["xycb", "xycba"]
    assert classes("abcxy", "one", configs) == "xycba"
    assert classes("abcxy", "new", configs | {"new": {}}) == "xycba"
    assert not project.build("results/d/configs/two.json").ran("build_split")
