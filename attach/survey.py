"""What a target has that could give labels: names and types, never values. Nothing is stopped for this."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from attach.errors import TornRead
from attach.libraries import LIBRARIES
from attach.memory import ProcessMemory, Snapshot
from attach.modules import Modules
from attach.objects import context
from attach.objects.heap import Flag, Heap
from attach.objects.instances import own_attributes
from attach.objects.states import thread_states
from attach.objects.tasks import all_tasks
from attach.runtime import Runtime

_SCALARS = ("str", "int", "bool", "float", "bytes", "UUID")
_LOOKS, _PAUSE = 20, 0.01  # a request's variables exist only while it is served
_MAX_CONTEXTS = 100
_MAX_NAME = 100
_MAX_PARTS = 6


def survey(runtime: Runtime) -> tuple[dict[str, list[str]], dict[str, tuple[str, list[str]]]]:
    """The labels of each library that is loaded; and each variable's type and its paths to a label."""
    modules = Modules(runtime)
    vars(runtime.layout).update(modules.news())
    libraries = {
        library.name: library.labels for library in LIBRARIES if library.module in modules.loaded and library.labels
    }
    memory = ProcessMemory(runtime.process)
    variables: dict[str, tuple[str, list[str]]] = {}
    for _ in range(_LOOKS if runtime.layout.thread_context is not None else 0):
        heap = Heap(Snapshot(memory), runtime.layout)
        with suppress(TornRead):
            for current in _contexts(heap):
                for name, value in context.variables(heap, current) if current else ():
                    text = heap.text(name, _MAX_NAME)
                    if text not in variables or not variables[text][1]:
                        variables[text] = _type_name(heap, value), list(islice(_paths(heap, text, value), _MAX_PARTS))
        time.sleep(_PAUSE)
    return libraries, variables


def _contexts(heap: Heap) -> Iterator[int]:
    for state in islice(thread_states(heap), _MAX_CONTEXTS):
        yield heap.word(state.address + (heap.layout.thread_context or 0))
    for task in islice(all_tasks(heap), _MAX_CONTEXTS):
        if task != heap.layout.none:
            yield heap.word(task + heap.layout.task_context)


def _type_name(heap: Heap, value: int) -> str:
    name = heap.memory.c_string(heap.word(heap.type_of(value) + heap.layout.type_name), _MAX_NAME)
    return name.decode(errors="backslashreplace")


def _paths(heap: Heap, variable: str, value: int) -> Iterator[str]:
    if _type_name(heap, value) in _SCALARS or heap.is_a(value, Flag.STR | Flag.INT):
        yield variable
        return
    for key, part in own_attributes(heap, value):
        name = heap.text(key, _MAX_NAME) if heap.is_a(key, Flag.STR) else ""
        if re.fullmatch(r"[A-Za-z]\w*", name) and _type_name(heap, part) in _SCALARS:
            yield f"{variable}.{name}"
