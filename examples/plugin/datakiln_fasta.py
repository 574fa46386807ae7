"""A source, a step and a format for DNA sequences."""

import json

import numpy as np
import pydantic

from datakiln.plugins import Field, Format, KilnError, LocalPath, Source, Transform


class Fasta(Source):
    """The sequences of a FASTA file."""

    version = 1
    not_in_recipe = frozenset({"path"})

    path: LocalPath = pydantic.Field(description="The FASTA file.")

    def layout(self, folders):
        return {None: ("train",)}

    def inputs(self, folders, config):
        return {"sequences": self.path}

    def scan(self, scan):
        identifier = Field("text", "str", role="identifier")
        scan.declare("train", {"name": identifier, "text": Field("text", "str")})
        try:
            with open(self.path, encoding="utf-8-sig") as file:
                entries = f"\n{file.read()}".split("\n>")[1:]
        except (OSError, UnicodeError) as error:
            raise KilnError(f"cannot read {self.path}: {error}. Check `path`.") from None
        for entry in entries:
            name, _, lines = entry.partition("\n")
            if text := "".join(lines.split()):
                scan.add("train", {"name": [name], "text": [text], "_where": [name]})
            else:
                scan.reject("train", name, "it has no sequence")


class GcContent(Transform):
    """Adds `gc`, the share of the bases that are G or C."""

    version = 1
    acts_on = "text"

    at_least: float = pydantic.Field(0.0, description="Leave out sequences with a lower share.")

    def output_schema(self, schema):
        return schema | {"gc": Field("tensor", "float32", role="derived")}

    def apply(self, batch, schema, work):
        shares = [sum(map(text.upper().count, "GC")) / len(text) for text in batch["text"]]
        low = {row: "too little G and C" for row, gc in enumerate(shares) if gc < self.at_least}
        return work.leave_out(batch | {"gc": np.array(shares, np.float32)}, low)


class JsonLines(Format):
    """A line of JSON for each sample."""

    version = 1
    suffix = ".jsonl"
    read_rank = 10

    def write(self, file, schema, batches, first, scratch=None):
        for name, field in schema.items():
            if not (field.dense or field.dtype == "str"):
                raise KilnError(f"jsonl holds only texts and arrays of one shape, not {name}.")
        for batch in batches:
            for values in zip(*(batch[name] for name in schema), strict=True):
                line = json.dumps(dict(zip(schema, values, strict=True)), default=_as_list)
                file.write(f"{line}\n".encode())

    def open(self, file, schema, samples):
        return _Reader(file.read().splitlines(), schema)


def _as_list(array):
    return array.tolist()


class _Reader:
    def __init__(self, lines, schema):
        self.lines, self.schema = lines, schema
        self.nbytes = sum(map(len, lines))

    def read(self, rows, fields):
        records = [json.loads(self.lines[row]) for row in rows]
        batch = {name: [record[name] for record in records] for name in fields}
        for name in fields:
            if self.schema[name].dense:
                batch[name] = np.array(batch[name], self.schema[name].dtype)
        return batch
