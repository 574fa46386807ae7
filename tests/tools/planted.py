"""Real images, and copies of them as they come about in practice."""

import io
from importlib import resources

import numpy as np
from PIL import Image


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
