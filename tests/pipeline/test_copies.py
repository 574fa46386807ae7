"""The matching that the audit, `dedupe` and `holdout` share."""

import functools
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Field, text_field
from datakiln.pipeline.copies import clusters, originals, sign
from datakiln.pipeline.copies.scratch import Scratch
from datakiln.pipeline.copies.search import Search
from datakiln.reports.audit.copies import find_copies
from tests.tools import planted
from tests.tools.planted import changed, edited, encoded, fashion, photo_crops

IMAGES = {"image": Field("image", "uint8", (None, None, 3), encoding="image")}


def sentences(count, length=16, seed=0):
    """Of made-up words, a few of which are very common, as in a language."""
    ranks = np.random.RandomState(seed).zipf(1.15, (count, length)) % 20_000
    return [" ".join(f"w{rank}" for rank in row) for row in ranks]


def of_texts(texts, **more):
    batch = {"text": texts} | more
    return sign(batch, dict.fromkeys(batch, text_field()), list(batch))


def of_images(images):
    return sign({"image": images}, IMAGES, ["image"], 2)


def frames(count):
    """Images that differ only by faint noise."""
    scene = np.array(next(photo_crops(1)).resize((32, 32))).clip(0, 250)
    return scene + np.random.RandomState(0).randint(3, size=(count, 32, 32, 3), dtype=np.uint8)


@pytest.mark.parametrize("how", planted.CHANGES)
def test_a_changed_photograph_joins_its_original(how):
    photos = list(photo_crops(15))
    copies = [changed(photo, how, k)[0] for k, photo in enumerate(photos)]
    signatures = of_images([np.array(photo) for photo in photos] + copies)
    for find in (clusters, originals):
        assert find(signatures, near=False).tolist() == [*range(30)]
        assert find(signatures, near=True).tolist() == [*range(15)] * 2


def test_an_image_may_be_a_function_and_one_that_fails_matches_nothing():
    def broken():
        raise BadImage("it is cut short")

    photo = next(photo_crops(1))
    signatures = of_images(
        [broken, np.array(photo), broken, functools.partial(np.array, photo), encoded(photo)]
    )
    for find in (clusters, originals):
        assert find(signatures, near=False).tolist() == [0, 1, 2, 1, 4]
        assert find(signatures, near=True).tolist() == [0, 1, 2, 1, 1]


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_rows_for_a_pair(count):
    for signatures in (of_texts(sentences(count)), of_images(frames(count))):
        assert clusters(signatures, True).tolist() == [*range(count)]
        assert originals(signatures, True).tolist() == [*range(count)]


def test_an_edited_text_joins_its_original():
    texts = sentences(1000)
    signatures = of_texts(texts + [edited(text, k) for k, text in enumerate(texts[:100])])
    assert originals(signatures, near=True).tolist() == [*range(1000), *range(100)]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Slow, silly and far too long.", "Review: slow, silly and far too long", True),
        ("这部电影的节奏太慢了，演员也不好", "评论：这部电影的节奏太慢了，演员也不好", True),
        ("one two three four five six", "six five four three two one", False),
        ("sort: 1 2 3 4 5 6 7 8 9", "sort: 1 2 3 4 5 6 7 8 0", False),
        ("", "...", False),
    ],
)
def test_which_texts_are_near_copies(first, second, same):
    assert (clusters(of_texts([first, second]), near=True)[1] == 0) == same


@pytest.mark.parametrize("form", ["key: [0.{} 0.5]", "word{}"])
def test_texts_of_numbers_or_of_one_word_match_only_if_written_alike(form):
    texts = [form.format(number) for number in range(300)]
    signatures = of_texts([*texts, texts[7].upper()])
    assert originals(signatures, near=True).tolist() == [*range(300), 7]


def test_spacing_and_punctuation_count_in_numbers():
    sums = ["22 - 8", "2 - 28", "22 / 8", "22 * 8", "-22 - 8", "22.8", "2.28", "228", "22 8"]
    sums += ["5 * -3", "5 / -3", "5 - -3", "2*(3+4)", "2/(3+4)", "(2+3)*4", "2+3*4"]
    sums += ["2**3", "2*3", ".5", "5", "5%"]
    signatures = of_texts([*(f"What is {each}?" for each in sums), "what is 22-8"])
    assert originals(signatures, near=True).tolist() == [*range(len(sums)), 0]


@pytest.mark.parametrize(
    "pair",
    [
        ("Symphony No.5", "Symphony No. 5"),
        ("Great film...10/10", "Great film... 10/10"),
        ("50% off", "50 % off"),
        ("Toy Story (1995)", "toy story ( 1995 )"),
    ],
)
def test_a_space_beside_a_number_makes_no_other_text(pair):
    assert originals(of_texts(list(pair)), near=True).tolist() == [0, 0]


