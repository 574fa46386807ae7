import errno
import os

import pytest

from datakiln.core.system import store


@pytest.fixture(params=["one step", "two steps"])
def folders(tmp_path, monkeypatch, request):
    if request.param == "two steps":
        monkeypatch.setattr(store, "_exchange", lambda *_: False)
    old, new = tmp_path / "npz/train", tmp_path / ".work/new"
    for folder in (old, new):
        folder.mkdir(parents=True)
        (folder / "shard").write_text(folder.name)
    return old, new


def test_a_shard_that_a_reader_has_open_on_nfs_does_not_fail_the_swap(folders, tmp_path):
    def unlink_as_nfs(name, *, dir_fd):
        if name.startswith(".nfs"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        os.rename(name, ".nfs0001", src_dir_fd=dir_fd, dst_dir_fd=dir_fd)

    old, new = folders
    with pytest.MonkeyPatch.context() as nfs:
        nfs.setattr(os, "unlink", unlink_as_nfs)
        store.swap_in(new, old, tmp_path, {"shard"})
        store.remove_tree(tmp_path / ".work")
    assert [path.read_text() for path in old.iterdir()] == ["new"]
    assert not (tmp_path / ".work").exists() and list(tmp_path.rglob(".nfs*"))
    store.remove_tree(tmp_path / ".work")
    assert os.listdir(tmp_path) == ["npz"]


def test_what_a_user_saved_at_the_last_moment_is_kept(folders, tmp_path):
    old, new = folders
    (new / "notes").write_text("as it was when the new folder was made")
    (old / "plots").mkdir()
    for name in ("notes", "plots/loss"):
        (old / name).write_text("mine")
    store.swap_in(new, old, tmp_path, {"shard"})
    found = {str(p.relative_to(old)): p.read_text() for p in old.rglob("*") if p.is_file()}
    assert found == {"shard": "new", "notes": "mine", "plots/loss": "mine"}
