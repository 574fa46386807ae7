import numpy as np
import pytest

from datakiln.core.errors import KilnError


def images(project, **options):
    dataset = {"source": "random_images", "count": 6, "size": "64x48", "formats": ["npz"]}
    project.configure(datasets={"noise": dataset | {"shuffle": False} | options})
    project.build("noise_train")
    return np.stack([record["image"] for record in project.open("noise")])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_values_are_uniform_from_black_to_white(project, dtype):
    found = images(project, dtype=dtype)
    assert (found.shape, found.dtype) == ((6, 48, 64, 3), dtype)
    assert 0 <= found.min() < 0.1 and 254.9 < found.max() <= 255
    counts, _ = np.histogram(found.astype(float), 8, (0, 255))
    assert counts.min() > 0.9 * counts.max()


def test_an_image_depends_on_its_seed_and_number_alone(project):
    first = images(project)
    assert len({image.tobytes() for image in first}) == 6
    np.testing.assert_array_equal(images(project, count=9, shard_size=2)[:6], first)
    assert (images(project, seed=1) != first).mean() > 0.9


def test_noise_can_be_resized_and_normalized(project):
    plain = images(project, dtype="float32")
    found = images(project, dtype="float32", resize={"size": "64x48", "normalize": True})
    expected = (plain / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("ends", [[0, 1], [-1, 1.5]])
def test_floats_take_a_range(project, ends):
    usual = images(project, dtype="float32")
    found = images(project, dtype="float32", range=ends)
    np.testing.assert_allclose(found, usual / 255 * (ends[1] - ends[0]) + ends[0], atol=1e-6)
    assert project.open("noise").schema["image"].meta["range"] == ends


@pytest.mark.parametrize("options", [{}, {"dtype": "float16"}])
def test_a_range_that_the_type_cannot_hold_is_refused(project, options):
    with pytest.raises(KilnError, match="`range`"):
        images(project, range=[0, 1e6], **options)
