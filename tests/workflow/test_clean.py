import pytest

from datakiln import KilnError
from datakiln.config import load_config
from datakiln.pipeline.verify import verify
from datakiln.workflow.clean import clean
from tests.tools.project import tree
from tests.tools.samples import notes, write_notes


@pytest.mark.slow
def test_clean_removes_only_what_was_built(project):
    write_notes(project.root / "notes.csv")
    options = notes(formats=["tfds", "npz"], audit={"fail_on": ["leakage"]}, kubeflow=True)
    project.configure(datasets={"other": notes()}).build()
    before = tree(project.results)
    project.configure(datasets={"notes": options, "other": notes()}).build()
    mine = ["notes/npz/train/README", "notes/splits/mine.json", "figures/notes-mine.png"]
    for name in mine:
        (project.results / name).write_text("{}")
    assert project.datakiln("clean", "notes").ok
    assert {name for name, digest in tree(project.results).items() - before.items() if digest} == {
        *mine
    }
    assert before.items() <= tree(project.results).items()


def test_a_dataset_that_left_the_config_can_be_cleaned_and_no_other_folder(built):
    built.configure(datasets={})
    with pytest.raises(KilnError, match="did you mean notes"):
        clean(load_config(), "../notes")
    clean(load_config(), "notes")
    assert set(tree(built.results)) == {".lock"}


@pytest.mark.parametrize("by", ["clean", "pruning"])
def test_a_user_s_file_beside_a_manifest_outlasts_its_split(project, by):
    write_notes(project.root / "notes.csv")
    split = project.results / "notes/webdataset/train"
    for text in ("first", "second"):
        project.configure(datasets={"notes": notes(formats=["webdataset"])}).build("notes_train")
        (split / "__meta__/README").write_text(text)
        (split / "__meta__/damaged.json").write_text("{}")
        if by == "clean":
            clean(load_config(), "notes")
        project.configure(datasets={"notes": notes(formats=["npz"])}).build()
        assert "is intact" in verify(project.results)
    left = {str(p.relative_to(split)): p.read_text() for p in split.rglob("*") if p.is_file()}
    assert left == {"__meta__.kept-1/README": "first", "__meta__.kept-2/README": "second"}
