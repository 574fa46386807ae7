"""URLs as fsspec reads them: `::` chains a file system to the one in which its file lies."""

_CACHES = ("simplecache", "filecache", "blockcache", "cached")


def links(url: str) -> list[str]:
    """From the innermost file to the store that holds all."""
    return url.split("::")


def schemes(url: str) -> list[str]:
    return [link.partition("://")[0] for link in links(url) if "://" in link]


def without_caches(url: str) -> str:
    """fsspec's caches would go on giving a file that has been replaced."""
    *layers, store = links(url)
    return "::".join([*(each for each in layers if each.removesuffix("://") not in _CACHES), store])
