"""The C is in layers, as the Python is. These tests are its import contracts."""

import re
import subprocess
from graphlib import TopologicalSorter

from tests.harness import ROOT, tool

C = ROOT / "attach/c"
MAY_INCLUDE = {
    "walk": (),
    "walk/unwind": ("walk",),
    "unwinder": ("walk/unwind",),
    "probe": ("walk", "walk/unwind"),
    "probe/hooks": ("walk", "probe"),
    "holders": ("walk",),
    "kernel": ("walk",),
    "helper/state": ("walk", "walk/unwind", "kernel"),
    "helper/python": ("walk", "kernel", "helper/state"),
    "helper/samples": ("walk", "walk/unwind", "kernel", "helper/state", "helper/python"),
    "helper": ("walk", "kernel", "helper/state", "helper/python", "helper/samples"),
}
# The walker may allocate, compare, parse a number and read a clock. It may not open, read or stop anything.
WALKER_NEEDS = re.compile(r"(mem|str)[a-z]+|realloc|free|abort|clock_gettime|log|expm1|_.*")


def includes():
    """What each module includes. A module is a header and its source, named without a suffix."""
    graph = {}
    for path in C.rglob("*.[ch]"):
        module = path.relative_to(C).with_suffix("")
        names = re.findall(r'#include "(.*)\.h"', path.read_text())
        found = {(C / name if "/" in name else path.parent / name).relative_to(C) for name in names}
        graph.setdefault(module, set()).update(found - {module})
    return graph


def test_a_room_includes_only_the_rooms_below_it():
    graph = includes()
    assert {str(module.parent) for module in graph} == set(MAY_INCLUDE)
    for module, included in graph.items():
        assert {str(each.parent) for each in included} <= {str(module.parent), *MAY_INCLUDE[str(module.parent)]}, module


def test_no_modules_include_each_other_even_through_others():
    graph = includes()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_walker_builds_alone_has_no_globals_and_touches_no_process(tmp_path):
    command = [
        tool("cc"),
        "-D_GNU_SOURCE",
        f"-I{C}",
        "-fno-pie",
        "-r",
        *(C / "walk").rglob("*.c"),
        "-o",
        tmp_path / "walker.o",
    ]
    subprocess.run(command, check=True)
    listing = subprocess.check_output([tool("nm"), "--portability", tmp_path / "walker.o"], text=True)
    kinds = dict(line.split()[:2] for line in listing.splitlines())
    assert kinds["labels_read"] == "T"
    assert [name for name, kind in kinds.items() if kind in "bBdDC"] == []
    assert [name for name, kind in kinds.items() if kind == "U" and not WALKER_NEEDS.fullmatch(name)] == []
