"""`datakiln diff`."""

from datakiln.core.errors import KilnError, abridge
from datakiln.core.manifest import Manifest
from datakiln.pipeline.changes import compare, renumbering
from datakiln.pipeline.samples import SAMPLES, SampleList
from datakiln.reader.buckets import locate
from datakiln.reader.search import built_at, built_splits, read_file

_Configs = dict[str | None, dict[str, tuple[Manifest, SampleList]]]


def diff(old: str, new: str, with_names: bool) -> list[str]:
    """What changed between two datasets' folders, each of which may be in a bucket."""
    before, after = _read(old), _read(new)
    lines = []
    for config in sorted(before.keys() | after.keys(), key=str):
        was, now = before.get(config, {}), after.get(config, {})
        changes, prefix = compare(was, now), f"{config}: " if config else ""
        if changes.by_kind:
            lines.append(f"{prefix}{changes}")
        if changes.renumbered:
            lines.append(prefix + renumbering(changes))
        if not changes.same_recipe:
            lines.append(
                f"{prefix}the samples were made with other options, steps, fields or versions"
            )
        if with_names:
            lines += [f"  {line}" for line in changes.lines(was, now)]
    return lines or ["The two have the same samples, with the same labels, in the same splits."]


def _read(place: str) -> _Configs:
    found = built_splits(place)
    if len(datasets := sorted({each.split_id.dataset for each in found.values()})) > 1:
        raise KilnError(f"{place} holds several datasets: give one of {abridge(datasets)} in it.")
    oldest_first = sorted(found, key=lambda folder: built_at(locate(folder)))
    newest = {
        (found[each].split_id.config, found[each].split_id.split): each for each in oldest_first
    }
    configs: _Configs = {}
    for folder in newest.values():
        manifest = found[folder]
        if SAMPLES not in manifest.extras:
            raise KilnError(f"{folder} has no list of samples, since an older datakiln built it.")
        samples = SampleList.parse(read_file(folder, SAMPLES))
        configs.setdefault(manifest.split_id.config, {})[manifest.split_id.split] = (
            manifest,
            samples,
        )
    return configs
