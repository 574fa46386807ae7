import pytest

from datakiln.core.system import machine

V2 = {"cpu.max": "50000 100000", "memory.max": "1000000"}
V1 = {
    "cpu/cpu.cfs_quota_us": "100000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "1000000",
}
NONE = {"cpu.max": "max 100000", "memory.max": "max"}


@pytest.mark.parametrize(("files", "cores"), [(V2, 1), (V1, 1), (NONE, 8)])
def test_a_container_s_limits_count(tmp_path, monkeypatch, files, cores):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    assert machine.cores.__wrapped__() == cores
    assert (machine.memory.__wrapped__() == 1_000_000) == (files is not NONE)
