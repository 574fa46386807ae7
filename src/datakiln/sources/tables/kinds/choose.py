"""Gives a column of classes or of files its reader."""

from collections.abc import Mapping

from datakiln.core.errors import require
from datakiln.sources.base import Scan
from datakiln.sources.tables.fields import FILES, LABELS, ColumnOptions
from datakiln.sources.tables.kinds.base import Reader
from datakiln.sources.tables.kinds.classes import Label, LabelList
from datakiln.sources.tables.kinds.named_files import Root
from datakiln.sources.tables.labels import Labels


def readers_of(
    fields: Mapping[str, ColumnOptions], roots: Mapping[str, Mapping[str, Root]], scan: Scan
) -> dict[str, Reader | Label]:
    """`roots` are by field and split."""
    return {
        name: _of_classes(name, each) if each.kind in LABELS else _of_files(name, each, roots, scan)
        for name, each in fields.items()
        if each.kind in (*LABELS, *FILES)
    }


def _of_classes(name: str, options: ColumnOptions) -> Reader | Label:
    labels = Labels(options.class_names, options.label_map, f"columns.{name}")
    if options.kind == "label":
        return Label(name, labels)
    return LabelList(name, labels, options.separator, bool(options.class_names))


def _of_files(
    name: str, options: ColumnOptions, roots: Mapping[str, Mapping[str, Root]], scan: Scan
) -> Reader:
    if options.kind == "audio":
        require("soundfile", "audio", "a column of audio")
        from datakiln.sources.tables.kinds.audio import Clips

        return Clips(name, roots[name], options.suffix, scan)
    from datakiln.sources.tables.kinds.masks import Masks
    from datakiln.sources.tables.kinds.photos import Photos

    if options.kind == "mask":
        return Masks(name, roots[name], options, scan)
    return Photos(name, roots[name], options, scan)
