"""Gathers what the page says of one dataset."""

import dataclasses
import functools
import json
from pathlib import Path

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.formats import get_format
from datakiln.pipeline.exclude import read_lines
from datakiln.pipeline.relabel import read_fixes
from datakiln.reports.audit.findings import CHECKS, failing
from datakiln.reports.audit.run import compare_samples
from datakiln.reports.audit.signatures import Signer
from datakiln.reports.credits import find_credits
from datakiln.reports.html.pairs import Cases, SplitSamples, gather_cases, pack, rows_of, share_out


@dataclasses.dataclass(frozen=True)
class Limits:
    """How much of each long list is shown. The files that the page names hold the rest."""

    shown_pairs: int
    """For one dataset. Further pairs have only their names."""
    rows: int


@dataclasses.dataclass(frozen=True)
class Badge:
    """What one check found in a dataset."""

    check: str
    fails: bool
    amount: str
    share: float
    first: int
    """The number of the finding that it leads to."""


@dataclasses.dataclass
class BuiltSplit:
    """One split, in each of its formats."""

    name: str
    folders: dict[str, str] = dataclasses.field(default_factory=dict)
    manifests: dict[str, Manifest] = dataclasses.field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        return next(iter(self.manifests.values()))

    @property
    def quickest_folder(self) -> str:
        return self.folders[min(self.folders, key=lambda name: get_format(name).read_rank)]


class Section:
    def __init__(self, entry: Json, limits: Limits, signer: Signer) -> None:
        self.name, self.source, self.folder = entry["name"], entry["source"], entry["folder"]
        self.configs = _read_splits(entry["splits"])
        self.splits = [split for splits in self.configs.values() for split in splits]
        self.first = self.splits[0].manifest
        self.formats = list(self.splits[0].manifests)
        self.samples = sum(split.manifest.samples for split in self.splits)
        self.size = sum(m.size for split in self.splits for m in split.manifests.values())
        self.credits = find_credits(entry["credits"], self.first)
        self.warnings = list(dict.fromkeys(w for s in self.splits for w in s.manifest.warnings))
        self.rejected = [(s.manifest.split_id, r) for s in self.splits for r in s.manifest.rejected]
        self.audited = entry["audit"] is not None
        self.findings = self._findings(entry, limits, signer) if self.audited else []
        self.earlier_fixes = _earlier_fixes(entry)
        """What the files for `exclude` and `relabel` hold, which the saved ones must keep."""

    @functools.cached_property
    def badges(self) -> list[Badge]:
        """One for each check that found something, the worst first."""
        checks = [finding["check"] for finding in self.findings]
        return [
            badge_of([f for f in self.findings if f["check"] == check], checks.index(check))
            for check in dict.fromkeys(checks)
        ]

    @property
    def urgency(self) -> tuple[bool, int, float]:
        """Lowest for a dataset that fails, then for the gravest check and the largest share."""
        if not self.badges:
            return True, len(CHECKS), 0
        worst = self.badges[0]
        return not worst.fails, CHECKS.index(worst.check), -worst.share

    @property
    def snippet(self) -> str:
        split_id = self.first.split_id
        config = f", config={json.dumps(split_id.config)}" if len(self.configs) > 1 else ""
        folder = json.dumps(self.folder, ensure_ascii=False)
        return (
            "import datakiln\n\n"
            f'ds = datakiln.open({folder}, split="{split_id.split}"{config})\n'
            "for batch in ds.batches(32, shuffle=True):\n"
            "    ..."
        )

    def _findings(self, entry: Json, limits: Limits, signer: Signer) -> list[Json]:
        """Those of audit.json, with their pairs ready to be shown."""
        audit = json.loads(Path(entry["audit"]).read_bytes())
        compared = {each["config"]: each for each in audit["compared"]}

        @functools.cache
        def samples(config: str | None) -> dict[str, SplitSamples]:
            splits, fields = self.configs[config], compared[config]["fields"]
            return {split.name: SplitSamples(split.quickest_folder, fields) for split in splits}

        @functools.cache
        def in_full(config: str | None) -> dict[tuple[str, ...], Json]:
            """audit.json lists only the first pairs, but its signatures give them all."""
            splits = {name: samples(config)[name].data for name in compared[config]["splits"]}
            found = compare_samples(splits, compared[config]["fields"], signer)
            return {_key(it): it for it in found}

        wanted = [len(rows_of(found)) for found in audit["findings"]]
        findings = []
        for found, shown in zip(
            audit["findings"], share_out(limits.shown_pairs, wanted), strict=True
        ):
            cases, config = Cases(), found["config"]
            if len(rows_of(found)):
                is_cut = len(rows_of(found)) < found["count"]
                whole = in_full(config)[_key(found)] if is_cut else found
                cases = gather_cases(whole, samples(config), shown, limits.rows)
            fails = bool(failing([found], entry["fail_on"]))
            findings.append({"cure": None} | found | {"fails": fails, "cases": cases})
        return sorted(
            findings, key=lambda f: (not f["fails"], CHECKS.index(f["check"]), -_share(f))
        )


def _share(finding: Json) -> float:
    if finding["check"] == "imbalance":
        return float(1 - finding["counts"][1] / finding["counts"][0])
    return float(finding["count"] / finding.get("of", 1))


def badge_of(findings: list[Json], first: int = 0) -> Badge:
    """For findings of one check. A share is of the samples of the splits that have any."""
    check, fails, worst = findings[0]["check"], findings[0]["fails"], max(findings, key=_share)
    if check == "imbalance":
        many, few = worst["counts"]
        return Badge(check, fails, f"{many / few:,.0f} to 1", _share(worst), first)
    if "of" not in worst:
        return Badge(check, fails, f"{worst['count']:,}", _share(worst), first)
    # A sample of test may have copies in both train and val, and counts once.
    rows: dict[tuple[str | None, str], set[int]] = {}
    sizes, count = {}, 0
    for found in findings:
        place, own = (found["config"], found["splits"][-1]), found["cases"].last_rows
        rows.setdefault(place, set()).update(own)
        sizes[place], count = found["of"], count + found["count"] - len(own)
    count += sum(map(len, rows.values()))
    share = count / sum(sizes.values())
    percent = f"{share:.1%}".replace(".0%", "%") if share >= 0.001 else "under 0.1%"
    return Badge(check, fails, f"{count:,} ({percent})", share, first)


def _earlier_fixes(entry: Json) -> str:
    fixes: Json = {}
    if entry.get("exclude"):
        fixes["exclude"] = sorted(read_lines(entry["exclude"]))
    if entry.get("relabel"):
        fixes["relabel"] = list(read_fixes(entry["relabel"]).items())
    return pack(fixes) if fixes else ""


def _key(finding: Json) -> tuple[str, ...]:
    return finding["check"], finding.get("match", ""), *finding["splits"]


def _read_splits(folders: list[str]) -> dict[str | None, list[BuiltSplit]]:
    configs: dict[str | None, dict[str, BuiltSplit]] = {}
    for folder in folders:
        manifest = Manifest.read(Path(folder))
        split_id = manifest.split_id
        splits = configs.setdefault(split_id.config, {})
        split = splits.setdefault(split_id.split, BuiltSplit(split_id.split))
        split.folders[manifest.format], split.manifests[manifest.format] = folder, manifest
    return {config: list(splits.values()) for config, splits in configs.items()}
