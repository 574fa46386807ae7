"""Which files of a folder are recordings, by their names alone."""

import os

from datakiln.core.options import Folders
from datakiln.core.system.walk import printable, walk
from datakiln.sources._folders.source import Candidates, ending_of

_ENDINGS = frozenset(
    {
        *("wav", "wave", "flac", "ogg", "oga", "opus", "mp3", "aif", "aiff", "aifc"),
        *("au", "snd", "caf", "w64", "rf64", "sph"),
        # These cannot be read, but passing over them would lose samples.
        *("m4a", "aac", "wma", "amr", "weba", "ape", "wv"),
    }
)


def named_as_audio(name: str) -> bool:
    return ending_of(name) in _ENDINGS


def find(path: str, folders: Folders) -> Candidates:
    """The recordings in a folder, or the one file that `path` is."""
    if os.path.isfile(path):
        return Candidates({printable(os.path.basename(path)): path})
    listing = walk(path, folders)
    clips = {name: file for name, file in listing.files.items() if named_as_audio(name)}
    others = [name for name in listing.files if name not in clips]
    return Candidates(clips, listing.problems, listing.clutter, listing.top_folders, others)
