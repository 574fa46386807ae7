"""After any build, a dataset is what a build from nothing would give."""

import json
import random
import shutil
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datakiln import KilnError
from datakiln.config import load_config
from datakiln.core.system.store import swap_in
from datakiln.pipeline import assignment, publisher
from datakiln.pipeline.scan import Scanner
from datakiln.workflow.clean import clean
from datakiln.workflow.status import status_rows
from tests.tools.packages import install
from tests.tools.project import Project, tree
from tests.tools.samples import notes, write_notes

NUMBERS = """
import os, pyarrow
from pathlib import Path

def records(split, **args):
    return [{"number": number} for number in range(6)]

def native(name):
    return pyarrow.OSFile(str(name)).read().decode()

def once(name, text):
    if os.environ.pop("ARMED", None):
        with pyarrow.OSFile(name, "w") as file:
            file.write(text.encode())
"""


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def python(function="records", **options):
    return {"source": "python", "function": f"prep.py:{function}", "audit": False, **options}


def column(project, name, dataset="d", split="train"):
    return [np.asarray(record[name]).tolist() for record in project.open(dataset, split)]


def reasons(target="d_train"):
    return [why for state, _, why in status_rows(load_config(), [target]) if state != "fresh"]


PREP = """
import json
from pathlib import Path
import datakiln, embedder

def records(split):
    for file in sorted(Path("raw").glob("*.txt")):
        yield {{"text": file.read_text() + "{mark}"}}
    for record in datakiln.open("results/base", "train"):
        yield {{"text": record["text"]}}

def is_wanted(record):
    return record["text"][-1] not in Path("stop.txt").read_text()
"""
STEPS = """
import json
import embedder

FACTOR = json.load(open("factor.json"))

def embed(record):
    print(record["text"], file=open("calls.log", "a"))
    return {{"vector": embedder.embed(record["text"]) * FACTOR}}

def shift(record):
    return {{"shifted": record["vector"] + {shift}}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_one_build_equals_a_build_from_nothing_and_the_next_runs_no_job(
    project, tmp_path, monkeypatch, seed
):
    rng, site = random.Random(seed), tmp_path / "site-packages"
    monkeypatch.syspath_prepend(site)

    def word():
        return "".join(rng.choices("abcdefgh", k=rng.randint(3, 9)))

    def upgrade(number):
        install(site, "embedder", f"{number}.0", f"embed = lambda text: len(text) * {number}")

    changes = [
        lambda n: write("prep.py", PREP.format(mark=word())),
        lambda n: write("steps.py", STEPS.format(shift=n)),
        lambda n: write("factor.json", str(n)),
        lambda n: write("stop.txt", rng.choice("abcdefgh")),
        lambda n: write(f"raw/{n}.txt", word()),
        lambda n: write(rng.choice(sorted(Path("raw").iterdir())), word()),
        lambda n: write("base.csv", "".join(["text\n", *(f"{word()}\n" for _ in range(20))])),
        upgrade,
        lambda n: rng.choice(sorted(Path("raw").iterdir())).unlink(),
    ]
    for name in "abcdef":
        write(f"raw/{name}.txt", word())
    for change in changes:
        change(1)
    steps = [{"filter": "prep.py:is_wanted"}, {"map": "steps.py:embed"}, {"map": "steps.py:shift"}]
    data = python(steps=steps, holdout={"val": 0.3}, formats=["npz", "parquet"], shard_size=5)
    data |= {"inputs": ["results/base/npz/train"], "resources": {"jobs": 1 + seed % 2}}
    base = {"source": "text", "path": "base.csv", "label": "none", "formats": ["npz"]}
    project.configure(datasets={"d": data, "base": base})
    targets = ["d_train", "d_val"]
    project.build(*targets)
    for number, change in enumerate(rng.sample(changes, len(changes)), 2):
        change(number)
        if rng.random() < 0.3:  # which leaves the other format behind
            project.build("results/d/npz/train")
            rng.choice(changes)(number + 100)
        fresh = Project(tmp_path / f"fresh-{number}")
        built = shutil.ignore_patterns(".*", "npz", "parquet", "splits", "calls.log")
        shutil.copytree(project.root, fresh.root, ignore=built, dirs_exist_ok=True)
        project.build(*targets)
        assert project.build(*targets).jobs == []
        fresh.build(*targets)
        assert tree(project.results) == tree(fresh.results)
    sys.modules.pop("embedder", None)


def test_status_names_the_file_and_a_rebuild_spares_the_steps_before(project):
    write("prep.py", NUMBERS + """
