"""Real images, and copies of images and texts as they come about in practice."""

import csv
import io
from importlib import resources

import numpy as np
from PIL import Image

import datakiln

CHANGES = ("resized", "re-encoded", "mirrored")
OPTIONS = {
    "none": {"holdout": {"test": 0.5}},
    "together": {"holdout": {"test": 0.5, "copies": "together"}},
    "dedupe": {"dedupe": "near"},
}
"""With a holdout the copies lie among their originals. Without one they are the test split."""


def fashion(folder, count=None):
    """The training images and labels of the real Fashion-MNIST."""
    raw = folder / "torchvision/FashionMNIST/raw"
    images = np.fromfile(raw / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    return images[:count], np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8, offset=8)[:count]


def photo_crops(count, seed=0):
    """Different parts of the two photographs that scikit-learn ships, turned and mirrored."""
    folder = resources.files("sklearn") / "datasets/images"
    photos = [Image.open(folder / name).convert("RGB") for name in ("china.jpg", "flower.jpg")]
    random = np.random.RandomState(seed)
    for number in range(count):
        photo = photos[number % 2]
        width, height = random.randint(128, 320, 2)
        left, top = random.randint(photo.width - width), random.randint(photo.height - height)
        yield photo.crop((left, top, left + width, top + height)).transpose(random.randint(7))


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def altered(image, number):
    """A file of the image after one of five changes, in turn, and the file's ending."""
    scale, quality = [(1, 75), (1, 50), (0.75, None), (2, None), (1.5, 85)][number % 5]
    resample = Image.Resampling.BILINEAR if number % 2 else Image.Resampling.LANCZOS
    image = image.resize((round(image.width * scale), round(image.height * scale)), resample)
    return (encoded(image, "JPEG", quality=quality), "jpg") if quality else (encoded(image), "png")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def plant(folder, images):
    """Fill `folder/train` and `folder/test`. Gives the pairs of names, by how they match.

    A fifth of the images go to `test`, with 100 exact and 100 altered copies of the others.
    """
    planted = {"exact": set(), "near": set()}
    for number, image in enumerate(images):
        split, name = "train" if number % 5 else "test", f"{number:06}.png"
        write(folder / split / name, file := encoded(image, compress_level=1))
        if split == "train" and len(planted["near"]) < 100:
            match = "exact" if len(planted["exact"]) < 100 else "near"
            data, ending = (
                (file, "png") if match == "exact" else altered(image, len(planted[match]))
            )
            write(folder / "test" / f"copy-{number}.{ending}", data)
            planted[match].add((name, f"copy-{number}.{ending}"))
    return planted


def changed(image, how, number):
    """A file of the image, `resized`, `re-encoded` or `mirrored`, and the file's ending."""
    if how == "mirrored":
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return (encoded(image), "png") if number % 2 else altered(image, 0)
    return altered(image, 5 * number + (2 + number % 3 if how == "resized" else number % 2))


def edited(text, number):
    """The text after one of five light edits, in turn."""
    words = text.split()
    middle = len(words) // 2
    before, word, after = words[:middle], words[middle], words[middle + 1 :]
    edits = [
        ["Review:", *words],
        [*words, "(Read more)"],
        [*before, "really", word, *after],
        [*before, *after],
        [*before, word + word[-1], *after],
    ]
    return " ".join(edits[number % 5])


def plant_images(folder, images, count):
    """Write the images, and `count` copies for each change. Gives each change's pairs of names."""
    pairs = {how: [] for how in CHANGES}
    for number, image in enumerate(images):
        files = {"train": (f"{number:06}.png", encoded(image, compress_level=1))}
        if number < 3 * count:
            how = CHANGES[number // count]
            data, ending = changed(image, how, number)
            files["test"] = f"{how}-{number}.{ending}", data
            pairs[how].append((files["train"][0], files["test"][0]))
        for split, (name, data) in files.items():
            write(folder / split / name, data)
            write(folder / "all" / name, data)
    return pairs


def plant_texts(folder, texts, count):
    """Write the texts, and edited copies of `count` that are chosen at random. Gives the pairs."""
    chosen = np.random.RandomState(0).choice(len(texts), count, replace=False)
    pairs = [(texts[row], edited(texts[row], k)) for k, row in enumerate(chosen)]
    copies = [copy for _, copy in pairs]
    for name, lines in {"train": texts, "test": copies, "all": texts + copies}.items():
        table = io.StringIO()
        csv.writer(table).writerows([line] for line in ["text", *lines])
        write(folder / f"{name}.csv", table.getvalue().encode())
    return {"edited": pairs}


def planted_dataset(folder, source, option):
    """The config of what `plant_images` or `plant_texts` wrote, with one of OPTIONS."""
    ending, keys = (".csv", {"label": "none"}) if source == "text" else ("", {})
    path = {split: f"{folder}/{split}{ending}" for split in ("train", "test")}
    if "holdout" in OPTIONS[option]:
        path = f"{folder}/all{ending}"
    return {"source": source, "path": path, "formats": ["parquet"]} | keys | OPTIONS[option]


def left_across(dataset, pairs):
    """For each kind of planted pair, how many have a sample in each split of a built dataset."""
    split_of = {}
    for split in ("train", "test"):
        data = datakiln.open(dataset, split=split)
        name = "path" if "image" in data.schema else "text"
        split_of |= dict.fromkeys(data.read(range(len(data)), [name])[name], split)
    return {
        how: sum({split_of.get(a), split_of.get(b)} == {"train", "test"} for a, b in planted)
        for how, planted in pairs.items()
    }
