"""Fetches a tokenizer from the Hugging Face Hub, with the user's token and endpoint."""

from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.system.hub import endpoint, why_failed
from datakiln.core.system.store import remove_tree, write_file
from datakiln.transforms.tokenize import files
from datakiln.transforms.tokenize.resolved import resolve


def fetch(name: str, revision: str, folder: Path, downloads: Path) -> None:
    """See that `folder` holds a model's tokenizer."""
    hub, cache = endpoint(downloads), folder.with_name(f".{folder.name}.part")
    try:
        found = _download(name, revision, cache)
        resolve(found, name, downloads)
        # The vocabulary goes last, as it marks the tokenizer as complete.
        for file, path in reversed(found.items()):
            write_file(folder / file, Path(path).read_bytes())
    except KilnError as error:
        raise KilnError(
            f"Could not fetch the tokenizer {name} from {hub}/{name}: {error}\n"
            f"Put its tokenizer.json and tokenizer_config.json in {folder} by hand, or set "
            "`tokenize.tokenizer` to a local copy."
        ) from None
    finally:
        remove_tree(cache)


def _download(name: str, revision: str, cache: Path) -> dict[str, str]:
    from huggingface_hub import constants

    for vocabulary in files.VOCABULARIES:
        if path := _download_file(name, revision, vocabulary, cache):
            others = {file: _download_file(name, revision, file, cache) for file in files.SETTINGS}
            return {vocabulary: path} | {file: each for file, each in others.items() if each}
    if constants.HF_HUB_OFFLINE:
        raise KilnError(f"HF_HUB_OFFLINE is set, and {constants.HF_HUB_CACHE} does not have it.")
    raise KilnError(
        "no tokenizer.json or vocab.txt is there. Check the name and the revision; "
        "a private or gated model needs HF_TOKEN."
    )


def _download_file(name: str, revision: str, file: str, cache: Path) -> str | None:
    """Where the file now lies; None if the model has no such file."""
    import huggingface_hub as hub

    if hub.constants.HF_HUB_OFFLINE:
        cached = hub.try_to_load_from_cache(name, file, revision=revision)
        return cached if isinstance(cached, str) else None
    try:
        # With no network this fails at once, where the download would retry for minutes.
        address = hub.hf_hub_url(name, file, revision=revision)
        hub.get_hf_file_metadata(address, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        return str(hub.hf_hub_download(name, file, revision=revision, cache_dir=cache))
    except Exception as error:
        if (reason := why_failed(error)) is None:
            return None
        raise KilnError(f"{file}: {reason}") from None
