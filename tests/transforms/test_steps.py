"""`steps:` run in the order given, and may repeat."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakiln.config import load_config
from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.schema import Field
from datakiln.core.work import Work
from datakiln.transforms.resize import Resize
from tests.tools.pictures import encoded, noise

NOISE = {"source": "random_images", "count": 3, "size": [40, 80], "formats": ["npz"]}
IMAGE = Field("image", "uint8", (None, None, 3))
MODES = st.sampled_from(["letterbox", "stretch", "center_crop"])


def built(project, **options):
    project.configure(datasets={"d": NOISE | options}).build("d_train")
    return project.open("d")


def through(steps, schema, batch):
    work = Work(Folders(Path(), Path(), ""), None)
    for step in steps:
        after = step.output_schema(schema)
        schema, batch = after, conform(step.apply(batch, schema, work), after, "resize")
    return schema, batch


def test_steps_run_in_order_and_before_the_keys(project):
    small, large = {"size": 10}, {"size": 20}
    up = built(project, steps=[{"resize": small}, {"resize": large}])[0]
    down = built(project, steps=[{"resize": large}, {"resize": small}])[0]
    assert (up["image"].shape, up["scale"]) == ((20, 20, 3), 4)
    assert (down["image"].shape, down["scale"]) == ((10, 10, 3), 8)
    keyed = built(project, resize=large, steps=[{"resize": small}])[0]
    assert np.array_equal(keyed["image"], up["image"])


def test_one_step_is_the_same_recipe_as_its_key(project):
    (keyed,) = built(project, resize={"size": 8}).manifests
    (listed,) = built(project, steps=[{"resize": {"size": "8x8"}}]).manifests
    (other,) = built(project, steps=[{"resize": {"size": 9}}]).manifests
    assert listed.recipe == keyed.recipe != other.recipe


def test_photos_are_resized_twice(project):
    (project.root / "photos").mkdir()
    (project.root / "photos" / "a.png").write_bytes(encoded(noise((40, 80, 3)), "PNG"))
    steps = [{"resize": {"size": 20, "mode": "center_crop"}}, {"resize": {"size": 10}}]
    data = {"source": "images", "path": "photos", "formats": ["npz"], "steps": steps}
    project.configure(datasets={"d": data}).build("d_train")
    dataset = project.open("d")
    assert (dataset[0]["scale"], dataset[0]["offset"].tolist()) == (4, [0, 20])
    roles = {name: field.role for name, field in dataset.schema.items()}
    assert roles == {
        "image": "content",
        "path": "identifier",
        "scale": "derived",
        "offset": "derived",
    }


@given(st.lists(st.tuples(MODES, st.integers(60, 90), st.integers(60, 90)), min_size=2, max_size=3))
def test_scale_and_offset_lead_back_through_every_resize(chain):
    shapes, box = [(120, 150), (140, 110)], np.array([[0.47, 0.48, 0.52, 0.53]], np.float32)
    schema = {"image": IMAGE, "boxes": Field("boxes", "float32", (None, 4), role="target")}
    batch = {"image": [np.zeros((*shape, 3), "u1") for shape in shapes], "boxes": [box, box]}
    steps = [Resize(mode=mode, size=size) for mode, *size in chain]
    _, batch = through(steps, schema, batch)
    for row, shape in enumerate(shapes):
        corners = batch["boxes"][row].reshape(2, 2)
        offset = batch["offset"][row] if "offset" in batch else 0
        back = corners * steps[-1].size * batch["scale"][row] + offset
        kept = (corners > 0) & (corners < 1)
        # Each resize truncates its sides to whole pixels.
        assert np.abs(back - box.reshape(2, 2) * shape)[kept].max(initial=0) < 2 * len(steps)


def test_each_image_of_a_sequence_keeps_its_own_scale():
    schema = {"image": Field("image", "uint8", (None, None, 3), depth=1)}
    batch = {"image": [[np.zeros((8, 16, 3), "u1"), np.zeros((32, 8, 3), "u1")], []]}
    _, batch = through([Resize(size=8), Resize(size=[4, 2], mode="stretch")], schema, batch)
    assert [np.array(row).tolist() for row in batch["scale"]] == [[[4, 8], [8, 16]], []]


def test_a_second_resize_does_not_normalize_again():
    batch = {"image": [np.full((8, 8, 3), 200, "u1")]}
    _, once = through([Resize(size=4, normalize=True)], {"image": IMAGE}, batch)
    _, twice = through([Resize(size=8, normalize=True), Resize(size=4)], {"image": IMAGE}, batch)
    assert np.allclose(twice["image"], once["image"])
    with pytest.raises(KilnError, match="are for 8-bit pictures"):
        through([Resize(size=8, normalize=True)] * 2, {"image": IMAGE}, batch)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"resize": {"size": 8}}, r"steps.*list"),
        (["resize"], r"steps\.0.*one step with its options"),
        ([{"resize": {"size": 8}, "tokenize": {}}], r"steps\.0.*one step with its options"),
        ([{"resise": {"size": 8}}], "did you mean resize"),
        ([{"resize": None}], r"steps\.0\.resize"),
        ([{"resize": {"size": 8}}, {"resize": {"size": 0}}], r"steps\.1\.resize\.size.*each side"),
        ([{"tokenize": {"tokenizer": "vocab.txt"}}], r"steps\.0\.tokenize.*has no text"),
    ],
)
def test_a_bad_step_is_named_with_its_place(project, steps, message):
    project.configure(datasets={"d": NOISE | {"steps": steps}})
    with pytest.raises(KilnError, match=message):
        load_config()
