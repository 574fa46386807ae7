"""`decontaminate`: removes the samples that share a run of words with an exam."""

from collections.abc import Iterator, Sequence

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


class Exams:
    """The items of the datasets that `decontaminate` names."""

    def __init__(self, options: Decontaminate) -> None:
        self._options, self._runs = options, Runs()
        self._names: list[str] = []
        self.has_seen_text = False
        """Whether any sample that was checked had text."""
        for each in options.upstream:
            data = Dataset([each.folder])
            fields, names = self._fields(each.dataset, data.schema), sample_names(each.folder)
            roles = [f"{group}/role" for group in chats.conversations_in(data.schema)]
            for some in slices(len(data), 4096):
                batch = data.read(range(some.start, some.stop), list({*fields, *roles}))
                for row, name in enumerate(names[some]):
                    self._add(f"{name} of {each.dataset}", batch, row, fields, data.schema)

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
            own = columns.flatten([batch[field][row]], schema[field].depth)[0]
            group, _, key = field.rpartition("/")
            if key == "content" and f"{group}/role" in batch:
                turns = list(zip(batch[f"{group}/role"][row], own, strict=False))
                own = [text for role, text in turns if role not in ("system", "developer")]
                questions += [text for role, text in turns if role == "user"][:1]
            elif field.lower() in _QUESTIONS:
                questions += own[:1]
            texts += own
        item, length = len(self._names), self._options.words
        self._names.append(name)
        self._runs.add(item, words_of("\n".join(texts)).split(), length)
        if len(texts) > 1:
            self._runs.add(item, words_of((questions or [max(texts, key=len)])[0]).split(), length)

    def remove_from(self, split: SourceSplit) -> None:
        """Checks the samples as the user's functions leave them, up to any `flat_map`."""
        steps, count = split.steps, split.steps.mapped
        schema, reasons = steps.schemas[count], {}
        if not (fields := _text_fields(schema)):
            return
        self.has_seen_text = True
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


def texts_of(batch: Batch, fields: Sequence[str], schema: Schema) -> Iterator[str]:
    """All the text of each row."""
    for values in zip(*(batch[name] for name in fields), strict=True):
        each = zip(values, fields, strict=True)
        yield "\n".join(t for v, name in each for t in columns.flatten([v], schema[name].depth)[0])
