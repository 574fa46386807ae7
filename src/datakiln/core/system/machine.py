"""The cores and the memory that this process may use. A container often has less than its host."""

import functools
import math
import os
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")


@functools.cache
def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(allowed or 1, math.ceil(quota[0] / quota[1])) if quota else allowed or 1


@functools.cache
def memory() -> int:
    """In bytes."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *_numbers("memory.max"), *_numbers("memory/memory.limit_in_bytes")])


@functools.cache
def keep_freed_memory() -> None:
    """Allocate and free one large block, which is never touched.

    glibc keeps free memory of up to twice the largest block, below 32 MB, that it has seen freed.
    Short of that, it gives the pages of decoded images back to the kernel and asks for them again,
    which takes up to a fifth of the time.
    """
    bytes(31 << 20)


def _numbers(*names: str) -> list[int]:
    """A limit of cgroups v2 or v1. Nothing if it is absent, or is `max` or -1, which mean none."""
    try:
        words = [word for name in names for word in (_GROUPS / name).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(map(str.isdecimal, words)) else []