def first(record):
    print(record["number"], file=open("calls.log", "a"))
    return {"double": record["number"] * 2}

def second(record):
    return {"scaled": record["double"] * int(Path("factor").read_text())}
""")  # fmt: skip
    write("factor", "1")
    steps = [{"map": "prep.py:first"}, {"map": "prep.py:second"}]
    project.configure(datasets={"d": python(steps=steps)}).build("d_train")
    shutil.rmtree(".snakemake")
    assert reasons() == []
    write("factor", "10")
    assert reasons() == ["factor changed"]
    project.build("d_train")
    assert column(project, "scaled") == [0, 20, 40, 60, 80, 100]
    assert Path("calls.log").read_text().split() == list("012345")


@pytest.mark.parametrize("read", ["native('word')", "Path('word').read_text()"])
@pytest.mark.parametrize("where", ["source", "step"])
def test_an_input_that_is_replaced_meanwhile_and_put_back_is_read_again(
    project, monkeypatch, where, read
):
    write("prep.py", NUMBERS + f"""
def step(record):
    once("word", "draft")
    return {{"word": {read}}}

def source(split):
    return [step(None)]
""")  # fmt: skip
    write("word", "final")
    step = {"map": "prep.py:step", "inputs": ["word"]}
    data = python(steps=[step]) if where == "step" else python("source", inputs=["word"])
    monkeypatch.setenv("ARMED", "1")
    project.configure(datasets={"d": data}).build("d_train")
    write("word", "final")
    assert reasons() == ["word changed during the build"]
    project.build("d_train")
    assert set(column(project, "word")) == {"final"} and reasons() == []


def test_a_table_that_is_replaced_during_its_scan_stops_the_build(project, monkeypatch):
    def replaced(*arguments):
        write_notes(Path("notes.csv"), word="draft")
        return Scanner(*arguments)

    write_notes(Path("notes.csv"), word="final")
    project.configure(datasets={"d": notes()})
    with monkeypatch.context() as patch, pytest.raises(KilnError, match="changed during the build"):
        patch.setattr(assignment, "Scanner", replaced)
        project.build("d_train")
    write_notes(Path("notes.csv"), word="final")
    project.build("d_train")
    assert all("final" in text for text in column(project, "text"))


def test_code_that_is_saved_between_two_jobs_is_not_mixed_with_the_old(project, monkeypatch):
    code = (
        NUMBERS + "def mark(record):\n    once('prep.py', os.environ['NEW'])\n    return {'v': %d}"
    )
    write("prep.py", code % 1)
    monkeypatch.setenv("NEW", code % 2)
    monkeypatch.setenv("ARMED", "1")
    many = NUMBERS.replace("range(6)", "range(70)")
    write("source.py", many)
    data = python(steps=[{"map": "prep.py:mark"}], shard_size=35, resources={"jobs": 2})
    project.configure(datasets={"d": data | {"function": "source.py:records"}})
    with pytest.raises(KilnError, match="the code of its map changed during the build"):
        project.build("d_train")
    project.build("d_train")
    assert set(column(project, "v")) == {2}


def test_hidden_inputs_count_and_the_function_s_own_cache_among_them_does_not(project):
    write("prep.py", NUMBERS + """
def source(split):
    Path("raw/.cache").write_bytes(os.urandom(8))
    return [{"word": native("raw/.meta/word")}]