def test_a_shared_template_or_passage_makes_no_copies():
    (shared,), own = sentences(1, 40, seed=1), sentences(300)
    for signatures in (
        of_texts([f"{shared} {text}" for text in own]),
        of_texts([shared] * 300, question=own),
    ):
        assert clusters(signatures, near=True).tolist() == [*range(300)]


def test_a_chain_is_one_cluster_but_an_original_is_a_direct_match():
    words = [f"w{k}" for k in range(125)]
    signatures = of_texts([" ".join(words[:stop]) for stop in (50, 75, 100, 125)])
    assert clusters(signatures, near=True).tolist() == [0, 0, 0, 0]
    assert originals(signatures, near=True).tolist() == [0, 0, 1, 2]


@functools.cache
def mostly_copies(kind):
    """1,000 near copies of one sample, then 20 other samples."""
    if kind == "images":
        return np.concatenate(
            [of_images(frames(1000)), of_images([*map(np.array, photo_crops(20, 1))])]
        )
    (text,) = sentences(1, 30, seed=1)
    words = text.split()
    typos = [[w + f"x{k}" * (k % 30 == at) for at, w in enumerate(words)] for k in range(1000)]
    return of_texts([*map(" ".join, typos), *sentences(20)])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["images", "texts"])
def test_many_copies_of_one_give_few_pairs_and_leave_one(kind):
    signatures = mostly_copies(kind)
    assert len(Search(signatures, Scratch()).near_pairs()) < 40 * 1000
    assert clusters(signatures, near=True).tolist() == [0] * 1000 + [*range(1000, 1020)]
    kept = np.flatnonzero(originals(signatures, near=True) == np.arange(1020))
    assert kept.tolist() == [0, *range(1000, 1020)]


@pytest.mark.parametrize("seed", range(3))
def test_the_audit_finds_no_leak_between_clusters_however_they_are_dealt(fashion_mnist, seed):
    images, random = fashion(fashion_mnist, 1500)[0], np.random.RandomState(seed)
    noise = random.randint(-25, 25, (1500, 28, 28))  # some copies match, and some just fail to
    noisy = (images[random.randint(300, size=1500)] + noise).clip(0, 255).astype(np.uint8)
    signatures = of_images(np.concatenate([images, noisy, noisy[:100]]))
    cluster = clusters(signatures, near=True)
    assert 200 < (cluster != np.arange(3100)).sum() < 1580  # of the 1,600 that are planted
    order, held_out = random.permutation(3100), random.rand(3100) < 0.5
    train, test = (order[held_out[cluster[order]] == side] for side in (False, True))
    sizes = {"train": len(train), "test": len(test)}
    found = find_copies(signatures[np.concatenate([train, test])], sizes, Scratch())
    assert {finding["check"] for finding in found} == {"duplicates"}


def test_tensors_need_no_image_library():
    code = """if True:
        import sys, numpy
        from datakiln.core.schema import Field
        from datakiln.pipeline import copies
        signatures = copies.sign({"a": numpy.eye(2)}, {"a": Field("tensor", "float64")}, ["a"])
        copies.clusters(signatures, True)
        print([name for name in ("PIL", "scipy") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("source", ["images", "text"])
def test_one_build_with_either_option_leaves_no_leak(project, fashion_mnist, source):
    folder = project.root / "in"
    if source == "text":
        pairs = planted.plant_texts(folder, sentences(200), 50)
    else:
        garments = map(Image.fromarray, fashion(fashion_mnist, 200)[0])
        pairs = planted.plant_images(folder, garments, 20)
    datasets = {name: planted.planted_dataset("in", source, name) for name in planted.OPTIONS}
    project.configure(datasets=datasets).build(*(f"results/{n}/audit.json" for n in datasets))
    for name in datasets:
        findings = json.loads((project.results / name / "audit.json").read_text())["findings"]
        left = planted.left_across(project.results / name, pairs).values()
        assert any(found["check"] == "leakage" for found in findings) == (name == "none")
        assert min(left) >= 5 if name == "none" else max(left) == 0


def test_dedupe_calls_a_copy_exact_if_the_compared_fields_are_equal(project):
    rows = ["question,passage", "Why fire clay?,one", "Why fire clay?,two", "why fire CLAY,one"]
    (project.root / "a.csv").write_text("\n".join(rows))
    dataset = {"source": "table", "path": "a.csv", "dedupe": "near"}
    project.configure(datasets={"d": dataset | {"audit": {"fields": ["question"]}}})
    project.build("d_train")
    assert [each["reason"] for each in project.open("d", "train").manifests[0].rejected] == [
        "an exact copy of a.csv line 2",
        "a near copy of a.csv line 2",
    ]
