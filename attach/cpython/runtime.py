"""Finds the CPython that runs in a process, and checks that we understand it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from stillframe.attach.cpython.layout import SYMBOLS, Layout, Version, offsets_for
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import lookup
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import context_of, interpreters, modules_of, thread_states
from stillframe.attach.errors import NotPython, NotReady, TornRead, Unsupported
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Memory, Snapshot
from stillframe.attach.process.view import ProcessView

AnyProcess = TypeVar("AnyProcess", bound=ProcessView)
if TYPE_CHECKING:  # `typing` has defaults only from Python 3.13
    import typing_extensions

    _Process = typing_extensions.TypeVar("_Process", bound=ProcessView, covariant=True, default=Any)
else:
    _Process = AnyProcess

_COOKIE = b"xdebugpy"
_VERSION_TEXT = rb"(?<![\w.])([23])\.(\d\d?)\.(\d\d?)(?:(a|b|rc)(\d))?\+? [(|]"
_LEVELS = {b"a": 0xA, b"b": 0xB, b"rc": 0xC, None: 0xF}
_ATTEMPTS = 8
_STATES_CHECKED = 16
_EARLY_MODULES = 100

# Offsets in the thread descriptor on x86-64: of the thread's id, and of glibc's clean-up handlers. musl's offset is
# tried first: glibc has a random number there, whereas glibc's lies past musl's descriptor and may hold anything.
_GLIBC_TID, _GLIBC_CLEANUP, _MUSL_TID = 720, 760, 48
_KNOWN_TID_PLACES = (_MUSL_TID, _GLIBC_TID) if os.uname().machine == "x86_64" else ()
_DESCRIPTOR_BYTES = 1024


class Runtime(NamedTuple, Generic[_Process]):
    process: _Process
    version: Version
    layout: Layout
    stack_start: int  # this and the next two are from the process's Identity, as it was before the search
    namespaced: bool
    through_procfs: bool
    warnings: list[str]

    @property
    def description(self) -> str:
        return f"Python {self.version}" + " (free-threaded)" * self.version.free_threaded


def runtime_of_fork(process: AnyProcess, parents: Runtime[AnyProcess]) -> Runtime[AnyProcess] | None:
    """The parent's runtime serves for a fork that has not called exec. Otherwise this gives None."""
    identity = process.identity()
    is_same = identity.is_fork and identity.stack_start == parents.stack_start
    return parents._replace(process=process, namespaced=identity.namespaced, warnings=[]) if is_same else None


def find_runtime(process: AnyProcess) -> Runtime[AnyProcess]:
    (name, stack_start, _, namespaced, through_procfs), memory = process.identity(), process.memory()
    failures: list[Unsupported] = []
    for image, host in _python_images(process, memory):
        try:
            # If a program that embeds libpython refers to an object of it, a copy relocation moves that object there.
            found = {field: (host and host.symbol(each)) or image.symbol(each) or 0 for field, each in SYMBOLS.items()}
            version = _version(memory, image, found["runtime"])
            layout = _layout(memory, version, found)
            warnings = _check(process, Objects(memory, layout))
            return Runtime(process, version, layout, stack_start, namespaced, through_procfs, warnings)
        except Unsupported as failure:
            failures.append(failure)
        except TornRead:
            continue  # the file is mapped here, but not loaded
    process.check_alive()
    if not failures:
        raise NotPython(f"process {process.pid} ({name}) is not a Python process.")
    raise type(failures[0])(f"cannot profile process {process.pid}: {failures[0]}")


def _python_images(process: ProcessView, memory: Memory) -> Iterator[tuple[Image, Image | None]]:
    """Each loaded image that contains CPython, the likeliest first, and the program's image if that is another."""
    executable, host = process.executable(), None
    for mapping in sorted(process.file_starts(), key=lambda x: (x.path != executable, "libpython" not in x.path)):
        with suppress(TornRead):
            image = Image(Snapshot(memory), mapping.start)
            if image.symbol("Py_GetVersion"):
                yield image, host
            elif mapping.path == executable:
                host = host or image


def _version(memory: Memory, image: Image, runtime: int) -> Version:
    if runtime and memory.read(runtime, 8) == _COOKIE:
        return Version(memory.word(runtime + 8), bool(memory.word(runtime + 16)))
    if exported := image.symbol("Py_Version"):
        return Version(memory.word(exported))
    # Before 3.11 there is only the buffer in which Py_GetVersion builds sys.version.
    match = re.search(_VERSION_TEXT, image.zeroed_data())
    if not match:
        raise NotReady("its interpreter has not started. Try again once it runs Python code.")
    major, minor, micro = map(int, match.group(1, 2, 3))
    return Version(major << 24 | minor << 16 | micro << 8 | _LEVELS[match[4]] << 4 | int(match[5] or 0))


