"""The real PyTorch, TensorFlow, webdataset and wids read what was built."""

import json
import subprocess
import sys

import numpy as np
import pytest

from datakiln.core.schema import Field
from tests.tools.project import Project
from tests.tools.samples import notes, texts, write_notes

pytestmark = pytest.mark.slow

RANK = """
import json, sys, torch, torch.distributed, datakiln
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
data = datakiln.open("results/notes").as_torch(shuffle=True)
loader = torch.utils.data.DataLoader(data, batch_size=4, num_workers=2, persistent_workers=True)
passes = []
for epoch in range(2):
    data.set_epoch(epoch)
    passes.append([text for batch in loader for text in batch["text"]])
print(json.dumps([len(data), passes]))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("frameworks"))
    write_notes(project.root / "notes.csv", 41)
    digits = {"source": "sklearn", "name": "digits", "formats": ["webdataset"], "shard_size": 700}
    project.configure(datasets={"notes": notes(shard_size=15), "digits": digits})
    project.build("notes_train", "digits_train")
    return project


def test_ranks_and_their_workers_see_every_sample_in_equal_shares(built, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    command = [sys.executable, "-c", RANK]
    ranks = [
        subprocess.Popen(
            [*command, rank, (tmp_path / "group").as_uri()], cwd=built.root, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    (size_a, a), (size_b, b) = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
    assert (size_a, size_b) == (len(a[0]), len(b[0])) == (21, 21)
    for epoch in (0, 1):
        assert set(a[epoch] + b[epoch]) == set(texts(built.open("notes")))
    assert a[0] != a[1]


def test_ranks_get_equal_shares_on_request(built, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(list(built.open("notes").as_torch(drop_remainder=True))) == 20


def test_tf_data_gives_records_and_batches(built):
    dataset = built.open("notes")
    assert [r["text"].decode() for r in dataset.as_tf().as_numpy_iterator()] == texts(dataset)
    for cache in (False, True):
        batches = dataset.as_tf(16, shuffle=True, cache=cache)
        first, second = ([b["text"].numpy().tolist() for b in batches] for _ in range(2))
        assert ([len(batch) for batch in first], len(batches)) == ([16, 16, 9], 3)
        assert first != second
    assert built.open("digits").as_tf(8).element_spec["image"].shape.as_list() == [None, 8, 8, 1]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (Field("text", "str", depth=1), ["a", "b"]),
        (Field("text", "str", depth=2), [["a"], [], ["b", "c"]]),
        (Field("tensor", "int32", (None,), depth=1), [np.arange(2), np.arange(0), np.arange(3)]),
        (
            Field("video", "uint8", (None, None, 3), depth=1),
            [np.ones((1, 2, 3)), np.ones((2, 1, 3))],
        ),
        (Field("video", "uint8", (2, 2, 3), depth=1), []),
    ],
)
def test_lists_become_tensors_that_fit_their_spec(field, value):
    from datakiln.reader.for_tensorflow import _spec, _tensor

    if field.dtype != "str":
        value = [leaf.astype(field.dtype) for leaf in value]
    tensor = _tensor(value, field)
    assert _spec(field, ()).is_compatible_with(tensor)
    listed = tensor.to_list() if hasattr(tensor, "to_list") else tensor.numpy().tolist()
    assert json.dumps(listed, default=bytes.decode) == json.dumps(value, default=np.ndarray.tolist)


def test_webdataset_and_wids_read_the_shards(built, tmp_path):
    import webdataset
    import wids

    folder, dataset = built.results / "digits/webdataset/train", built.open("digits")
    stream = webdataset.WebDataset(f"{folder}/train-{{0..2}}.tar", shardshuffle=False)
    pairs = list(stream.decode("l8").to_tuple("ppm", "cls"))
    assert [label for _, label in pairs] == [record["label"] for record in dataset]
    assert np.array_equal(pairs[1500][0], dataset[1500]["image"][..., 0])
    indexed = wids.ShardListDataset(str(folder / "__meta__/wids.json"), localname=str, keep=True)
    assert len(indexed) == 1797
    assert indexed[1500][".cls"] == dataset[1500]["label"]
