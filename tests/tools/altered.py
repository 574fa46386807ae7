"""Real photos, scanned forms, and the ways in which copies of them are altered."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

NATURE = Path("/usr/share/backgrounds/mate/nature")
ABSENT = "the real photos are absent: apt-get install mate-backgrounds"
PLAIN = ("resized", "mirrored", "brightness", "contrast", "turned")
"""What is found without a model."""
WITH_MODEL = ("cropped", "tilted")


def tiles(across=3):
    """Parts of twelve photos, 400 pixels wide. No two overlap, and none is blank or a blur."""
    found = []
    for path in sorted(NATURE.glob("*.jpg")):
        photo = Image.open(path)
        photo.draft("RGB", (400 * across, 300 * across))
        photo = photo.convert("RGB").resize((400 * across, 300 * across))
        for row, column in np.ndindex(across, across):
            tile = photo.crop((400 * column, 300 * row, 400 * column + 400, 300 * row + 300))
            if np.abs(np.diff(np.asarray(tile.convert("L").reduce(8), float))).mean() > 2:
                found.append(tile)
    return found


def alter(image, how, number):
    """The image after a change whose strength goes by `number`."""
    width, height = image.size
    if how == "resized":
        scale = (0.5, 0.75, 1.5)[number % 3]
        return image.resize((round(width * scale), round(height * scale)))
    if how == "mirrored":
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if how in ("brightness", "contrast"):
        enhancer = ImageEnhance.Brightness if how == "brightness" else ImageEnhance.Contrast
        return enhancer(image).enhance((0.6, 0.8, 1.2, 1.4)[number % 4])
    if how == "turned":
        return image.rotate(90 * (1 + number % 3), expand=True)
    if how == "tilted":
        return image.rotate((3, -5, 8, -10)[number % 4], Image.Resampling.BICUBIC)
    kept = (0.9, 0.8, 0.75)[number % 3]
    left, top = (1 - kept) * np.array(image.size) * np.random.RandomState(number).rand(2)
    return image.crop((left, top, left + kept * width, top + kept * height))


def form(number, scanned=False):
    """One printed form, filled in anew for each number. A scan is a little shifted and askew."""
    random, page = np.random.RandomState(number), Image.new("L", (620, 877), 250)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    draw.rectangle((40, 40, 580, 90), 60)
    for line, title in enumerate(["Name", "Street", "Town", "Born", "Account", "Amount"]):
        top = 150 + 100 * line
        draw.text((50, top + 10), title, 0, font)
        draw.rectangle((160, top, 570, top + 40), outline=0, width=2)
        letters = random.choice(list("abcdefghijklmnopqrstuvwxyz0123456789"), random.randint(8, 14))
        draw.text((170, top + 10), "".join(letters), 20, font)
    if not scanned:
        return page
    shift = tuple(random.uniform(-3, 3, 2))
    return page.rotate(random.uniform(-0.3, 0.3), Image.BILINEAR, translate=shift, fillcolor=250)
