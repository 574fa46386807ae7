"""Describes a built dataset in Croissant, the JSON-LD vocabulary of MLCommons."""

import contextlib
import datetime
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from dateutil.parser import isoparse

from datakiln.config import DatasetSpec
from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Field, Json
from datakiln.core.system import store
from datakiln.pipeline.job import Job
from datakiln.reports.credits import find_credits, given_credits

_PARQUET = "application/x-parquet"
_NO_LICENCE_KNOWN = "http://spdx.org/rdf/terms#noassertion"
_NO_DATE_KNOWN = {
    "datePublished": "1970-01-01",
    "disambiguatingDescription": "No date of publication is known. 1970-01-01 stands for none.",
}
"""Croissant requires a date and has no word for none. The clock's would change the file's bytes."""
_MEDIA_TYPES = {
    ".parquet": _PARQUET,
    ".tar": "application/x-tar",
    ".npz": "application/zip",
    ".json": "application/json",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".webp": "image/webp",
    ".txt": "text/plain",
}
_TERMS = """arrayShape citeAs column containedIn equivalentProperty extract field fileProperty
    fileObject fileSet format includes isArray isLiveDataset jsonPath key md5 parentField path
    recordSet references regex repeated replace samplingRate separator source subField transform"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
} | {term: f"cr:{term}" for term in _TERMS.split()}


def write_croissant(job: Job, path: str, folders: list[str], fingerprint: str) -> None:
    """Write a dataset's Croissant metadata."""
    root = Path(path).parent
    splits = {Path(f).relative_to(root).as_posix(): Manifest.read(Path(f)) for f in folders}
    document = describe(job.dataset, splits, fingerprint)
    store.write_file(Path(path), (json.dumps(document, indent=1) + "\n").encode())


def describe(spec: DatasetSpec, splits: Mapping[str, Manifest], fingerprint: str) -> Json:
    """The document for splits, given by their folders' paths from where it will lie."""
    known = find_credits(given_credits(spec), next(iter(splits.values())))
    date = known.get("date_published")
    tables = {folder: m for folder, m in splits.items() if m.format == "parquet"}
    by_config = {manifest.split_id.config: manifest for manifest in splits.values()}
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": spec.name,
        "identifier": fingerprint,
        "description": known.get("description", f"Built from the {spec.source_name} source."),
        "license": known.get("license", _NO_LICENCE_KNOWN),
        "citeAs": known.get("citation"),
        "creator": {"@type": "sc:Organization", "name": known.get("creator", "Unknown")},
        "url": known.get("url", "./"),
        **({"datePublished": _checked_date(date)} if date else _NO_DATE_KNOWN),
        "distribution": [
            *(file for folder, manifest in splits.items() for file in _files(folder, manifest)),
            *(_file_set(folder, manifest) for folder, manifest in tables.items()),
        ],
        "recordSet": [
            *(_records(folder, manifest) for folder, manifest in tables.items()),
            *(_classes(manifest) for manifest in by_config.values() if manifest.class_names),
        ],
    }
    return {key: value for key, value in document.items() if value}


def _checked_date(text: str) -> str:
    """Readers refuse the whole document for a date that they cannot read."""
    with contextlib.suppress(ValueError, OverflowError):
        isoparse(text)  # as mlcroissant does
        return text
    for form in ("%Y-%m-%d", "%Y-%m"):  # without leading zeros
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(text, form).strftime(form)
    raise KilnError(
        f"date_published: {text!r} is no date. Write it as 2024-05-31, 2024-05, 2024 or "
        "2024-05-31T12:00:00."
    )


def _id(*parts: str | None) -> str:
    return quote("/".join(filter(None, parts)))


def _files(folder: str, manifest: Manifest) -> Iterator[Json]:
    for name, facts in manifest.files.items():
        yield {
            "@type": "cr:FileObject",
            "@id": _id(folder, name),
            "name": Path(name).name,
            "contentUrl": f"{folder}/{name}",
            "contentSize": f"{facts['size']} B",
            "encodingFormat": _MEDIA_TYPES.get(Path(name).suffix, "application/octet-stream"),
            "sha256": facts["sha256"],
        }


def _file_set(folder: str, manifest: Manifest) -> Json:
    return {
        "@type": "cr:FileSet",
        "@id": _id(folder, "all.shards"),
        "encodingFormat": _PARQUET,
        "includes": f"{folder}/{manifest.split_id.split}-*.parquet",
    }


def _records(folder: str, manifest: Manifest) -> Json:
    name = _id(manifest.split_id.config, manifest.split_id.split)
    fields = (
        _field(f"{name}/{_id(column)}", column, field, _id(folder, "all.shards"))
        for column, field in manifest.schema.items()
    )
    return {
        "@type": "cr:RecordSet",
        "@id": name,
        "name": name,
        "description": f"{manifest.samples:,} records.",
        "field": [field for field in fields if field],
    }


def _field(identifier: str, column: str, field: Field, file_set: str) -> Json | None:
    """None for lists of lists of images, which Croissant has no way to take out of a column."""
    from datakiln.formats.parquet import layout, messages

    source: Json = {"fileSet": {"@id": file_set}, "extract": {"column": column}}
    entry: Json = {"@type": "cr:Field", "@id": identifier, "name": column, "source": source}
    if axes := layout.axes(field):
        entry |= {"isArray": True, "arrayShape": ",".join(str(size or -1) for size in axes)}
    if key := messages.key_of(column, field):
        source |= {"extract": {"column": messages.column_of(column, field)}}
        source["transform"], entry["repeated"] = {"jsonPath": key}, True
    if layout.stored_as_image(field):
        source["transform"] = {"jsonPath": "bytes"}
        if field.depth:  # deprecated, but mlcroissant 1.1 reads no list of images without it
            entry["repeated"] = True
        return entry | {"dataType": "sc:ImageObject"} if field.depth < 2 else None
    return entry | {"dataType": _data_type(field.dtype)}


def _data_type(dtype: str) -> str:
    if number := re.fullmatch(r"(u?)(int|float)(\d+)", dtype):
        return f"cr:{number[1].upper()}{number[2].title()}{number[3]}"
    return "sc:Boolean" if dtype == "bool" else "sc:Text"


def _classes(manifest: Manifest) -> Json:
    name = _id(manifest.split_id.config, "label.classes")
    label, text = f"{name}/label", f"{name}/name"
    return {
        "@type": "cr:RecordSet",
        "@id": name,
        "name": name,
        "description": "The name of each value of `label`. A label of -1 means no class.",
        "dataType": "sc:Enumeration",
        "key": {"@id": label},
        "field": [
            {"@type": "cr:Field", "@id": label, "name": "label", "dataType": "sc:Integer"},
            {"@type": "cr:Field", "@id": text, "name": "name", "dataType": "sc:Text"},
        ],
        "data": [{label: k, text: each} for k, each in enumerate(manifest.class_names or ())],
    }