def _layout(memory: Memory, version: Version, addresses: dict[str, int]) -> Layout:
    layout = Layout(addresses | offsets_for(version, lambda place: memory.word(addresses["runtime"] + place)))
    if not memory.word(layout.runtime + layout.runtime_interpreters):
        raise NotReady("its interpreter is not running. Try again once it runs Python code.")
    with suppress(TornRead):
        if all(addresses.values()) and Objects(memory, layout).type_is_named(layout.code_type, "code"):
            return layout
    raise Unsupported(f"its Python {version} is not laid out as that version is. Use a release build of CPython.")


def _check(process: ProcessView, objects: Objects) -> list[str]:
    """Completes the layout, and removes each field that fails its check. Returns a warning for each of those."""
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
        ("interp_gc", lambda objects: _locate_collector(process, objects), "garbage collections"),
    ):
        if not _holds(lambda: check(objects)):  # noqa: B023
            delattr(objects.layout, field)
            warnings.append(f"process {process.pid} has an unusual build of Python: {lost} cannot be read")
    return warnings


def _is_compiled(objects: Objects) -> bool:
    with suppress(TornRead, IndexError):
        main = lookup(objects, modules_of(objects, interpreters(objects)[-1].address), "__main__", _EARLY_MODULES)
        return bool(main and attribute(objects, main, "__compiled__"))
    return False


def _holds(check: Callable[[], bool]) -> bool:
    """A live target runs while we check it, so one failure proves nothing."""
    for _ in range(_ATTEMPTS):
        with suppress(TornRead):
            if check():
                return True
    return False


def _locate_thread_ids(process: ProcessView, objects: Objects) -> bool:
    """Finds where the C library's thread descriptor holds the kernel's id for the thread.

    A thread state has no such id before 3.11, and has a stale one after some forks. Matches can be accidents: in a
    container an id can be 1, as many flags are, and threads start and end while we search. So an offset that we do
    not know is accepted only if most descriptors have an id there, each a different one.
    """
    tids = process.tids_by_inner_id()
    found: defaultdict[int, set[int]] = defaultdict(set)
    memory = Snapshot(objects.memory)
    pthreads = {state.pthread for state in islice(thread_states(objects), _STATES_CHECKED)}
    for pthread in pthreads:
        for start in range(0, _DESCRIPTOR_BYTES, 64):  # in pieces, as musl's descriptor ends near a page's end
            with suppress(TornRead):
                for index, number in enumerate(memoryview(memory.read(pthread + start, 64)).cast("i")):
                    if number in tids:
                        found[start + 4 * index].add(number)
    places = [at for at in _KNOWN_TID_PLACES if at in found]
    places += sorted((at for at in found if 2 * len(found[at]) > len(pthreads)), key=lambda at: -len(found[at]))
    if not places:
        return False
    objects.layout.pthread_tid = places[0]
    if places[0] == _GLIBC_TID:
        objects.layout.pthread_cleanup = _GLIBC_CLEANUP
    return True


def _has_modules(objects: Objects) -> bool:
    tables = (modules_of(objects, each.address) for each in interpreters(objects))
    return all(objects.is_a(table, Flag.DICT) for table in tables if table)


def _has_contexts(objects: Objects) -> bool:
    contexts = (context_of(objects, state.address) for state in islice(thread_states(objects), _STATES_CHECKED))
    return all(objects.type_of(context) == objects.layout.context_type for context in contexts if context)


def _locate_collector(process: ProcessView, objects: Objects) -> bool:
    """Checks that the collector's state is where the layout says, and adds what only the target can tell."""
    layout, found = objects.layout, interpreters(objects)
    if not found:
        return False
    state = found[-1].address + (layout.interp_gc or 0)
    youngest, callbacks = state + layout.gc_generations, objects.word(state + layout.gc_callbacks)
    if objects.memory.signed(state + layout.gc_collecting, 4) not in (0, 1):
        return False
    if callbacks and not objects.is_a(callbacks, Flag.LIST):  # there is no list early in start-up
        return False
    if layout.gc_youngest is not None and objects.word(state + layout.gc_youngest) != youngest:
        if not callbacks:
            return False
        layout.gc_is_incremental = 1  # as in the first releases of 3.14
    if layout.thread_cframe is None and layout.owner_shim is None:
        # A core file does not name the stack, but the kernel puts it above all other writable memory.
        layout.main_stack = max((each.end for each in process.mappings() if each.is_writable), default=0)
    return True
