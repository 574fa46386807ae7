"""Episodes: what the agent was told and saw, and its rewards, actions and states over time."""

from datakiln.core.errors import plural
from datakiln.reports.figures import arrays, pictures, video
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import MUTED, SMALL, STRONG
from datakiln.reports.figures.subject import Subject

_EPISODES = 3
_PLOTS = 4


def _steps(subject: Subject) -> list[str]:
    return [name for name, field in subject.schema.items() if field.meta.get("episode")]


def suits(subject: Subject) -> bool:
    return bool(_steps(subject))


def draw(page: Page, subject: Subject) -> None:
    steps, schema = _steps(subject), subject.schema
    cameras = [n for n in pictures.image_fields(subject) if n in steps and schema[n].depth][:2]
    texts = [name for name in subject.fields("text") if name in steps][:1]
    numbers = [n for n in subject.fields("tensor", "label") if n in steps and n not in cameras]
    signals = [name for name in numbers if schema[name].role != "derived"][:_PLOTS]
    count = _EPISODES - 1 if len(cameras) > 1 else _EPISODES
    records = subject.records(range(count), [steps[0], *cameras, *texts, *signals])
    page.heading("Episodes", subject.sample_note(len(records)))
    for index, record in enumerate(records):
        said = [line for n in texts for line in pictures.leaves(record[n], schema[n].depth)[:1]]
        facts = " · ".join(filter(None, [plural(len(record[steps[0]]), "step"), *said]))
        row = page.row(STRONG.line + 6)
        left = page.text(row.x, row.y, f"Episode {index + 1}", STRONG).right + 12
        page.text(left, row.y + 1, facts, SMALL, MUTED, row.right - left)
        for name in cameras:
            video.strip(page, pictures.leaves(record[name], schema[name].depth), name, schema[name])
        if signals:
            boxes = page.row(130, gap=12).columns(max(len(signals), 2))
            for box, name in zip(boxes, signals, strict=False):
                arrays.plot(page, box, name.partition("/")[2], arrays.stack(record[name]), "step")
