"""Folders and files that are named like splits, and must not be packed into one."""

import collections
import json
import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from datakiln.core.errors import KilnError, abridge

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
}
_FILLER = "(?:data|sets?|splits?|images?|imgs?|photos?|pics|files?|samples?|texts?|parts?)"
_VARIANT = "final|public|private|new|old|extra|hard|easy|clean|seen|unseen|ood|(?:un)?labell?ed"
_FILLERS = re.compile(f"{_FILLER}+|of|seg|{_VARIANT}|[a-z]")
_SPLIT_WORD = re.compile(f"({'|'.join(SPLITS)}){_FILLER}*")
_JOINED = {"trainval": "train", "devtest": "test", "testdev": "test"}
_JOINED |= {"testa": "test", "testb": "test"}
"""As Pascal VOC, FLORES, GQA and CoNLL call theirs."""
_TUBE = re.compile("test.?tube", re.I)
"""A class of ImageNet, which also has trains."""
_ANY = re.compile("train|val|dev|test|h[eo]ld", re.I)
_INVALID = re.compile("(in|no[nt]?.?)valid", re.I)


class Mark(NamedTuple):
    """What a name says of a split."""

    split: str
    rest: frozenset[str]
    """Its words that say something else: none in `Test_set`, and `blood` in `blood_test`."""


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def mark_of(name: str) -> Mark | None:
    if not _ANY.search(name) or _TUBE.search(name):
        return None
    own = words(re.sub(r"(?i)(h[eo]ld)[-_ ]?out", lambda found: f"{found[1].lower()}out", name))
    named = {word: SPLITS[found[1]] for word in own if (found := _SPLIT_WORD.fullmatch(word))}
    named |= {word: _JOINED[word] for word in own & _JOINED.keys()}
    split = next((split for split in SPLITS.values() if split in named.values()), None)
    rest = frozenset(word for word in own - named.keys() if not _FILLERS.fullmatch(word))
    return Mark(split, rest) if split else None


def split_of(name: str) -> str | None:
    mark = mark_of(name)
    return mark.split if mark else None


def surely_splits(names: Collection[str]) -> dict[str, str]:
    """The split of each of these folders that says nothing else, or has a twin of another split.

    So `test` and `chest_test` beside `chest_train` are among them, and `blood_test` is not.
    """
    marks = {name: mark for name in names if (mark := mark_of(name))}
    twins = collections.Counter(mark.rest for mark in set(marks.values()))
    found = {name: m.split for name, m in marks.items() if not m.rest or twins[m.rest] > 1}
    if len(set(found.values())) > 1:
        return found
    # Alone, these are ordinary words.
    usual = {"dev", "valid"} if found and any(map(_INVALID.match, names)) else {"dev"}
    return {name: split for name, split in found.items() if not words(name) & usual}


def refuse_in_paths(split: str, given: str, names: Collection[str]) -> None:
    """For the tables in a folder or an archive, or a pattern's matches, by their paths in it."""
    marks = {name: _marks_in(name) for name in names}
    found = {mark.split for each in marks.values() for mark in each}
    if not found or split_of(split) is None:
        return
    if found == {"val"} and _are_ordinary(names):
        return
    # One word in every name is the data's subject, as in blood_test_1.csv, or was asked for.
    asked = {mark.split for mark in _marks_in(_own_part(given))}
    shared = all(any(m.rest or m.split in asked for m in each) for each in marks.values())
    if len(found) == 1 and (shared or _may_hold(split, found)):
        return
    by_split: dict[str, list[str]] = {}
    for name, each in marks.items():
        by_split.setdefault(each[-1].split if each else split, []).append(name)
    strangers = [
        name for name, each in marks.items() if {m.split for m in each} - {split_of(split)}
    ]
    root = root_of(given)
    paths = {key: [os.path.join(root, name) for name in each] for key, each in by_split.items()}
    raise KilnError(
        f"{given} holds {abridge(strangers, 3)}, named like another split, which would be packed "
        f"into {split}. {_as_path(paths)} To merge them on purpose, name each in a list."
    )


