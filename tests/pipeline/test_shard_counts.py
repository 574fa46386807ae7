"""How many shards a split has under `stable`."""

import shutil
from pathlib import Path

from datakiln.pipeline import shard_counts, stable
from tests.tools.pictures import noise, save
from tests.tools.samples import notes, write_notes


def count(project, name):
    project.build(f"{name}_train")
    return len(project.open(name).manifests[0].shards)


def test_a_small_split_gets_few_and_a_large_one_all(project):
    for n in range(81):
        save(f"photos/{n}.png", noise((4, 4, 3), n))
    write_notes(Path("notes.csv"), 20_000)
    photos = {"source": "images", "path": "photos", "stable": True}
    project.configure(datasets={"photos": photos, "notes": notes(stable=True)})
    assert (count(project, "photos"), count(project, "notes")) == (2, 32)


def test_the_number_stays_as_it_grows_by_the_lock_file_or_by_the_built_split(project):
    project.configure(datasets={"notes": notes(stable=True, lock="notes.lock")})
    for rows, gone in ((700, None), (3000, "results"), (4000, "notes.lock")):
        write_notes(Path("notes.csv"), rows)
        if gone:
            (shutil.rmtree if gone == "results" else Path.unlink)(Path(gone))
        assert count(project, "notes") == 2


def test_a_split_of_the_release_that_gave_all_32_keeps_them(project, monkeypatch):
    write_notes(Path("notes.csv"), 300)
    project.configure(datasets={"notes": notes(stable=True)})
    with monkeypatch.context() as patch:  # as that release noted no number
        patch.setattr(shard_counts, "_for_its_size", lambda *_: 32)
        patch.setattr(stable, "COUNT", "something else")
        assert count(project, "notes") == 32
    Path("results/notes/datakiln.lock").unlink()
    write_notes(Path("notes.csv"), 301)
    assert count(project, "notes") == 32
