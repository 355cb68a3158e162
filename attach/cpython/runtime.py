"""Finds the CPython that runs in a process, and checks that we understand it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from stillframe.attach.cpython.layout import SYMBOLS, Layout, Version, offsets_for
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import lookup
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import ThreadState, interpreters, thread_states
from stillframe.attach.errors import NotPython, NotReady, TornRead, Unsupported
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Memory, ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process

_COOKIE = b"xdebugpy"
_VERSION_TEXT = rb"(?<![\w.])([23])\.(\d\d?)\.(\d\d?)(?:(a|b|rc)(\d))?\+? [(|]"
_LEVELS = {b"a": 0xA, b"b": 0xB, b"rc": 0xC, None: 0xF}
_ATTEMPTS = 8
_STATES_CHECKED = 16
_EARLY_MODULES = 100

# Where x86-64's C libraries keep a thread's id, and glibc its clean-up handlers. musl's place comes first: glibc has
# a random number there, whereas glibc's place lies past the end of musl's descriptor and may hold anything.
_GLIBC_TID, _GLIBC_CLEANUP, _MUSL_TID = 720, 760, 48
_KNOWN_TID_PLACES = (_MUSL_TID, _GLIBC_TID) if os.uname().machine == "x86_64" else ()
_DESCRIPTOR_BYTES = 1024


class Runtime(NamedTuple):
    process: Process
    version: Version
    layout: Layout
    stack_start: int  # tells this program from the one that an exec brings
    namespaced: bool
    through_procfs: bool
    warnings: list[str]

    @property
    def description(self) -> str:
        return f"Python {self.version}" + " (free-threaded)" * self.version.free_threaded


def runtime_of_fork(process: Process, parents: Runtime) -> Runtime | None:
    """Its parent's, if it still runs the same program."""
    stat = process.stat()
    is_same = stat.is_fork and stat.stack_start == parents.stack_start
    return parents._replace(process=process, namespaced=process.is_namespaced(), warnings=[]) if is_same else None


def find_runtime(process: Process) -> Runtime:
    stat = process.stat(process.living_thread())
    memory = ProcessMemory(process)
    failures: list[Unsupported] = []
    for image, symbol in _python_images(process, memory):
        try:
            version = _version(memory, image, symbol)
            layout = _layout(memory, version, symbol)
            warnings = _check(process, memory, layout)
        except Unsupported as failure:
            failures.append(failure)
        except TornRead:
            continue  # the file is mapped here, but not loaded
        else:
            namespaced = process.is_namespaced()
            return Runtime(process, version, layout, stat.stack_start, namespaced, memory.through_procfs, warnings)
    if not process.is_alive():
        raise process.gone()
    if not failures:
        raise NotPython(f"process {process.pid} ({stat.name}) is not a Python process.")
    raise type(failures[0])(f"cannot profile process {process.pid}: {failures[0]}")


def _python_images(process: Process, memory: Memory) -> Iterator[tuple[Image, Callable[[str], int | None]]]:
    """Each loaded image that contains CPython, the likeliest first, with a way to find its symbols."""
    executable = process.executable()
    starts = [mapping for mapping in process.file_mappings() if mapping.offset == 0]
    starts.sort(key=lambda mapping: (mapping.path != executable, "libpython" not in mapping.path))
    host = None
    for mapping in starts:
        try:
            image = Image(Snapshot(memory), mapping.start)
            is_python = image.symbol("Py_GetVersion") is not None
        except TornRead:
            continue
        if is_python:
            yield image, _resolver(image, host)
        elif mapping.path == executable:
            host = host or image


def _resolver(image: Image, host: Image | None) -> Callable[[str], int | None]:
    # A program that embeds libpython gets its own copy of each object it names, and that copy is used.
    return lambda name: (host and host.symbol(name)) or image.symbol(name)


def _version(memory: Memory, image: Image, symbol: Callable[[str], int | None]) -> Version:
    runtime = symbol("_PyRuntime")
    if runtime and memory.read(runtime, 8) == _COOKIE:
        return Version(memory.word(runtime + 8), bool(memory.word(runtime + 16)))
    if exported := symbol("Py_Version"):
        return Version(memory.word(exported))
    # Before 3.11 there is only the buffer in which Py_GetVersion builds sys.version.
    match = re.search(_VERSION_TEXT, image.zeroed_data())
    if not match:
        raise NotReady("its interpreter has not started. Try again once it runs Python code.")
    major, minor, micro = map(int, match.group(1, 2, 3))
    return Version(major << 24 | minor << 16 | micro << 8 | _LEVELS[match[4]] << 4 | int(match[5] or 0))


