"""The code of docs/training.md trains a model."""

import json
import subprocess
import sys
from copy import deepcopy

import pytest

import datakiln
from datakiln import KilnError
from datakiln.reader.copier import copy
from tests.test_docs import blocks
from tests.tools.project import ROOT, Project
from tests.tools.samples import notes, texts, write_notes

pytestmark = pytest.mark.slow

BY_POSITION, RESUMING, WHOLE_BATCHES, KERAS = blocks(ROOT / "docs/training.md", "python")

RANK = """
import json, sys, torch, manual

rank, steps = int(sys.argv[1]), []
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)

def note_pixels(module, inputs):
    if isinstance(module, torch.nn.Linear):
        steps.append({"images": (inputs[0] * 16).int().tolist()})

def after_step(epoch, loss):
    steps[-1] |= {"epoch": epoch, "loss": loss}
    if len(steps) in (7, 20):  # in the middle of the first epoch, and after its last step
        raise InterruptedError

torch.nn.modules.module.register_module_forward_pre_hook(note_pixels)
for run in range(3):
    try:
        manual.train(2, after_step)
    except InterruptedError:
        pass
print(json.dumps(steps))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("training"))
    write_notes(project.root / "notes.csv", 46)
    digits = {"source": "sklearn", "name": "digits", "formats": ["webdataset"], "shard_size": 200}
    datasets = {"digits": digits | {"holdout": {"val": 0.31}}, "notes": notes(shard_size=10)}
    project.configure(datasets=datasets).build("digits_train", "digits_val", "notes_train")
    return project


def test_two_ranks_with_two_workers_stop_and_resume(built, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    (built.root / "manual.py").write_text(RESUMING)
    group = (tmp_path / "group").as_uri()
    commands = [[sys.executable, "-c", RANK, rank, group] for rank in "01"]
    ranks = [subprocess.Popen(each, cwd=built.root, stdout=subprocess.PIPE) for each in commands]
    try:
        steps = [json.loads(rank.communicate(timeout=300)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    images = {tuple(record["image"].ravel().tolist()) for record in built.open("digits")}
    assert len(images) == 1239
    orders = [
        [tuple(each) for own in steps for s in own if s["epoch"] == epoch for each in s["images"]]
        for epoch in (0, 1)
    ]
    for order in orders:
        assert len(order) == len(set(order) & images) == 1238  # one is left out to even the ranks
    assert orders[0] != orders[1]
    assert [len(own) for own in steps] == [40, 40]
    assert steps[0][-1]["loss"] < steps[0][0]["loss"] / 2


def test_the_other_pytorch_examples_run(built, monkeypatch):
    monkeypatch.chdir(built.root)
    names = {}
    exec(BY_POSITION, names)
    assert (names["pixels"].shape, names["labels"].shape) == ((64, 64), (64,))
    exec(WHOLE_BATCHES, names)
    assert len(names["loader"]) == 39


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("workers", "size", "drop", "sizes"),
    [(3, 8, True, [8] * 5), (4, 16, True, [16] * 2), (4, 8, False, [8] * 5 + [6])],
)
def test_the_length_of_a_loader_of_whole_batches_is_true(built, workers, size, drop, sizes):
    from torch.utils.data import DataLoader

    data = built.open("notes").as_torch(batch_size=size, drop_remainder=drop)
    batches = list(loader := DataLoader(data, None, num_workers=workers))
    assert ([len(batch["label"]) for batch in batches], len(loader)) == (sizes, len(sizes))
    found = [text for batch in batches for text in batch["text"]]
    assert found == texts(built.open("notes"))[: sum(sizes)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("route", ["sampler", "batches", "records"])
def test_a_resumed_loader_reads_only_the_rest(built, memory, tmp_path, route, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def note(record):
        with (tmp_path / "read").open("a") as file:
            print(record["text"], file=file)
        return record["text"]

    def loader():
        dataset, options = datakiln.open(memory), {"num_workers": workers}
        if route == "sampler":
            data, size = dataset.with_transform(note), 4
            options["sampler"] = data.sampler()
        elif route == "batches":
            data, size = dataset.as_torch(True, batch_size=4, transform=note), None
        else:
            data, size = dataset.as_torch(True, transform=note), 4
        return StatefulDataLoader(data, size, **options)

    copy(str(built.results / "notes"), memory)
    first, second = loader(), loader()
    batches = [(batch, first.state_dict()) for batch in first]
    (tmp_path / "read").unlink()
    second.load_state_dict(batches[4][1])
    rest = [text for batch in second for text in batch]
    assert rest == [text for batch, _ in batches[5:] for text in batch]
    assert sorted((tmp_path / "read").read_text().splitlines()) == sorted(rest)
    assert len(rest) == 26


def stateful_loader(dataset, route, workers, **options):
    """With the function that chooses its epoch."""
    from torchdata.stateful_dataloader import StatefulDataLoader

    if route == "sampler":
        data, size, options["sampler"] = dataset, 4, (chooser := dataset.sampler())
    else:
        data = chooser = dataset.as_torch(True, batch_size=4 if route == "batches" else None)
        size = None if route == "batches" else 4
    return StatefulDataLoader(data, size, num_workers=workers, **options), chooser.set_epoch


def one_pass(loader):
    return [batch["text"] for batch in loader]


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_move_to_a_new_epoch_together(built, persistent):
    import torch

    dataset = built.open("notes")
    data = dataset.as_torch(True, batch_size=4)
    loader = torch.utils.data.DataLoader(data, None, num_workers=2, persistent_workers=persistent)
    next(iter(data))
    found = []
    for _ in range(3):
        torch.manual_seed(0)
        found += one_pass(loader)
    wanted = dataset.batches(4, shuffle=True, seed=0, repeat=4)
    assert found == one_pass(wanted)[len(loader) :]


@pytest.mark.parametrize("chooses", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("route", ["sampler", "batches", "records"])
def test_a_loader_saved_at_the_end_resumes_with_the_next_epoch(built, route, workers, chooses):
    dataset = built.open("notes", "train[:40]" if route == "records" else "train[:43]")
    first, _ = stateful_loader(dataset, route, workers)
    one_pass(first)
    *_, before_last, at_last = [deepcopy(first.state_dict()) for _ in first]
    after_loop, wanted = deepcopy(first.state_dict()), [one_pass(first), one_pass(first)]
    assert wanted[0] != wanted[1]
    for state in (at_last, after_loop):
        second, set_epoch = stateful_loader(dataset, route, workers)
        second.load_state_dict(state)
        if chooses:
            set_epoch(2)
        assert one_pass(second) == wanted[0]
        if chooses:
            set_epoch(3)
        assert one_pass(second) == wanted[1]
    if not chooses:
        second.load_state_dict(before_last)
        assert (len(one_pass(second)), one_pass(second)) == (1, wanted[0])


def test_a_sampler_of_full_batches_resumes_with_the_next_epoch(built):
    from torchdata.stateful_dataloader import StatefulDataLoader

    dataset = built.open("notes")
    samplers = (dataset.sampler(drop_remainder=True, batch_size=4) for _ in range(2))
    first, second = (StatefulDataLoader(dataset, 4, sampler=s, drop_last=True) for s in samplers)
    second.load_state_dict([first.state_dict() for _ in first][-1])
    assert (found := one_pass(second)) == one_pass(first)
    assert list(map(len, found)) == [4] * 11


def test_an_epoch_that_the_loader_passes_over_is_an_error(built):
    first, _ = stateful_loader(built.open("notes"), "records", 0)
    second, set_epoch = stateful_loader(built.open("notes"), "records", 0)
    second.load_state_dict([first.state_dict() for _ in first][-1])
    set_epoch(1)
    assert one_pass(second) == []
    with pytest.raises(KilnError, match="nothing in epoch 1"):
        set_epoch(2)


def test_keras_fits(built, monkeypatch):
    import keras

    keras.utils.set_random_seed(0)
    monkeypatch.chdir(built.root)
    names = {}
    exec(KERAS, names)
    assert names["history"].history["val_accuracy"][-1] > 0.8


def test_supervised_takes_roles_or_names(built, project):
    dataset = built.open("notes")
    text, label = next(dataset.as_tf(supervised=True).as_numpy_iterator())
    assert (text, label) == (b"note number 0", 0)
    inputs, text = next(dataset.as_tf(2, supervised=(["label"], "text")).as_numpy_iterator())
    assert (inputs["label"].tolist(), text[1]) == ([0, 1], b"note number 1")
    with pytest.raises(KilnError, match="did you mean label"):
        dataset.as_tf(supervised=("text", "labels"))
    noise = {"source": "random_images", "count": 2, "size": 4, "formats": ["npz"]}
    project.configure(datasets={"noise": noise}).build("noise_train")
    with pytest.raises(KilnError, match="No field has the role target"):
        project.open("noise").as_tf(supervised=True)