""")  # fmt: skip
    project.configure(datasets={"d": python("source", inputs=["raw"])})
    for word in ("ash", "oak"):
        write("raw/.meta/word", word)
        project.build("d_train")
        assert column(project, "word") == [word] and reasons() == []


def test_a_step_s_log_is_no_news_to_a_source_that_lists_its_folder(project):
    code = "def source(split): return [{'name': name} for name in os.listdir()]\n"
    write("prep.py", NUMBERS + code + "def log(record): return open('log', 'a').close() or {}")
    project.configure(datasets={"d": python("source", steps=[{"map": "prep.py:log"}])})
    project.build("d_train")
    assert Path("log").exists() and reasons() == []


def test_the_order_of_args_counts(project):
    write("prep.py", "def source(split, by):\n    yield {'order': ''.join(by)}")
    for order in ("ab", "ba"):
        data = python("source", args={"by": dict.fromkeys(order, 1)})
        project.configure(datasets={"d": data}).build("d_train")
        assert column(project, "order") == [order]


def test_yielded_files_are_read_at_once_and_a_changed_one_alone_is_mapped_again(project):
    write("prep.py", NUMBERS + """
from PIL import Image

def source(split):
    for grey, name in ((10, "a"), (200, "b")):
        Image.new("RGB", (4, 4), (grey,) * 3).save("frame.png")
        yield {"image": Path("frame.png"), "file": Path(name)}

def load(record):
    print(record["file"], file=open("calls.log", "a"))
    return {"word": native(record["file"])}
""")  # fmt: skip
    project.configure(datasets={"d": python("source", steps=[{"map": "prep.py:load"}])})
    write("a", "ash")
    for word in ("beech", "birch"):
        write("b", word)
        project.build("d_train")
        assert column(project, "word") == ["ash", word] and reasons() == []
    assert [image[0][0][0] for image in column(project, "image")] == [10, 200]
    assert Path("calls.log").read_text().split() == ["a", "b", "b"]


@pytest.mark.parametrize("where", ["source", "map", "filter"])
@pytest.mark.parametrize(("error", "tries"), [("ConnectionError", 3), ("ValueError", 2)])
def test_a_failed_sample_is_tried_again(project, monkeypatch, where, error, tries):
    write("prep.py", NUMBERS + f"""
def map(record):
    if record["number"] == 4 and "OUTAGE" in os.environ:
        raise {error}("no answer")
    return {{"double": record["number"] * 2}}

def filter(record):
    return bool(map(record))

class source:
    __init__ = lambda self, split: None
    __len__ = lambda self: 6
    __getitem__ = lambda self, n: {{"number": n}} | map({{"number": n}})
""")  # fmt: skip
    data = python("source") if where == "source" else python(steps=[{where: f"prep.py:{where}"}])
    project.configure(datasets={"d": data | {"on_error": "skip"}})
    monkeypatch.setenv("OUTAGE", "1")
    assert sum(bool(project.build("d_train").jobs) for _ in range(3)) == tries
    shutil.rmtree(".snakemake")
    assert reasons() == ["1 failed sample to try again"]
    monkeypatch.delenv("OUTAGE")
    project.build("d_train")
    assert column(project, "number") == list(range(6)) and reasons() == []


LOUD = """
import datakiln

def loud(split, folder="results/notes"):
    return [{"text": record["text"].upper()} for record in datakiln.open(folder, split)]
