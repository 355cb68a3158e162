"""Where paths begin: modules, the frames of threads, tasks, event loops, greenlets and classes."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

from stillframe.attach.cpython.layout.heap import HeapLayout
from stillframe.attach.cpython.limits import MAX_DEPTH, MAX_NAME, MAX_SCAN
from stillframe.attach.cpython.modules import MAX_IMPORTED
from stillframe.attach.cpython.objects import coroutines, states, variables
from stillframe.attach.cpython.objects.core import REFERENCE_TAGS, Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries, lookup
from stillframe.attach.errors import TornRead
from stillframe.attach.holders.library import Mode
from stillframe.attach.holders.steps import Step, Vocabulary
from stillframe.attach.process.memory import Memory, Snapshot
from stillframe.attach.reference.frames import chain_of_thread
from stillframe.attach.reference.suspended import greenlets_in

_ATTEMPTS = 8
_RESUMABLE = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR
_FIRST_GLOBALS = 16  # a module's __name__ and __file__ are among these
_MAX_NAME, _MAX_PAGES, _MAX_TASKS, _TASKS_ASKED = 200, 2048, 500_000, 2000
_NO_FILE = "<built-in>"
_Found = TypeVar("_Found")


class Root(NamedTuple):
    address: int
    label: int
    mode: Mode = Mode.PLAIN


class Frame(NamedTuple):
    roots: list[Root]
    is_resumable: bool  # it is a generator's or a coroutine's


class _Recent(Snapshot):
    """Keeps only the latest pages, since the roots can be all over a large heap."""

    def _page(self, address: int) -> bytes:
        if len(self.pages) >= _MAX_PAGES:
            self.pages.clear()
        return super()._page(address)


class Roots:
    def __init__(self, memory: Memory, layout: HeapLayout, words: Vocabulary) -> None:
        self._memory, self._layout, self._words = memory, layout, words
        self._module_labels: dict[int, int] = {}
        self.unread = 0  # lists of roots that changed each time they were read

    def _read(self, read: Callable[[Objects], Iterator[_Found]]) -> list[_Found]:
        """If every attempt fails, this gives what the best one found."""
        best: list[_Found] = []
        for _ in range(_ATTEMPTS):
            found: list[_Found] = []
            with suppress(TornRead):
                found.extend(read(Objects(_Recent(self._memory), self._layout)))
                return found
            best = max(best, found, key=len)
        self.unread += 1
        return best

    def modules(self) -> list[Root]:
        """In the order in which their imports ended, so a module comes before those that import names from it."""
        return self._read(self._modules)

    def _modules(self, objects: Objects) -> Iterator[Root]:
        for interpreter in reversed(states.interpreters(objects)):
            table = states.modules_of(objects, interpreter.address)
            entries, main = Entries.of(objects, table), lookup(objects, table, "__main__", MAX_IMPORTED)
            lead = [Step(f"[interpreter {interpreter.id}]")] * bool(interpreter.id)
            for key, module in sorted(entries.items(MAX_IMPORTED) if entries else (), key=lambda x: x[1] == main):
                if module not in self._module_labels:
                    name, file = self._name_and_file(objects, key, module)
                    self._module_labels[module] = self._words.label(*lead, Step(name, is_name=True), file=file)
                yield Root(module, self._module_labels[module])

    def _name_and_file(self, objects: Objects, key: int, module: int) -> tuple[str, str]:
        """A module can be listed under several names, so its own is preferred."""

        def text(value: int, limit: int) -> str:
            return objects.text(value, limit) if value and objects.is_a(value, Flag.STR) else ""

        name = file = ""
        with suppress(TornRead):
            offset = objects.memory.signed(objects.type_of(module) + self._layout.type_dictoffset)
            namespace = objects.word(module + offset) if offset > 0 else 0
            name = text(lookup(objects, namespace, "__name__", _FIRST_GLOBALS), _MAX_NAME)
            file = text(lookup(objects, namespace, "__file__", _FIRST_GLOBALS), MAX_NAME)
        with suppress(TornRead):
            if not name and all(map(str.isidentifier, (listed := text(key, _MAX_NAME)).split("."))):
                name = listed  # any other key may be data
        return name or "[module]", file or _NO_FILE

    def threads(self) -> list[int]:
        """Their states, oldest first."""
        return [each.address for each in self._read(states.thread_states)][::-1]

    def frames(self, thread: int) -> list[Frame]:
        """Outermost first."""

        def read(objects: Objects) -> Iterator[Frame]:
            chain = [*islice(chain_of_thread(objects, thread), MAX_DEPTH)]
            return (self._frame(objects, each, Step("[threads]")) for each in reversed(chain))

        return self._read(read)

    def _frame(self, objects: Objects, frame: int, lead: Step) -> Frame:
        layout, code = self._layout, variables.code_of(objects, frame)
        objects.expect_type(code, layout.code_type)
        call = Step(f"{objects.text(objects.word(code + layout.code_name), _MAX_NAME)}()")
        file = objects.text(objects.word(code + layout.code_file), MAX_NAME)

        def label(*names: str) -> int:
            return self._words.label(lead, call, *(Step(each, is_name=True) for each in names), file=file)

        roots = [Root(objects.word(frame + layout.frame_globals), label("__globals__"), Mode.GLOBALS)]
        for name, slot in variables.variables_of(objects, frame):
            if (value := objects.word(slot)) > REFERENCE_TAGS and value & REFERENCE_TAGS != REFERENCE_TAGS:
                roots.append(Root(value & ~REFERENCE_TAGS, label(objects.text(name, _MAX_NAME))))
        depth = variables.saved_depth(objects, frame)
        stack = variables.value_stack(objects, frame, depth if depth <= MAX_SCAN else 0)
        roots += (Root(value, label(), Mode.GUESS) for value in stack)
        return Frame(roots, bool(objects.memory.signed(code + layout.code_flags, 4) & _RESUMABLE))

    def context(self, thread: int) -> list[Root]:
        label = self._words.label(Step("[threads]"))
        return self._read(lambda objects: iter([Root(states.context_of(objects, thread), label)]))

    @cached_property
    def tasks(self) -> "array[int]":
        """Listed once, since that takes long and a further pass follows within seconds."""
        return array(
            "Q", sorted(each % 2**64 for each in self._read(lambda at: islice(coroutines.all_tasks(at), _MAX_TASKS)))
        )

    @cached_property
    def loops(self) -> "array[int]":
        """Those that have tasks. A task's loop is the field before its first callback."""
        objects, found = Objects(_Recent(self._memory), self._layout), set()
        for task in self.tasks[:: len(self.tasks) // _TASKS_ASKED + 1]:
            with suppress(TornRead):
                if coroutines.is_task(objects, task):
                    found.add(objects.word(task + self._layout.future_callback - 8))
        return array("Q", sorted(found))

    def greenlets(self, pages: Iterable[int]) -> Iterator[Root]:
        """One that waits for a timer or a socket is known only to the C of its event loop."""
        objects, label = Objects(_Recent(self._memory), self._layout), self._words.label(Step("[greenlets]"))
        for state in greenlets_in(objects, pages):
            with suppress(TornRead):
                greenlet = objects.word(state + self._layout.greenlet_object)
                if objects.word(greenlet + self._layout.greenlet_state) == state:
                    yield Root(greenlet, label, Mode.GUESS)

    def class_(self, address: int, name: str) -> Root:
        return Root(address, self._words.label(Step("[classes]"), Step(name, is_name=True)), Mode.GUESS)
