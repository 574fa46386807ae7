import itertools
import threading

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from datakiln.reader import feed as feeding
from tests.tools.pictures import picture, save


@pytest.fixture
def photos(project):
    for number in range(5):
        save(f"in/{number}.png", picture(number, 16, 16 * (number + 1)))
    plain = {"source": "images", "path": "in", "formats": ["npz"], "shuffle": False}
    project.configure(datasets={"plain": plain, "photos": plain | {"resize": {"size": 16}}})
    project.build("plain_train", "photos_train")
    return project.open("photos")


def indices(feed):
    return [batch["index"].tolist() for batch in feed]


@pytest.mark.parametrize("prefetch", [0, 1, 8])
def test_the_last_partial_batch_is_kept_unless_dropped(photos, prefetch):
    assert indices(photos.feed(2, prefetch=prefetch)) == [[0, 1], [2, 3], [4]]
    assert indices(photos.feed(2, prefetch=prefetch, drop_remainder=True)) == [[0, 1], [2, 3]]


@pytest.mark.parametrize("cache_bytes", [0, 10**9])
def test_samples_repeat_before_batching_and_batches_after(photos, monkeypatch, cache_bytes):
    monkeypatch.setattr(feeding, "_CACHE_BYTES", cache_bytes)
    feed = photos.feed(4, sample_repeats=2, batch_repeats=2)
    assert indices(feed) == indices(feed) == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]] * 2
    assert len(feed) == 6
    for batch in feed:
        np.testing.assert_array_equal(batch["image"], photos.read(batch["index"])["image"])
        assert batch["path"] == [f"{index}.png" for index in batch["index"]]
        batch["image"][:] = 0  # what the caller does to a batch stays in that batch


def test_an_endless_feed_leaves_no_thread_behind(photos):
    before = threading.active_count()
    assert len(list(itertools.islice(photos.feed(5, batch_repeats=None), 50))) == 50
    assert threading.active_count() == before


def test_scales_and_originals_are_at_hand(project, photos):
    feed = photos.feed(2, originals="in")
    np.testing.assert_allclose(feed.scales, [1, 2, 3, 4, 5])
    np.testing.assert_array_equal(np.concatenate([batch["scale"] for batch in feed]), feed.scales)
    unresized = project.open("plain").feed(2)
    assert unresized.scales.tolist() == [1] * 5
    for originals in (feed.originals, unresized.originals):
        np.testing.assert_equal(list(originals), [picture(n, 16, 16 * (n + 1)) for n in range(5)])


def test_mistakes_are_explained(photos):
    for options in ({"sample_repeats": 0}, {"batch_repeats": 1.5}, {"prefetch": -1}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be a positive integer"):
            photos.feed(2, **options)
    with pytest.raises(ValueError, match="5 samples do not fill one batch of 8"):
        photos.feed(8, drop_remainder=True)
    with pytest.raises(KilnError, match="say where the originals are"):
        photos.feed(2).originals[0]
    with pytest.raises(KilnError, match=r"cannot read the original results/0\.png"):
        photos.feed(2, originals="results").originals[0]
