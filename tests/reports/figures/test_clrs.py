import numpy as np
import pytest
import scipy.sparse.csgraph

from datakiln import clrs
from datakiln.clrs import generate
from datakiln.clrs.own import own_task
from datakiln.clrs.specs import PROBLEMS
from datakiln.clrs.task import Task, make_sampler
from datakiln.reports.figures.draw import compose
from datakiln.reports.figures.page import WIDTH
from datakiln.reports.figures.subject import Subject


def page_of(algorithm, lengths, hints=True, **options):
    if callable(algorithm):
        recipe, algorithm = own_task("mine", algorithm, options, lengths, hints), "mine"
    else:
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


def texts_of(*arguments, **options):
    return [text for text, _ in page_of(*arguments, **options).texts]


@pytest.mark.parametrize("algorithm", ["dijkstra", "bellman_ford", "dag_shortest_paths"])
@pytest.mark.parametrize("hints", [True, False])
def test_the_output_shows_the_true_distances_and_the_trees_weights(algorithm, hints):
    graph, source = make_sampler(algorithm, {"p": 0.9}).draw(np.random.RandomState(1), 11)
    distances, before = scipy.sparse.csgraph.dijkstra(graph, True, source, True)
    weights = [graph[u, v] for v, u in enumerate(before) if u >= 0]
    texts = texts_of(algorithm, [11], hints, p=0.9)
    output = texts[texts.index("Output") : texts.index("edge, wider if heavier")]
    numbers = [*distances[np.isfinite(distances)], *weights]
    assert weights
    assert sorted(text for text in output if "." in text) == sorted(f"{n:.2f}" for n in numbers)


def test_the_key_lists_only_what_is_drawn():
    meanings = {"source", "weight", "edge, wider if heavier", "in the queue"}
    assert meanings <= set(texts_of("dijkstra", [9], p=0.9))
    assert meanings & set(texts_of("dijkstra", [9], hints=False, p=0)) == {"source"}
    assert meanings & set(texts_of("bfs", [9], p=0.9)) == {"source"}
    assert "source" not in texts_of("mst_kruskal", [9], p=0.9)


def test_unreachable_differs_from_near():
    assert texts_of("floyd_warshall", [4], hints=False, p=0).count("∞") == 2 * 12
    assert not {"∞", "unreachable so far"} & set(texts_of("floyd_warshall", [4], p=1))


def test_kmp_shows_its_prefix_table():
    texts = texts_of("kmp_matcher", [16], chars=1, length_needle=4)
    last = len(texts) - texts[::-1].index("prefix table")
    assert "".join(texts[last : last + 8]) == "A0A1A2A3"


@clrs.algorithm(
    {
        "links": ("input", "edge", "mask"),
        "cost": ("input", "node", "scalar"),
        "hub": ("output", "node", "mask_one"),
        "total": ("output", "graph", "scalar"),
        "seen": ("hint", "edge", "scalar"),
        "rank": ("hint", "node", "categorical", 3),
        "i": ("hint", "node", "mask_one"),
        "phase": ("hint", "graph", "categorical", 2),
    },
    lambda rng, length: {"links": rng.rand(length, length) < 0.3, "cost": rng.rand(length)},
)
def hub(trace, links, cost):
    for i in range(len(cost)):
        done = np.arange(len(cost)) <= i
        rank = np.minimum(links.sum(axis=1) // 3, 2) * done
        trace.step(seen=links * cost * done[:, None], rank=rank, i=i, phase=i % 2)
    return {"hub": links.sum(axis=1).argmax(), "total": 12.5}


@pytest.mark.parametrize("length", [1, 8, 40])
def test_a_users_algorithm_shows_each_feature(length):
    page = page_of(hub, [length])
    texts = {text for text, _ in page.texts}
    assert {"links", "cost", "hub", "total", "12.5", "seen", "rank", "i", "phase"} <= texts
    assert page.png()
    assert panels(page_of(hub, [length], hints=False)) == ["Input", "Output"]


def test_figures_need_only_the_compact_training_split(project):
    config = {"source": "clrs", "algorithms": ["bfs", "minimum"], "formats": ["npz", "tfds"]}
    project.configure(datasets={"clrs": config})
    project.build("all_figures")
    assert (project.results / "figures/clrs-bfs.png").is_file()
    assert (project.results / "figures/clrs-minimum.png").is_file()
    assert not list(project.results.rglob("*.tfrecord*"))
    assert {path.parent.name for path in project.results.rglob("*.npz")} == {"train"}
