import json

import jsonschema
import pytest
import yaml

from datakiln import KilnError
from datakiln.config import check_config, load_config
from datakiln.config.json_schema import config_schema
from datakiln.config.names import RULES
from tests.tools.project import ROOT

DIGITS = {"source": "sklearn", "name": "digits"}


def problems(project, text):
    (project.root / "config.yaml").write_text(text)
    with pytest.raises(KilnError) as caught:
        load_config()
    return str(caught.value)


def test_all_problems_come_at_once_with_place_and_cure(project):
    message = problems(
        project,
        """\
ouput_dir: out
datasets:
  digits:
    source: sklearn
    name: digts
    fromats: [npz]
    holdout: {val: 0.5, test: 0.5}
    shard_size: 10
    shard_size: 20
  ../up:
    source: sklaern
  all:
    source: sklearn
    name: iris
    formats: [webdatset]
    holdout: {val: 1.5, sed: 0}
    on_error: skipp
    resources: {thread: 2}
""",
    )
    for expected in [
        "line 1: ouput_dir: did you mean output_dir?",
        "not 'digts': did you mean digits?",
        "line 6: datasets.digits.fromats: did you mean formats?",
        "datasets.digits.holdout: the fractions add up to 1, which leaves no training data",
        "datasets.digits.shard_size: is given twice, on lines 8 and 9",
        "'../up' is not safe as a folder's name",
        "no source 'sklaern': did you mean sklearn?",
        "all is also a target of the workflow",
        "datasets.all.formats.0: no format 'webdatset': did you mean webdataset?",
        "datasets.all.holdout.val: give a fraction of train between 0 and 1",
        "datasets.all.holdout.sed: did you mean seed?",
        "not 'skipp': did you mean skip?",
        "datasets.all.resources.thread: did you mean threads?",
    ]:
        assert expected in message


@pytest.mark.parametrize(
    ("datasets", "expected"),
    [
        ({"a": DIGITS, "a_train": DIGITS}, "a_train is also the split train of a"),
        ({"a_val": DIGITS, "a": DIGITS | {"holdout": {"val": 0.1}}}, "also the dataset a_val"),
        ({"a": DIGITS, "A": DIGITS}, "A is also the dataset a"),
        ({"figures": DIGITS}, "the folder of figures"),
        ({"build_split": DIGITS}, "a target of the workflow"),
        ({"a b": DIGITS}, "as in a_b"),
        ({"a": DIGITS | {"holdout": {"train": 0.8, "val": 0.2}}}, "remove its fraction"),
        ({"a": DIGITS | {"holdout": {"../x": 0.1}}}, "not safe"),
        ({"a": DIGITS | {"holdout": {"seed": 1}}}, "name a split"),
        ({"a": DIGITS | {"shards": 2, "shard_size": 5}}, "not both"),
        ({"a": DIGITS | {"shard_size": 0}}, "greater than 0"),
        ({"a": DIGITS | {"shard_size": True}}, "should be a whole number, not true"),
        ({"a": DIGITS | {"formats": []}}, "datasets.a.formats"),
        ({"a": {"source": "sklearn"}}, "datasets.a.name: is required"),
        ({"a": {"source": "coco", "path": "x"}}, "annotations: is required: add it. The "),
        ({"a": {"sorce": "sklearn"}}, "sorce: did you mean source?"),
        ({"a": {"source": ["sklearn"]}}, "no source"),
        ({"a": None}, "at least `source`"),
        (["a"], "datasets: should be a mapping"),
        (
            {"a": {"source": "torchvision", "name": "MNIST", "holdout": {"test": 0.1}}},
            "has its own test split",
        ),
    ],
)
def test_a_problem_is_named(datasets, expected):
    with pytest.raises(KilnError) as caught:
        check_config({"datasets": datasets})
    assert expected in str(caught.value)


def test_broken_yaml_gives_its_line(project):
    assert "config.yaml, line 3" in problems(project, "datasets:\n  a:\n\tsource: sklearn\n")


def test_what_pasting_leaves_behind_is_named(project):
    assert "Line 2 has a no-break space" in problems(project, "datasets:\n  a:\xa0x\n    b: c\n")
    assert "Line 1 is a Markdown fence" in problems(project, "```yaml\ndatasets:\n```\n")


def test_an_absent_config_points_to_init(project):
    with pytest.raises(KilnError, match="datakiln init"):
        load_config()


@pytest.mark.parametrize("text", ["", "# nothing\n", "datasets:\n", "datasets: {}\n"])
def test_no_datasets_is_a_valid_config(project, text):
    (project.root / "config.yaml").write_text(text)
    assert load_config().datasets == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_reads_alike_however_it_was_saved(project, encoding):
    text = (
        "datasets:\r\n  a: &a\r\n    source: sklearn\r\n    name: digits\r\n    on_demand: yes\r\n"
        "    description: Café\r\n    license: no\r\n    holdout: {val: 1e-1}\r\n"
        "  2024: {<<: *a, name: iris}\r\n"
    )
    (project.root / "config.yaml").write_bytes(text.encode(encoding))
    first, second = load_config().datasets.values()
    assert (first.on_demand, first.description, first.license) == (True, "Café", "no")
    assert (second.name, second.source.name) == ("2024", "iris")
    assert second.holdout.sizes == {"val": 0.1}


def test_every_script_s_rule_is_a_reserved_name():
    assert {script.stem for script in (ROOT / "scripts").glob("*.py")} <= set(RULES)


@pytest.mark.slow
def test_the_json_schema_is_current_and_agrees_with_the_models():
    assert (ROOT / "config.schema.json").read_text() == config_schema(), "run: make generated"
    validator = jsonschema.Draft202012Validator(json.loads(config_schema()))
    validator.validate(yaml.safe_load((ROOT / "config.yaml").read_text()))
    assert validator.is_valid({"datasets": {"a": DIGITS | {"audit": False, "formats": "npz"}}})
    for wrong in ({"fromats": ["npz"]}, {"formats": ["zip"]}, {"name": "digts"}, {"shards": 0}):
        assert not validator.is_valid({"datasets": {"a": DIGITS | wrong}})
