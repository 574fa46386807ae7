"""Runs TFDS's own builders: first their downloads, then their preparation."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require, suggest
from datakiln.core.system.locks import Locks
from datakiln.core.system.progress import say
from datakiln.core.system.store import link_or_copy, remove_tree
from datakiln.formats.tfds.data_dir import Prepared
from datakiln.sources.tfds.request import TfdsRequest, is_prepared

_DEFAULT_CONFIG = ".config/metadata.json"


def fetch(request: TfdsRequest) -> None:
    """Learn which folders the request means, and download what the absent ones are made from."""
    with _explained(request):
        cls = _builder_class(request)
        if cls is None:
            found = request.on_disk()
            return request.record(found, [each.folder for each in found])
        present = {} if request.script else {each.config: each for each in request.on_disk()}
        targets, files = [], []
        from_mirror: dict[str, Path] = {}
        for config in _configs(cls, request):
            if config in present:
                targets.append(present[config])
                files.append(present[config].folder)
                continue
            builder = cls(
                data_dir=_staging(request, cls.name), config=config, version=request.version
            )
            targets.append(request.target(builder.name, config, str(builder.version)))
            if is_prepared(targets[-1]):
                files.append(targets[-1].folder)
            else:
                # Two requests for one builder share its staging folder.
                with Locks(request.downloads).hold(builder.name):
                    files += _run_builder(builder, request, from_mirror, only_downloads=True)
        request.record(targets, files)


def prepare(request: TfdsRequest) -> None:
    """Prepare each folder that is absent. Whoever comes second waits, and finds it done."""
    if request.targets() is None:
        fetch(request)
    for target in request.targets() or ():
        if is_prepared(target):
            continue
        staging = _staging(request, target.full_name)
        with _explained(request), Locks(request.data_dir).hold(target.full_name):
            try:
                remove_tree(staging)
                if not is_prepared(target):
                    _prepare(request, target, staging)
            finally:
                remove_tree(staging)


def _prepare(request: TfdsRequest, target: Prepared, staging: Path) -> None:
    if target.folder.exists() and any(target.folder.iterdir()):
        raise KilnError(f"{target.folder} has no dataset_info.json. Move it away, and build again.")
    cls = _builder_class(request)
    if cls is None:
        request.forget()
        raise KilnError(f"{target.folder} has gone, and TFDS has no builder for it. Restore it.")
    say(f"preparing {target.full_name} with TFDS")
    builder = cls(data_dir=staging, config=target.config, version=target.version)
    _run_builder(builder, request, {}, only_downloads=False)
    target.folder.parent.mkdir(parents=True, exist_ok=True)
    default, kept = (root / target.name / _DEFAULT_CONFIG for root in (staging, request.data_dir))
    if default.exists() and not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        link_or_copy(default, kept)
    os.rename(builder.data_dir, target.folder)


def _staging(request: TfdsRequest, full_name: str) -> Path:
    """A data_dir for one preparation, so that what a kill leaves is ours to delete."""
    return request.data_dir / f".preparing-{full_name.replace('/', '-')}"


@functools.cache
def _tfds() -> Any:
    for module in ("tensorflow_datasets", "tensorflow"):
        require(module, "tfds", "Preparing a TFDS dataset")
    import tensorflow_datasets as tfds

    from datakiln.sources.tfds import internals

    internals.stay_off_gcs()
    tfds.disable_progress_bar()
    return tfds


@contextlib.contextmanager
def _explained(request: TfdsRequest) -> Iterator[None]:
    """Builders raise all sorts. The log gets the traceback, and the user the gist."""
    try:
        yield
    except KilnError:
        raise
    except Exception as error:
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        own = request.script and str(request.script.resolve().parent)
        where = [f" ({f.filename} line {f.lineno})" for f in frames if own and own in f.filename]
        raise KilnError(
            f"TFDS could not prepare {request}{''.join(where[-1:])}: "
            f"{type(error).__name__}: {str(error).strip()}"
        ) from None


def _builder_class(request: TfdsRequest) -> Any:
    """None for a dataset that is prepared, and that has no builder here."""
    try:
        registered = _tfds().core.registered
    except KilnError:
        if request.script or not request.on_disk():
            raise
        return None
    if request.script:
        return _own_class(request.script.resolve(), request.code_digest)
    try:
        return registered.imported_builder_cls(request.name)
    except registered.DatasetNotFoundError:
        if request.on_disk():
            return None
        hint = suggest(request.name, registered.list_imported_builders())
        raise KilnError(
            f"{request} is neither in the TFDS catalogue nor prepared in {request.data_dir}: {hint}"
        ) from None


@functools.cache
def _own_class(script: Path, code: str) -> Any:
    """Import a builder within a package of its own, so that no other module shadows it."""
    init = script.with_name("__init__.py")
    spec: Any = importlib.util.spec_from_file_location(f"tfds_builder_{code}", init)
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # `tfds build` also lets a builder import its neighbours by their plain names.
    sys.path += [str(script.parent), str(script.parent.parent)]
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # the folder is the user's
    try:
        with _tfds().core.registered.skip_registration():
            if init.exists():
                spec.loader.exec_module(package)
            module = importlib.import_module(f"{package.__name__}.{script.stem}")
    finally:
        sys.dont_write_bytecode = before
    found: list[Any] = [
        cls
        for _, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, _tfds().core.DatasetBuilder)
        and cls.__module__ == module.__name__
        and not inspect.isabstract(cls)
    ]
    if len(found) != 1:
        raise KilnError(f"{script} must define one complete DatasetBuilder, and has {len(found)}.")
    if found[0].name == package.__name__:  # a class called Builder takes its package's name
        found[0].name = script.parent.name
    return found[0]


def _configs(cls: Any, request: TfdsRequest) -> list[str | None]:
    known = list(dict.fromkeys(config.name for config in cls.BUILDER_CONFIGS))
    if request.config is None:
        return known or [None]
    if request.config not in known:
        hint = suggest(request.config, known) if known else "it has none, so give the name alone"
        raise KilnError(f"{cls.name} has no config {request.config!r}: {hint}")
    return [request.config]


def _run_builder(
    builder: Any, request: TfdsRequest, from_mirror: dict[str, Path], only_downloads: bool
) -> list[Path]:
    """Run a builder with our own downloads in place of TFDS's, and list the files that it got."""
    from datakiln.sources.tfds import internals
    from datakiln.sources.tfds.downloads import Downloads

    config = _tfds().download.DownloadConfig(
        # TFDS knows an unpacked archive by its name alone.
        extract_dir=request.downloads / "extracted" / builder.name / request.inputs_digest,
        manual_dir=request.manual_dir,
        try_download_gcs=False,
    )
    settings = {"download_dir": request.downloads, "download_config": config}
    downloads = Downloads(builder, request, from_mirror)
    with contextlib.closing(downloads), internals.downloads_by(downloads.start):
        if only_downloads:
            internals.run_downloads(builder, settings)
        else:
            builder.download_and_prepare(**settings)
    return downloads.paths