def _layout(memory: Memory, version: Version, symbol: Callable[[str], int | None]) -> Layout:
    addresses = {field: symbol(name) or 0 for field, name in SYMBOLS.items()}
    layout = Layout(addresses | offsets_for(version, lambda place: memory.word(addresses["runtime"] + place)))
    if not memory.word(layout.runtime + layout.runtime_interpreters):
        raise NotReady("its interpreter is not running. Try again once it runs Python code.")
    objects = Objects(memory, layout)
    with suppress(TornRead):
        if all(addresses.values()) and objects.type_is_named(layout.code_type, "code"):
            return layout
    raise Unsupported(f"its Python {version} is not laid out as that version is. Use a release build of CPython.")


def _check(process: Process, memory: Memory, layout: Layout) -> list[str]:
    """Completes the layout, and turns off what does not check out, with a warning for each."""
    objects = Objects(memory, layout)
    if not _holds(lambda: _locate_thread_ids(process, objects)):
        raise NotReady("none of its threads has a Python thread state. Try again once it runs Python code.")
    if _is_compiled(objects):
        raise Unsupported(
            "it was compiled by Nuitka, whose functions are machine code with no Python frames that can be read. "
            "Run its source on CPython, or use a native profiler such as perf."
        )
    warnings = []
    for field, check, lost in (
        ("interp_modules", _has_modules, "thread names"),
        ("thread_context", _has_contexts, "labels"),
    ):
        if not _holds(lambda: check(objects)):  # noqa: B023
            delattr(layout, field)
            warnings.append(f"process {process.pid} has an unusual build of Python: {lost} cannot be read")
    return warnings


def _is_compiled(objects: Objects) -> bool:
    with suppress(TornRead, IndexError):
        modules = objects.word(interpreters(objects)[-1].address + (objects.layout.interp_modules or 0))
        main = lookup(objects, modules, "__main__", _EARLY_MODULES)
        return bool(main and attribute(objects, main, "__compiled__"))
    return False


def _holds(check: Callable[[], bool]) -> bool:
    """The target runs while we check, so one failure proves nothing."""
    for _ in range(_ATTEMPTS):
        with suppress(TornRead):
            if check():
                return True
    return False


def _some_states(objects: Objects) -> Iterator[ThreadState]:
    return islice(thread_states(objects), _STATES_CHECKED)


def _locate_thread_ids(process: Process, objects: Objects) -> bool:
    """A thread state has no kernel id before 3.11, and a stale one after some forks; its pthread has.

    In a container an id can be 1, as flags are, and threads start and end while we look. So a place that is not
    known counts only if most descriptors have an id there, each a different one.
    """
    tids = process.tids_by_inner_id()
    found: defaultdict[int, set[int]] = defaultdict(set)
    memory = Snapshot(objects.memory)
    pthreads = {state.pthread for state in _some_states(objects)}
    for pthread in pthreads:
        for start in range(0, _DESCRIPTOR_BYTES, 64):  # in pieces, as musl's ends near a page's end
            with suppress(TornRead):
                for index, number in enumerate(memoryview(memory.read(pthread + start, 64)).cast("i")):
                    if number in tids:
                        found[start + 4 * index].add(number)
    places = [at for at in _KNOWN_TID_PLACES if at in found]
    places += sorted((at for at in found if 2 * len(found[at]) > len(pthreads)), key=lambda at: -len(found[at]))
    if not places:
        return False
    objects.layout.pthread_tid = places[0]
    if objects.layout.pthread_tid == _GLIBC_TID:
        objects.layout.pthread_cleanup = _GLIBC_CLEANUP
    return True


def _has_modules(objects: Objects) -> bool:
    tables = (objects.word(each.address + (objects.layout.interp_modules or 0)) for each in interpreters(objects))
    return all(objects.is_a(table, Flag.DICT) for table in tables if table)


def _has_contexts(objects: Objects) -> bool:
    contexts = (objects.word(state.address + (objects.layout.thread_context or 0)) for state in _some_states(objects))
    return all(objects.type_of(context) == objects.layout.context_type for context in contexts if context)