def refuse_in_tree(split: str, root: str, samples: Collection[str], classes: bool) -> None:
    """For the folders of samples. If the top ones are `classes`, those are judged elsewhere."""
    if split_of(split) is None:
        return
    folders = {name.rpartition("/")[0] for name in samples}
    paths = {folder: folder.split("/")[classes:] for folder in folders}
    named = surely_splits({part for parts in paths.values() for part in parts})
    found = set(named.values())
    if not found or (len(found) == 1 and _may_hold(split, found)):
        return
    is_whole = all(named.keys() & parts for parts in paths.values())
    if is_whole and found == {split_of(os.path.basename(os.path.normpath(root)))}:
        return
    # With no other split in sight, good/test1, good/test2 and bad/test3 are runs of an experiment.
    if is_whole and classes and len(found) == 1 and len(named) > 1:
        return
    by_split: dict[str, set[str]] = {}
    for folder, parts in paths.items():
        if marked := [at for at, part in enumerate(parts) if part in named]:
            path = os.path.join(root, *folder.split("/")[: classes + marked[0] + 1])
            by_split.setdefault(named[parts[marked[0]]], set()).add(path)
    shown = sorted(p for key, each in by_split.items() if key != split_of(split) for p in each)
    cure = "Move each split into a folder of its own, with the classes inside it."
    if not classes:
        cure = f"{_as_path({key: sorted(each) for key, each in by_split.items()})}"
        cure += " To merge them on purpose, list the folders."
    raise KilnError(
        f"{root} has folders that are named like another split, and would be packed into {split}: "
        f"{abridge(shown or sorted(named), 3)}. {cure}"
    )


def refuse_in_file_names(root: str, samples: Collection[str], cure: str) -> None:
    """For samples such as Train_0.jpg and Test_0.jpg, where the config gives only train."""
    stems = {}
    for name in filter(_ANY.search, samples):
        *folders, base = name.split("/")
        if not (folders and base.startswith(folders[-1])):  # as train/train_1.jpg, of a vehicle
            stems[name] = re.sub(r"\d+", "0", base.partition(".")[0])
    named = surely_splits(set(stems.values()))
    splits = {name: named[stem] for name, stem in stems.items() if stem in named}
    if len(set(splits.values())) > 1 and 2 * len(splits) > len(samples):
        held = [name for name, split in splits.items() if split != "train"]
        raise KilnError(
            f"{root} has files that are named like another split, and would be packed into train: "
            f"{abridge(held, 3)}. Move each split into a folder of its own, {cure}."
        )


def _are_ordinary(names: Collection[str]) -> bool:
    """As `valid` is beside `invalid`, and `dev` in dev1.csv and dev2.csv, the logs of devices."""
    if any(_INVALID.match(os.path.basename(name)) for name in names):
        return True
    return len(names) > 1 and all(re.search(r"(?i)dev\d", name) for name in names)


def _may_hold(split: str, found: set[str]) -> bool:
    """Data for testing may serve for validation, but not for training."""
    return split_of(split) != "train" or found == {"train"}


def _marks_in(path: str) -> list[Mark]:
    *folders, base = path.split("/")
    stem = re.sub(r"(\.(gz|zst|tar))?(\.\w{2,7})?(\.(gz|zst))?$", "", base)
    return [mark for part in (*folders, stem) if (mark := mark_of(part))]


def root_of(given: str) -> str:
    """A folder or an archive itself, or the folder at which a pattern starts."""
    wildcard = None if os.path.exists(given) else re.search(r"[*?\[]", given)
    return os.path.dirname(given[: wildcard.start()]) if wildcard else given


def _own_part(given: str) -> str:
    """A pattern from its first wildcard's folder on, or else the last name in a path."""
    root = root_of(given)
    return os.path.basename(os.path.normpath(given)) if root == given else given[len(root) :]


def _as_path(paths: Mapping[str, list[str]]) -> str:
    if sum(map(len, paths.values())) > 6:
        return "Give each split its own entry, as in `path: {train: ..., test: ...}`."
    ordered = sorted(paths, key=lambda split: (split != "train", split))
    single = {split: paths[split] if paths[split][1:] else paths[split][0] for split in ordered}
    return f"As splits, write `path: {as_mapping(single)}`."


def as_mapping(paths: Mapping[str, object]) -> str:
    return "{" + ", ".join(f"{split}: {quoted(path)}" for split, path in paths.items()) + "}"


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
