import numpy as np
import pytest

from datakiln.clrs import generate
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task, make_sampler
from datakiln.reports.figures.draw import compose
from datakiln.reports.figures.page import WIDTH
from datakiln.reports.figures.subject import Subject


def page_of(algorithm, lengths, hints=True, **options):
    recipe = Task(algorithm, make_sampler(algorithm, options), lengths, hints)
    (runs,) = generate.batches(recipe, samples=len(lengths), seed=1)
    schema = recipe.schema(max(run.steps for run in runs))
    return compose(Subject.of_batch("clrs", schema, generate.pack(recipe, runs), config=algorithm))


def panels(page):
    return [text.split()[0] for text, _ in page.texts if text.startswith(("In", "Step ", "Out"))]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("algorithm", PROBLEMS)
def test_each_algorithm_shows_a_run_at_any_size(algorithm):
    for lengths in [make_sampler(algorithm, {}).shortest()], [5, 16], [32]:
        page = page_of(algorithm, lengths)
        first, *steps, last = panels(page)
        assert (first, set(steps), last) == ("Input", {"Step"}, "Output")
        assert all(box.x >= 0 and box.right <= WIDTH for _, box in page.texts)
    assert panels(page_of(algorithm, [8], hints=False)) == ["Input", "Output"]


@pytest.mark.parametrize("algorithm", ["dijkstra", "dfs", "floyd_warshall", "mst_kruskal"])
def test_a_graph_without_edges_is_drawn(algorithm):
    assert page_of(algorithm, [6], p=0).png().startswith(b"\x89PNG")


def test_the_output_panel_shows_the_keys_in_order():
    texts = [text for text, _ in page_of("heapsort", [9]).texts]
    shown = texts[texts.index("Output") + 1 :][:9]
    assert shown == [str(node) for node in np.random.RandomState(1).uniform(size=9).argsort()]


def test_figures_need_only_the_compact_training_split(project):
    config = {"source": "clrs", "algorithms": ["bfs", "minimum"], "formats": ["npz", "tfds"]}
    project.configure(datasets={"clrs": config})
    project.build("all_figures")
    assert (project.results / "figures/clrs-bfs.png").is_file()
    assert (project.results / "figures/clrs-minimum.png").is_file()
    assert not list(project.results.rglob("*.tfrecord*"))
    assert {path.parent.name for path in project.results.rglob("*.npz")} == {"train"}
