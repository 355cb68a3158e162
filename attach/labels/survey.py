"""Lists what could give labels in a target, without stopping it. It reads names and types, never values."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.objects import context
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.coroutines import all_tasks
from stillframe.attach.cpython.objects.instances import own_attributes
from stillframe.attach.cpython.objects.states import context_of, thread_states
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import TornRead
from stillframe.attach.labels.sources import SOURCES
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import ProcessView

_SCALARS = (b"str", b"int", b"bool", b"float", b"bytes", b"UUID")
_LOOKS, _PAUSE = 20, 0.01  # a request's variables exist only while it is served
_MAX_CONTEXTS = 100
_MAX_NAME = 100
_MAX_PARTS = 6


def survey(runtime: Runtime[ProcessView]) -> tuple[dict[str, list[str]], dict[str, tuple[str, list[str]]]]:
    """The labels of each source that is loaded; and each context variable's type, with paths that lead to a label."""
    modules = Modules(runtime, also=[source.module for source in SOURCES])
    vars(runtime.layout).update(modules.news())
    sources = {source.name: source.labels for source in SOURCES if source.module in modules.loaded and source.labels}
    variables: dict[str, tuple[str, list[str]]] = {}
    for _ in range(_LOOKS if runtime.layout.thread_context is not None else 0):
        objects = Objects(Snapshot(runtime.process.memory()), runtime.layout)
        with suppress(TornRead):
            for current in _contexts(objects):
                for name, value in context.variables(objects, current) if current else ():
                    text = objects.text(name, _MAX_NAME)
                    if text not in variables or not variables[text][1]:
                        paths = list(islice(_paths(objects, text, value), _MAX_PARTS))
                        variables[text] = objects.type_name(value).decode(errors="backslashreplace"), paths
        time.sleep(_PAUSE)
    return sources, variables


def _contexts(objects: Objects) -> Iterator[int]:
    for state in islice(thread_states(objects), _MAX_CONTEXTS):
        yield context_of(objects, state.address)
    for task in islice(all_tasks(objects), _MAX_CONTEXTS):
        if task != objects.layout.none:
            yield objects.word(task + objects.layout.task_context)


def _paths(objects: Objects, variable: str, value: int) -> Iterator[str]:
    if objects.type_name(value) in _SCALARS or objects.is_a(value, Flag.STR | Flag.INT):
        yield variable
        return
    for key, part in own_attributes(objects, value):
        name = objects.text(key, _MAX_NAME) if objects.is_a(key, Flag.STR) else ""
        if re.fullmatch(r"[A-Za-z]\w*", name) and objects.type_name(part) in _SCALARS:
            yield f"{variable}.{name}"
