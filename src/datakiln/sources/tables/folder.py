"""A folder of .txt files, each one sample."""

from collections.abc import Iterator

from datakiln.core.options import Folders
from datakiln.core.system.decoding import decode
from datakiln.core.system.walk import Listing, class_of, walk


def is_text(name: str) -> bool:
    return name.lower().endswith(".txt")


def inputs(path: str, folders: Folders) -> dict[str, str]:
    """The files to hash. The others count by name alone, since the manifest lists them."""
    listing = walk(path, folders)
    files = {name: file if is_text(name) else "" for name, file in listing.files.items()}
    return files | dict.fromkeys(listing.problems, "")


def read(
    listing: Listing, labelled: bool, encoding: str | None, guessed: list[str]
) -> Iterator[tuple[str, list[str] | str]]:
    """Each file's name, with its text and class or the reason why it has none.

    Each file whose encoding was guessed is added to `guessed`.
    """
    yield from listing.problems.items()
    for name, path in listing.files.items():
        if not is_text(name):
            continue
        label = class_of(name)
        if labelled and label is None:
            yield name, "it is in no class folder. Move it into one, or set `label: none`"
            continue
        try:
            with open(path, "rb") as file:
                decoded, guess = decode(file, encoding)
                text = decoded.read().rstrip("\r\n")
        except UnicodeError as error:
            yield name, f"it cannot be decoded ({error}). Check `encoding`"
        except OSError as error:
            yield name, f"it cannot be read: {error.strerror}"
        else:
            if guess:
                guessed.append(f"{name} ({guess})")
            yield name, [text, label] if labelled and label else [text]
