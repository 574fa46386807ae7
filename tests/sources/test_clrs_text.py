import functools
import itertools
import json

import numpy as np
import pytest
import yaml

from datakiln import clrs
from datakiln.clrs.task import Task, make_sampler
from datakiln.clrs.text import Prompts
from datakiln.core.errors import KilnError
from tests.clrs.manual import example

pytestmark = pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")  # in dm-clrs

SORTS_ITS_KEYS = {
    *("activity_selector", "task_scheduling", "graham_scan"),
    *("dijkstra", "mst_prim", "mst_kruskal"),
}


def configure(project, **options):
    splits = {"train": {"samples": 3, "length": 4, "seed": 0}}
    defaults = {"source": "clrs_text", "algorithms": "bfs", "splits": splits, "formats": ["npz"]}
    return project.configure(datasets={"d": defaults | options})


def prompts(algorithm, length, hints, decimals=3):
    return Prompts(Task(algorithm, make_sampler(algorithm, {}), [length], hints, decimals))


def expected(reference, algorithm, length, seed, decimals, count, **options):
    """dm-clrs's pairs, by whether they have hints."""
    from clrs._src.clrs_text.clrs_utils import format_clrs_example

    options |= {"length": length, "seed": seed, "truncate_decimals": decimals}
    sampler, _ = reference.build_sampler(algorithm, -1, track_max_steps=False, **options)
    samples = [sampler.next(1) for _ in range(count)]
    return {h: [format_clrs_example(algorithm, s, h) for s in samples] for h in (False, True)}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", clrs.SPECS)
def test_the_strings_are_the_references(reference, monkeypatch, algorithm):
    if algorithm in SORTS_ITS_KEYS:  # whose ties NumPy breaks as the processor likes
        monkeypatch.setattr(np, "argsort", functools.partial(np.argsort, kind="stable"))
    shortest = make_sampler(algorithm, {}).shortest()
    cases = (shortest, 0, 3, 3), (5, 1, 1, 10), (8, 35, 2, 4), (11, 81, 3, 2), (6, 94, 7, 2)
    for length, seed, decimals, count in cases:
        for hints, pairs in expected(reference, algorithm, length, seed, decimals, count).items():
            ours = prompts(algorithm, length, hints, decimals).sample(length, seed)
            assert list(itertools.islice(ours, count)) == pairs


@pytest.mark.slow
def test_a_split_holds_the_references_strings_length_by_length(project, reference):
    splits = {"train": {"samples": 3, "length": [6, 4], "seed": 9}}
    options = {"algorithms": "dag_shortest_paths", "sampler": {"all": {"low": -1}}}
    configure(project, splits=splits, hints=True, decimals=2, **options).build("d_train")
    assert [(r["length"], r["question"], r["answer"]) for r in project.open("d")] == [
        (length, *pair)
        for length in (6, 4)
        for pair in expected(reference, "dag_shortest_paths", length, 9, 2, 3, low=-1)[True]
    ]


def test_of_equal_keys_the_earlier_comes_first():
    pairs = prompts("task_scheduling", 20, hints=True, decimals=1).sample(20, seed=0)
    question, answer = next(pairs)
    weights = [float(word) for word in question.split("w: [")[1].split("]")[0].split()]
    steps = np.array([step.strip("[]\n").split() for step in answer.split(" | ")[0].split(", ")])
    chosen = steps.astype(int).argmax(axis=0)
    taken = sorted(np.flatnonzero(steps[-1] == "1"), key=chosen.__getitem__)
    assert len({weights[task] for task in taken}) < len(taken)
    assert taken == sorted(taken, key=lambda task: (-weights[task], task))


@pytest.mark.slow
def test_the_manuals_config_gives_its_example_and_the_audit_finds_the_repeats(project):
    project.configure(**yaml.safe_load(example("yaml", "clrs_text"))).build("all")
    record = project.open("prompts", "train", config="insertion_sort")[0]
    assert record["question"] + record["answer"] == example("", "initial_trace") + "\n"
    train, test = (project.open("prompts", split, config="bfs") for split in ("train", "test"))
    assert "Markeeva" in train.manifests[0].about["citation"]
    seen = {record["question"] for record in train}
    findings = json.loads((project.results / "prompts/audit.json").read_text())["findings"]
    leaks = [f for f in findings if f["check"] == "leakage"]
    assert [(f["config"], f["count"]) for f in leaks] == [
        ("bfs", sum(record["question"] in seen for record in test))
    ]


@pytest.mark.slow
def test_tokenize_takes_the_question(project):
    (project.root / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nbfs\n:\ns")
    configure(project, tokenize={"tokenizer": "vocab.txt", "max_length": 5}).build("d_train")
    assert project.open("d")[0]["input_ids"].tolist() == [2, 4, 5, 6, 3]


def test_decimals_are_in_the_recipe(project):
    configure(project, algorithms="minimum").build("d_train")
    assert "0.548 " in project.open("d")[0]["question"]
    configure(project, algorithms="minimum", decimals=1).build("d_train")
    assert "0.5 " in project.open("d")[0]["question"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": {"train": {"samples": 1, "length": 4}}}, "seed"),
        ({"splits": {"a": {"samples": 1, "length": [4, 4], "seed": 0}}}, "each length once"),
        ({"splits": {"train": {"samples": 1, "length": 1, "seed": 0}}}, "cannot take length 1"),
        ({"splits": {"train": {"samples": 1, "length": 10**6, "seed": 0}}}, r"[\d.]+ [GT]B"),
        ({"decimals": 0}, "decimals"),
        ({"algorithms": "bsf"}, "did you mean bfs"),
    ],
)
def test_config_errors_give_the_cure(project, options, message):
    with pytest.raises(KilnError, match=message):
        configure(project, **options).build("d")


def test_text_is_not_read_as_batches_of_hints(project):
    configure(project).build("d_train")
    with pytest.raises(KilnError, match="not built by `source: clrs`"):
        clrs.create_dataset(project.results / "d", "bfs", "train", 1)


@pytest.mark.parametrize("algorithm", clrs.SPECS)
def test_estimates_are_near_the_truth(algorithm):
    writer = prompts(algorithm, 24, hints=True)
    longest = max(len(q + a) for q, a in itertools.islice(writer.sample(24, 0), 6))
    assert 0.6 < writer.characters(24) / longest < 5
