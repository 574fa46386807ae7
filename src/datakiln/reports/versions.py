"""Raise a version when the same data would give another output. Only that output is rebuilt."""

AUDIT = 4
CROISSANT = 2
HTML = 4

ALL_FIGURES = 3
"""For what figures share: the page, its title, class balance and fields, and the choice of kind."""
FIGURES = {
    "arrays": 2,
    "audio": 2,
    "boxes": 3,
    "card": 1,
    "chats": 1,
    "clrs": 1,
    "episodes": 1,
    "gallery": 2,
    "graphs": 2,
    "images": 2,
    "packed": 1,
    "tables": 1,
    "text": 1,
    "video": 2,
    "volumes": 1,
}
"""For each kind of figure, by the name of its module."""