"""


@pytest.mark.parametrize(
    "options", [{"inputs": ["results/notes"]}, {"args": {"folder": "results/notes/npz/train"}}, {}]
)
def test_a_dataset_follows_one_that_it_reads(project, options):
    write("prep.py", LOUD)
    project.configure(datasets={"d": python("loud", **options), "notes": notes()})
    for word in ("old", "new"):
        write_notes(Path("notes.csv"), word=word)
        if not options and word == "old":  # nothing tells of the link yet
            project.build("notes_train")
        project.build("d_train")
        assert all(word.upper() in text for text in column(project, "text"))
        assert project.build("d_train").jobs == []


def test_datasets_that_read_each_other_are_refused(project):
    write("prep.py", LOUD)
    both = {one: python("loud", inputs=[f"results/{other}"]) for one, other in ("ab", "ba")}
    with pytest.raises(KilnError, match="made from itself: a from b from a"):
        project.configure(datasets=both).build("a_train")


def test_damage_in_a_dataset_is_not_passed_on(project):
    write_notes(Path("notes.csv"))
    project.configure(datasets={"notes": notes(), "d": {"source": "datasets", "from": "notes"}})
    project.build("notes_train")
    (shard,) = project.results.glob("notes/npz/train/*.npz")
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(KilnError, match=f"{shard.name} does not match"):
        project.build("d_train")
    project.build("d_train")
    assert column(project, "text") == column(project, "text", "notes")


def test_open_takes_the_format_that_has_the_newer_reads(project):
    write("prep.py", NUMBERS + "def add(record): return {'word': Path('word').read_text()}")
    write("word", "old")
    data = python(steps=[{"map": "prep.py:add"}], formats=["npz", "parquet"])
    project.configure(datasets={"d": data}).build("d_train")
    assert project.open("d").manifests[0].format == "npz"
    write("word", "new")
    project.build("results/d/parquet/train")
    assert set(column(project, "word")) == {"new"}
    assert reasons() == ["what its functions read has changed"]
    assert str(project.root) not in json.dumps(
        [*map(Path.read_text, project.results.rglob("*.json"))]
    )


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("edited")])
def test_an_unpacked_archive_that_was_touched_is_unpacked_again(project, harm):
    with zipfile.ZipFile("texts.zip", "w") as archive:
        for name in ("a/1", "a/2", "b/3"):
            archive.writestr(f"{name}.txt", name)
    texts = {"source": "text", "path": "texts.zip"}
    project.configure(datasets={"d": texts}).build("d_train")
    time.sleep(0.02)  # a tick of the file system's clock
    harm(next(Path("downloads").rglob("2.txt")))
    project.configure(datasets={"e": texts}).build("e_train")
    assert column(project, "text", "e") == ["a/1", "a/2", "b/3"]


def test_a_file_saved_in_a_split_s_folder_just_before_the_swap_is_kept(built, monkeypatch):
    def saved_meanwhile(new, target, *others):
        (target / "mine.txt").write_text("mine")
        swap_in(new, target, *others)

    monkeypatch.setattr(publisher, "swap_in", saved_meanwhile)
    write_notes(built.root / "notes.csv", 60)
    built.build("notes_train")
    assert (built.results / "notes/npz/train/mine.txt").read_text() == "mine"


def test_an_image_whose_path_a_map_gives_is_read_at_once_and_watched(project):
    write("prep.py", NUMBERS + """
import shutil

def frame(record):
    shutil.copy(f"{record['number'] % 2}.png", "frame.png")
    return {"image": Path("frame.png"), "other": Path("2.png")}
""")  # fmt: skip
    for number in range(3):
        Image.new("RGB", (4, 4), (number,) * 3).save(f"{number}.png")
    step = {"map": "prep.py:frame", "fields": {"other": "image"}}
    project.configure(datasets={"d": python(steps=[step])}).build("d_train")
    assert [image[0][0][0] for image in column(project, "image")] == [0, 1] * 3
    Image.new("RGB", (4, 4)).save("2.png")
    assert reasons() == ["2.png changed"]
    clean(load_config(), "d")
    assert not (project.results / "d").exists()


def test_dealing_train_anew_leaves_the_source_s_own_test_split_fresh(project):
    write_notes(Path("a.csv"))
    write_notes(Path("b.csv"), word="other")
    for fraction, built in ((0.25, 3), (0.5, 2)):
        options = notes(path={"train": "a.csv", "test": "b.csv"}, holdout={"val": fraction})
        project.configure(datasets={"d": options})
        assert len(project.build("results/d/npz").jobs) == built
        assert reasons("results/d/npz") == []


def test_a_coco_split_follows_the_folder_that_it_shares_with_another(project):
    image = {"id": 1, "file_name": "1.png", "width": 32, "height": 32}
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 4, 8, 8]}
    classes = [{"id": 1, "name": "car"}]
    write("a.json", json.dumps({"images": [image], "annotations": [box], "categories": classes}))
    greys = {"day": 200, "night": 20}
    for folder, grey in greys.items():
        Path(folder).mkdir()
        Image.new("RGB", (32, 32), (grey,) * 3).save(f"{folder}/1.png")
    for folder, grey in greys.items():
        path = {"train": "day", "val": "night", "test": folder}
        coco = {"source": "coco", "path": path, "annotations": dict.fromkeys(path, "a.json")}
        project.configure(datasets={"d": coco}).build("d_test")
        assert column(project, "image", split="test")[0][0][0][0] == grey


def test_an_edit_of_a_file_that_functions_read_and_rewrite_reaches_them_all(project):
    write("prep.py", NUMBERS + """
