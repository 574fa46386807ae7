"""Episodes: what the agent was told and saw, and its rewards, actions and states over time."""

import re

from datakiln.core.errors import plural
from datakiln.core.schema import Record
from datakiln.reports.figures import arrays, pictures, video
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import MUTED, SMALL, STRONG
from datakiln.reports.figures.subject import Subject

_EPISODES = 3
_PLOTS = 4
# The names that RLDS gives to the parts of a step.
_TOPICS = ("reward", "action", "observation|state")
_BOOKKEEPING = "is_(first|last|terminal)|discount|embedding|terminate"


def _steps(subject: Subject) -> list[str]:
    return [name for name, field in subject.schema.items() if field.meta.get("episode")]


def suits(subject: Subject) -> bool:
    return bool(_steps(subject))


def draw(page: Page, subject: Subject) -> None:
    steps, schema = _steps(subject), subject.schema
    cameras = [n for n in pictures.image_fields(subject) if n in steps and schema[n].depth][:2]
    texts = [name for name in steps if schema[name].kind == "text"]
    texts = sorted(texts, key=lambda name: "instruction" not in name)[:1]
    numbers = [name for name in subject.fields("tensor", "label") if name in steps]
    signals = _signals([name for name in numbers if name not in cameras])
    count = _EPISODES - 1 if len(cameras) > 1 else _EPISODES
    records = subject.records(range(count), [steps[0], *cameras, *texts, *signals])
    page.heading("Episodes", subject.sample_note(len(records)))
    for index, record in enumerate(records):
        _title(page, f"Episode {index + 1}", record, steps[0], texts, subject)
        for name in cameras:
            video.strip(page, pictures.leaves(record[name], schema[name].depth), name, schema[name])
        if signals:
            boxes = page.row(130, gap=12).columns(max(len(signals), 2))
            for box, name in zip(boxes, signals, strict=False):
                arrays.plot(page, box, name.partition("/")[2], arrays.stack(record[name]), "step")


def _signals(names: list[str]) -> list[str]:
    """One field on each topic, then whatever else there is room for."""
    names = [name for name in names if not re.search(_BOOKKEEPING, name)] or names
    firsts = [next((name for name in names if re.search(t, name)), None) for t in _TOPICS]
    return list(dict.fromkeys(filter(None, [*firsts, *names])))[:_PLOTS]


def _title(
    page: Page, title: str, record: Record, step: str, texts: list[str], subject: Subject
) -> None:
    box = page.row(STRONG.line + 6)
    said = [pictures.leaves(record[name], subject.schema[name].depth) for name in texts]
    facts = [plural(len(record[step]), "step"), *(lines[0] for lines in said if lines and lines[0])]
    left = page.text(box.x, box.y, title, STRONG).right + 12
    page.text(left, box.y + 1, " · ".join(facts), SMALL, MUTED, box.right - left)
