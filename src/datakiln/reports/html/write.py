"""Renders report.html."""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import jinja2

from datakiln.config.audit_model import AuditModel
from datakiln.core.errors import human_size
from datakiln.core.schema import Json
from datakiln.core.system import store
from datakiln.pipeline.copies.embeddings import Embedder
from datakiln.pipeline.job import Job
from datakiln.reports.audit.findings import read_findings
from datakiln.reports.audit.run import cache_of
from datakiln.reports.audit.signatures import Signer
from datakiln.reports.figures.values import type_text
from datakiln.reports.html.freshness import current_fingerprint
from datakiln.reports.html.pictures import Picture, figure_pictures
from datakiln.reports.html.sections import Limits, Section, badge_of

TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("report.js", "review.js", "search.js")
_MANY_DATASETS = 50
_SHOWN_PAIRS = 400
_MOST_JSON = 10_000


@dataclasses.dataclass(frozen=True)
class Figure:
    title: str
    dataset: str | None
    picture: Picture | None


def write_report(job: Job, path: str, datasets: list[Json], figures: list[Json]) -> None:
    """Write one page about all datasets."""
    fingerprint = current_fingerprint(datasets, figures)
    limits = _limits(datasets)
    sections = [Section(entry, limits, _signer(job, entry)) for entry in datasets]
    sections.sort(key=lambda section: section.urgency)
    paths = [figure["path"] for figure in figures]
    pictures = figure_pictures(paths, job.state / "report", job.threads)
    names = {section.name for section in sections}
    gallery = [
        Figure(
            title=PurePosixPath(file).stem,
            dataset=figure["scope"] if figure["scope"] in names else None,
            picture=picture,
        )
        for figure, file, picture in zip(figures, paths, pictures, strict=True)
    ]
    page = f"{render(sections, gallery, limits, fingerprint)}\n<!-- fingerprint {fingerprint} -->\n"
    store.write_file(Path(path), page.encode(errors="backslashreplace"))
    job.note(f"report: {path}")


def _signer(job: Job, entry: Json) -> Signer:
    name, model = entry["name"], entry.get("model")
    embedder = Embedder(AuditModel(name=model), job.folders, name, job.threads) if model else None
    return Signer(cache_of(job, name), job.threads, embedder=embedder)


def _limits(datasets: Sequence[Json]) -> Limits:
    """The datasets that have pairs share the page's room for them."""
    audits = (read_findings(entry["audit"]) for entry in datasets if entry["audit"])
    sharing = sum(any("of" in found for found in findings) for findings in audits) or 1
    rows = 30 if len(datasets) > _MANY_DATASETS else 1000
    return Limits(max(_SHOWN_PAIRS // sharing, 2), rows)


def render(
    sections: Sequence[Section], figures: Sequence[Figure], limits: Limits, fingerprint: str
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": human_size,
        "number": "{:,}".format,
        "type": type_text,
        "json": _short_json,
        "badge": badge_of,
    }
    script = "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return environment.get_template("report.html").render(
        datasets=sections,
        figures=figures,
        limits=limits,
        fingerprint=fingerprint,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _short_json(value: Json) -> str:
    """A recipe may list every class."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= _MOST_JSON else f"{text[:_MOST_JSON]}\n… The manifest has the rest."
