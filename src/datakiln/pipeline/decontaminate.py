"""`decontaminate`: removes the samples that share a run of words with an exam."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from datakiln.config.language import Decontaminate
from datakiln.core import chats, columns
from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.schema import Batch, Schema
from datakiln.core.system.progress import Progress
from datakiln.core.work import ROW
from datakiln.pipeline.rows import runs, slices
from datakiln.pipeline.samples import sample_names
from datakiln.pipeline.source_split import SourceSplit
from datakiln.pipeline.word_runs import Runs, words_of
from datakiln.reader.dataset import Dataset

REASON = "matches the item "
"""How the reason of each removal starts."""
_QUESTIONS = ("text", "question", "prompt", "problem", "instruction", "query")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
"""Of JSON. A call's arguments are often JSON within JSON, with twice the backslashes."""


class Exams:
    """The items of the datasets that `decontaminate` names."""

    def __init__(self, options: Decontaminate) -> None:
        self._options, self._runs = options, Runs()
        self._names: list[str] = []
        self.has_seen_text = False
        """Whether any sample that was checked had text."""
        unknown = set(options.fields or ())
        for each in options.upstream:
            data = Dataset([each.folder])
            unknown -= {*data.schema, *(name.partition("/")[0] for name in data.schema)}
            kept = [] if options.fields else _kept_fields(data.schema)
            fields, names = self._fields(each.dataset, data.schema), sample_names(each.folder)
            roles = [f"{group}/role" for group in chats.conversations_in(data.schema)]
            for some in slices(len(data), 4096):
                batch = data.read(range(some.start, some.stop), list({*fields, *roles, *kept}))
                for row, name in enumerate(names[some]):
                    self._add(f"{name} of {each.dataset}", batch, row, fields, data.schema)
                    self._add_runs_of(batch, row, kept, data.schema)
        if unknown:
            raise KilnError(
                f"`decontaminate.fields` names {abridge(sorted(unknown))}, which "
                f"{abridge(options.against)} cannot give. Correct it, or `keep` that column."
            )

    def _fields(self, dataset: str, schema: Schema) -> list[str]:
        chosen, texts = self._options.fields, _text_fields(schema)
        if chosen:
            texts = [
                name
                for name, field in schema.items()
                if field.dtype == "str" and (name in chosen or name.partition("/")[0] in chosen)
            ]
        if not texts:
            what = abridge(chosen) if chosen else "text"
            raise KilnError(
                f"decontaminate: {dataset} has no {what} to look for, only "
                f"{abridge(list(schema))}. Name a dataset of texts that is not packed."
            )
        return texts

    def _add(self, name: str, batch: Batch, row: int, fields: list[str], schema: Schema) -> None:
        """A short answer such as "yes" is no item of its own, but a short question is."""
        texts, questions = [], []
        for field in fields:
            own = _texts(batch[field][row], field, schema)
            group, _, key = field.rpartition("/")
            if key == "content" and f"{group}/role" in batch:
                turns = list(zip(batch[f"{group}/role"][row], own, strict=False))
                own = [text for role, text in turns if role not in chats.SYSTEM_ROLES]
                questions += [text for role, text in turns if role == "user"][:1]
            elif field.lower() in _QUESTIONS:
                questions += own[:1]
            texts += own
        item, length = len(self._names), self._options.words
        self._names.append(name)
        self._runs.add(item, words_of("\n".join(texts)).split(), length)
        for question in questions or [max(texts, key=len)] if len(texts) > 1 else ():
            self._runs.add(item, words_of(question).split(), length)

    def _add_runs_of(self, batch: Batch, row: int, fields: list[str], schema: Schema) -> None:
        """To the last item. A kept column may be its solution, or only a name, which is short."""
        length = self._options.words
        for field in fields:
            words = words_of("\n".join(_texts(batch[field][row], field, schema))).split()
            if len(words) >= length:
                self._runs.add(len(self._names) - 1, words, length)

    def remove_from(self, split: SourceSplit) -> None:
        """Checks the samples as the user's functions leave them, up to any `flat_map`."""
        steps, count = split.steps, split.steps.mapped
        schema, reasons = steps.schemas[count], {}
        if not (fields := _text_fields(schema) + _kept_fields(schema)):
            return
        self.has_seen_text |= bool(_text_fields(schema))
        fields += [name for name in schema if name.endswith("/other") and _is_json(name, schema)]
        progress = Progress(f"decontaminating {split.name}", len(split.rows))
        for run in runs(split.table.loaded_sizes(split.rows, steps.schemas[: count + 1])):
            batch = steps.make(split.rows[run], steps.work(), count)
            if columns.count(batch):
                for at, item in self._runs.find(list(texts_of(batch, fields, schema))).items():
                    reasons[int(batch[ROW][at])] = REASON + self._names[item]
            progress.advance(run.stop - run.start)
        steps.save(use=True)
        total = len(split.rows)
        split.remove(reasons)
        if not len(split.rows):
            raise KilnError(
                f"decontaminate leaves nothing of the {plural(total, 'sample')} of {split.name}. "
                f"The first {reasons[min(reasons)]}. If they share only an instruction, name the "
                "exam's own text in `decontaminate.fields`, or raise `words`."
            )


def _text_fields(schema: Schema) -> list[str]:
    return [
        name
        for name, field in schema.items()
        if field.dtype == "str" and field.role != "identifier" and name != chats.TOOLS
        if not (name.endswith("/role") or (chats.is_chat_field(field) and field.role != "content"))
    ]


def _kept_fields(schema: Schema) -> list[str]:
    """The columns of `keep` count as identifiers, whatever they say."""
    return [
        n for n, f in schema.items() if (f.dtype, f.role) == ("str", "identifier") and n != "path"
    ]


def _is_json(name: str, schema: Schema) -> bool:
    return chats.is_chat_field(schema[name]) and name.partition("/")[2] in chats.JSON_KEYS


def _texts(value: Any, name: str, schema: Schema) -> list[str]:
    texts = list(columns.flatten([value], schema[name].depth)[0])
    return [_ESCAPE.sub(_unescaped, text) for text in texts] if _is_json(name, schema) else texts


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)).encode(errors="replace").decode() if escape[1] else " "


def texts_of(batch: Batch, fields: Sequence[str], schema: Schema) -> Iterator[str]:
    """All the text of each row."""
    for values in zip(*(batch[name] for name in fields), strict=True):
        each = zip(values, fields, strict=True)
        yield "\n".join(t for v, name in each for t in _texts(v, name, schema))