def name(record):
    word = Path("word").read_text().split()[0]
    Path("word").write_text(f"{word} {os.urandom(4).hex()}")
    return {"word": word}
""")  # fmt: skip
    data = python(steps=[{"map": "prep.py:name"}])
    project.configure(datasets={"d": data, "e": data})
    for word in ("ash", "oak", "ash"):
        write("word", word)
        project.build("d_train", "e_train")
        assert {*column(project, "word"), *column(project, "word", "e")} == {word}
        assert project.build("d_train", "e_train").jobs == []
    write("word", "")
    assert reasons() == []


@pytest.mark.parametrize("value", ["'raw/%s/x'", "Path('raw/%s')"])
def test_a_path_that_is_yielded_as_text_or_names_a_folder_is_watched(project, value):
    write("prep.py", NUMBERS + f"""
def source(split):
    return [{{"at": {value % "a"}}}, {{"at": {value % "b"}}}]

def load(record):
    return {{"word": native(record["at"].removesuffix("/x") + "/x")}}
""")  # fmt: skip
    project.configure(datasets={"d": python("source", steps=[{"map": "prep.py:load"}])})
    write("raw/a/x", "ash")
    for word in ("beech", "birch"):
        write("raw/b/x", word)
        project.build("d_train")
        assert column(project, "word") == ["ash", word] and reasons() == []


def test_the_reason_for_a_skipped_sample_is_the_same_in_every_run_and_place(project):
    write("prep.py", NUMBERS + """
import io, tempfile
from PIL import Image

def check(record):
    if record["number"] == 1:
        Image.open(io.BytesIO(b"no image"))
    if record["number"] == 2:
        open(Path(__file__).parent / "lost.txt")
    if record["number"] == 3:
        with tempfile.NamedTemporaryFile(suffix=".png") as file:
            Image.open(file.name)
    return {"double": record["number"] * 2}
""")  # fmt: skip
    project.configure(datasets={"d": python(steps=[{"map": "prep.py:check"}], on_error="skip")})
    assert [bool(project.build("d_train").jobs) for _ in range(3)] == [True, True, False]
    assert [each["reason"].splitlines()[0] for each in project.open("d").manifests[0].rejected] == [
        f"prep.py:check raised {reason}"
        for reason in (
            "UnidentifiedImageError: cannot identify image file <_io.BytesIO object>",
            "FileNotFoundError: [Errno 2] No such file or directory: 'lost.txt'",
            "UnidentifiedImageError: cannot identify image file '<temporary>.png'",
        )
    ]


def test_a_job_keeps_its_journal_in_the_dataset_s_folder(project):
    write("prep.py", "import sys\ndef source(split): return [{'journal': str(sys.path[-1])}]")
    project.configure(datasets={"d": python("source")}).build("d_train")
    assert Path(column(project, "journal")[0]).parent == project.results / "d/.work"


@pytest.mark.slow
def test_an_edit_of_a_cache_that_is_saved_at_exit_counts(project):
    write("prep.py", """
import atexit, os
from pathlib import Path

WORD = Path("word").read_text().split()[0]
atexit.register(Path("word").write_text, f"{WORD} {os.getpid()}")

def records(split):
    return [{"word": WORD}]
""")  # fmt: skip
    project.configure(datasets={"d": python(formats=["npz"])})
    for word in ("ash", "oak"):
        write("word", word)
        assert project.snakemake("-c1", "d_train").ok
        assert column(project, "word") == [word] and reasons() == []


def test_a_cache_that_is_edited_along_with_the_options_costs_one_build(project):
    write("prep.py", """
from pathlib import Path

def records(split, turn):
    if not Path("word").read_text().isupper():
        Path("word").write_text(Path("word").read_text().upper())
    return [{"word": Path("word").read_text()}]
""")  # fmt: skip
    for turn, word in enumerate(("ash", "OAK")):
        write("word", word)
        project.configure(datasets={"d": python(args={"turn": turn})}).build("d_train")
        assert column(project, "word") == [word.upper()] and reasons() == []
