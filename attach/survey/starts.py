"""Visits the places where a path can start: context variables, frames' locals, and modules' thread-locals."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from stillframe.attach.cpython.modules import MAX_IMPORTED, Modules
from stillframe.attach.cpython.objects import context, coroutines, thread_locals
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import own_attributes
from stillframe.attach.cpython.objects.states import context_of, interpreters, modules_of, thread_states
from stillframe.attach.cpython.objects.variables import value_in, variables_of
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import ProcessView
from stillframe.attach.reference.frames import Place, chain_of_thread, places_of
from stillframe.attach.survey import vocabulary
from stillframe.attach.survey.parts import MAX_NAME, Parts, is_scalar, named_parts

_MAX_SUBJECTS = 100  # threads, and tasks, at each look
_MAX_FRAMES = 200  # of each
_MAX_DIRECT = 6  # paths that are listed under one context variable
_VISITS = 4  # to one function's frames. A route is set only part of the way through a request.
_STANDARD_LIBRARY = re.compile(r"^<|/python3\.\d+t?/(?!(site|dist)-packages/)")


class Variable(NamedTuple):
    type_name: str
    paths: list[str]  # to itself, or to what it holds directly


class Suggestion(NamedTuple):
    key: str
    path: str
    score: int


class Survey:
    """What looks at one or more processes have found."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.suggestions: dict[str, Suggestion] = {}  # by path
        self.visits: Counter[str] = Counter()  # by function or variable


class Surveyor:
    """Looks at one process, which runs on meanwhile. So any read may fail, or give what was true a moment ago."""

    def __init__(self, runtime: Runtime[ProcessView], survey: Survey) -> None:
        self._runtime, self._survey, self._memory = runtime, survey, runtime.process.memory()
        vars(runtime.layout).update(Modules(runtime).news())
        self._modules: dict[str, int] = {}
        with suppress(TornRead):
            objects = self._objects()
            entries = Entries.of(objects, modules_of(objects, interpreters(objects)[-1].address))
            for key, module in entries.items(MAX_IMPORTED) if entries else ():
                if objects.is_a(key, Flag.STR):
                    self._modules[objects.text(key, MAX_NAME)] = module
        self._parts = Parts(self._modules)

    def look(self) -> None:
        locals_by_path, objects = self._thread_locals, self._objects()
        with suppress(TornRead):
            for state in [*islice(thread_states(objects), _MAX_SUBJECTS)]:
                self._visit(state.address, 0)
                for path, local in locals_by_path.items():
                    with suppress(TornRead):
                        self._follow(objects, state.address, path, path.rpartition(":")[2], local)
            for task in [*islice(coroutines.all_tasks(self._objects()), _MAX_SUBJECTS)]:
                self._visit(0, task)

    def _objects(self) -> Objects:
        return Objects(Snapshot(self._memory), self._runtime.layout)

    def _visit(self, state: int, task: int) -> None:
        objects = self._objects()
        with suppress(TornRead):
            if not state and not coroutines.is_task(objects, task):
                return
            frames = [*islice(chain_of_thread(objects, state), _MAX_FRAMES)] if state else []
            current = context_of(objects, state) if state else objects.word(task + objects.layout.task_context)
            variables = context.variables(objects, current) if current else []
            for _, name, value in variables:
                self._visit_variable(objects, state, objects.text(name, MAX_NAME), value)
            for place in places_of(objects, frames or coroutines.task_frames(objects, task)):
                with suppress(TornRead):
                    self._visit_frame(objects, state, place)

    def _visit_variable(self, objects: Objects, state: int, name: str, value: int) -> None:
        known = self._survey.variables.get(name)
        if not known or not known.paths:
            paths = [*islice(_direct_paths(objects, name, value), _MAX_DIRECT)]
            self._survey.variables[name] = Variable(objects.type_name(value).decode(errors="backslashreplace"), paths)
        if name != "profile_labels" and self._is_due(name):
            self._follow(objects, state, name, name.rpartition(".")[2], value)

    def _visit_frame(self, objects: Objects, state: int, place: Place) -> None:
        file = re.sub(r".*/(site|dist)-packages/|.*/(?=[^/]*$)", "", place.code.file, count=1)
        start = f"{file}:{place.code.name.rpartition('.')[2]}():"
        if _STANDARD_LIBRARY.search(place.code.file) or not self._is_due(start):
            return
        for name, slot in variables_of(objects, place.frame):
            if (value := value_in(objects, slot)) and (text := objects.text(name, MAX_NAME)).isidentifier():
                self._follow(objects, state, start + text, text, value)

    def _is_due(self, start: str) -> bool:
        """The first few sightings are, and then ever rarer ones, so that later looks are quick enough to be whole."""
        self._survey.visits[start] += 1
        return self._survey.visits[start] <= _VISITS or self._survey.visits[start].bit_count() == 1

    def _follow(self, objects: Objects, state: int, start: str, name: str, value: int) -> None:
        for steps, key, score in self._parts.leads(objects, state, name, value):
            self._survey.suggestions[start + steps] = Suggestion(key, start + steps, score)

    @cached_property
    def _thread_locals(self) -> dict[str, int]:
        """Each threading.local that is a global outside the standard library."""
        objects, found, kinds = self._objects(), dict[int, str](), dict[int, bool]()
        for name, module in sorted(self._modules.items(), key=lambda each: len(each[0])):
            if name != "__main__" and name.partition(".")[0] in sys.stdlib_module_names:
                continue
            with suppress(TornRead):
                for key, value in own_attributes(objects, module):
                    if (type_ := objects.type_of(value)) not in kinds:
                        kinds[type_] = thread_locals.is_local(objects, type_)
                    if kinds[type_]:
                        found.setdefault(value, f"module {name}:{objects.text(key, MAX_NAME)}")
        return {path: value for value, path in found.items()}


def _direct_paths(objects: Objects, variable: str, value: int) -> Iterator[str]:
    """An attribute's name is the program's own. A dict's key may be its data, so only one of known words is shown."""
    if vocabulary.may_be_secret(variable):
        return
    if is_scalar(objects, value):
        yield variable
        return
    for name, part in named_parts(objects, value):
        is_fit = vocabulary.is_known(name) if objects.is_a(value, Flag.DICT) else not vocabulary.may_be_secret(name)
        if is_fit and re.fullmatch(r"[A-Za-z]\w*", name) and is_scalar(objects, part):
            yield f"{variable}.{name}"
