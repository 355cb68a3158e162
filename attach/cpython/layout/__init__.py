"""All knowledge of CPython versions, as data. ci/generate_layouts.py writes the tables."""

import json
import os
from collections.abc import Callable
from typing import NamedTuple

from stillframe.attach.cpython.layout.fields import Layout
from stillframe.attach.errors import Unsupported

__all__ = ["SYMBOLS", "Layout", "Version", "offsets_for", "supported_versions", "table_of"]

_TABLES = os.path.join(os.path.dirname(__file__), "tables")
_MAX_OFFSET = 1 << 20
_RELEASE_CANDIDATE = 0xC  # CPython's structs do not change from this release level on

SYMBOLS = {
    "runtime": "_PyRuntime",
    "none": "_Py_NoneStruct",
    "true_object": "_Py_TrueStruct",
    "code_type": "PyCode_Type",
    "str_type": "PyUnicode_Type",
    "int_type": "PyLong_Type",
    "bool_type": "PyBool_Type",
    "float_type": "PyFloat_Type",
    "dict_type": "PyDict_Type",
    "context_type": "PyContext_Type",
    "var_type": "PyContextVar_Type",
    "member_descriptor_type": "PyMemberDescr_Type",
    "method_descriptor_type": "PyMethodDescr_Type",
    "cell_type": "PyCell_Type",
    "function_type": "PyFunction_Type",
    "builtin_type": "PyCFunction_Type",
    "builtin_method_type": "PyCMethod_Type",
    "method_type": "PyMethod_Type",
    "frame_type": "PyFrame_Type",
    "set_type": "PySet_Type",
    "coroutine_type": "PyCoro_Type",
    "generator_type": "PyGen_Type",
    "async_generator_type": "PyAsyncGen_Type",
    "generic_getattr": "PyObject_GenericGetAttr",
    "eval_function": "_PyEval_EvalFrameDefault",
}

# Fields that _Py_DebugOffsets leaves out. Each is taken to have moved as far as a neighbour that it does publish.
_NEIGHBOURS = {
    "thread_context": "thread_chunk",
    "thread_serial": "thread_chunk",
    "thread_executor": "thread_chunk",
    "thread_local_key": "thread_chunk",
    "thread_dict": "thread_pthread",
    "thread_bound": "thread_pthread",
    "thread_task": "thread_size",
    "thread_tasks": "thread_size",
    "gc_callbacks": "gc_collecting",
    "gc_youngest": "gc_collecting",
}


class Version(NamedTuple):
    hex: int  # as in sys.hexversion
    free_threaded: bool = False

    @property
    def level(self) -> int:
        return self.hex >> 4 & 0xF

    @property
    def series(self) -> str:
        return f"{self.hex >> 24}.{self.hex >> 16 & 0xFF}{'t' * self.free_threaded}"

    def __str__(self) -> str:
        level = {0xA: "a", 0xB: "b", 0xC: "rc"}.get(self.level)
        number = f"{self.hex >> 24}.{self.hex >> 16 & 0xFF}.{self.hex >> 8 & 0xFF}"
        return f"{number}{level}{self.hex & 0xF}" if level else number


def supported_versions() -> list[str]:
    names = (name.removesuffix(".json") for name in os.listdir(_TABLES))
    return sorted(names, key=lambda name: (name.endswith("t"), len(name), name))


def table_of(version: Version) -> dict[str, dict[str, int]]:
    with open(os.path.join(_TABLES, f"{version.series}.json"), "rb") as file:
        table: dict[str, dict[str, int]] = json.load(file)
    return table


def offsets_for(version: Version, read_published: Callable[[int], int]) -> dict[str, int]:
    """The version's table, corrected by what the target publishes in its _Py_DebugOffsets."""
    known = supported_versions()
    if version.series not in known or version.level < _RELEASE_CANDIDATE:
        raise Unsupported(
            f"it runs {'free-threaded ' * version.free_threaded}Python {version}, which is not supported. "
            f"Run it on a release of CPython {', '.join(known)}, or look for a newer stillframe."
        )
    table = table_of(version)
    offsets = table["offsets"]
    published = {field: read_published(place) for field, place in table["published"].items()}
    if any(offset > _MAX_OFFSET for offset in published.values()):
        raise Unsupported(f"its Python {version} publishes offsets that cannot be right. Use a release build.")
    for field, neighbour in _NEIGHBOURS.items():
        if neighbour in published and field in offsets:
            offsets[field] += published[neighbour] - offsets[neighbour]
    return offsets | published
