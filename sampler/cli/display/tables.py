"""How amounts, functions and labels are written in the tables of every command."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stillframe.sampler.model.analysis import CALLEE, CALLER, Focus, Function
from stillframe.sampler.model.data import ProfileData, Values
from stillframe.sampler.model.frames import short_path
from stillframe.sampler.model.native import abbreviated, library_name, unnamed_start
from stillframe.sampler.model.text import MAX_NAME, elided, printable, shortened
from stillframe.sampler.model.units import base_of

_QUANTITIES = {
    "cpu": "CPU time",
    "wall": "wall time",
    "inuse_space": "live memory",
    "peak_space": "memory at the peak",
    "peak_objects": "objects at the peak",
    "held_space": "held memory",
    "held_objects": "held objects",
    "alloc_space": "allocations",
}
_ABI_TAG = re.compile(r"\.cpython-[\w-]+\.so\b")  # most of the length of an extension module's name
MAX_GROUPS = 20
HEADINGS = {"": "function", CALLER: "called by", CALLEE: "calls"}  # for each role of a function


class Shape(NamedTuple):
    """Which rows a table has, and in what order."""

    by: Sequence[str]
    by_total: bool = False
    focus: Focus | None = None

    @property
    def roles(self) -> list[str]:
        return [*HEADINGS] if self.focus else [""]


def share(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.1%}"


def quantity_of(profile: ProfileData) -> str:
    name, unit = profile.value_types[profile.main]
    words = name.replace("inuse_", "live ")
    is_plain = base_of(unit)[0] in ("count", "nanoseconds", "bytes")
    return _QUANTITIES.get(name) or printable(words if is_plain else f"{words} ({unit})")


def place_of(function: Function) -> str:
    if function.is_native:
        return shortened(library_name(function.file))
    path = short_path(function.file).removeprefix(os.getcwd() + "/")
    line = f":{function.line}" if function.line else ""
    return printable(path if len(path) <= MAX_NAME else "…" + path[-MAX_NAME:]) + line


def bare_name_of(function: Function, width: int = MAX_NAME) -> str:
    return printable(abbreviated(function.name, width)) if function.is_native else shortened(function.name, width)


def name_of(function: Function) -> str:
    return bare_name_of(function) + f" ({place_of(function)})" * _needs_place(function)


def short_name_of(function: Function, width: int, names: Mapping[str, str]) -> str:
    """The name, with its file as `file_names` has it. Each of the two is at most `width` long."""
    if function.is_native:
        name, file = (_ABI_TAG.sub(".*.so", each) for each in (function.name, library_name(function.file)))
        function = function._replace(name=name)
    else:
        file = names[function.file]
    place = elided(file, width) + f":{function.line}" * bool(function.line)
    return bare_name_of(function, width) + f" ({place})" * _needs_place(function)


def _needs_place(function: Function) -> bool:
    """The name of a native function with no symbol says which library it is in."""
    return bool(function.file) and not (function.is_native and unnamed_start(function.name) is not None)


def group_name(keys: Sequence[str], values: Values) -> str:
    return ", ".join(
        f"(no {shortened(key)})" if value is None else f"{shortened(key)}={elided(value)}"
        for key, value in zip(keys, values, strict=True)
    )


def group_json(keys: Sequence[str], values: Values) -> dict[str, object]:
    """`label` is the value of the last key, and with several keys `labels` has them all."""
    head: dict[str, object] = {"label": values[-1] if values else None}
    return head | ({"labels": dict(zip(keys, values, strict=True))} if values[1:] else {})
