"""The algorithms, by family.

Each is a function named as in `specs.PROBLEMS`. It takes a `Trace` and what its sampler draws, and
returns its outputs by name. The moments at which it records a step are part of the benchmark.
"""

import functools
from collections.abc import Callable

from datakiln.clrs.algorithms import (
    depth_first,
    dynamic_programming,
    geometry,
    graphs,
    greedy,
    searching,
    sorting,
    strings,
)
from datakiln.clrs.trace import Outputs

_FAMILIES = depth_first, dynamic_programming, geometry, graphs, greedy, searching, sorting, strings


@functools.cache
def named(name: str) -> Callable[..., Outputs]:
    family = next(family for family in _FAMILIES if hasattr(family, name))
    algorithm: Callable[..., Outputs] = getattr(family, name)
    return algorithm
