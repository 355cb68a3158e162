"""A thread state's Python frames."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_DEPTH, MAX_LINE_TABLE, MAX_NAME
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.variables import code_of
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import NO_LINE

CODE_UNIT = 2


class Code(NamedTuple):
    name: str
    file: str
    first_line: int
    line_format: int
    lines: bytes


class Place(NamedTuple):
    frame: int
    code: Code
    offset: int  # into its bytecode

    def runs(self, function: str) -> bool:
        """The name may leave out the function's class. One that ends in `*` is a prefix, and always does."""
        if function.endswith("*"):
            return self.code.name.rpartition(".")[2].startswith(function[:-1])
        return f".{self.code.name}".endswith(f".{function}")

    def is_in(self, file: str) -> bool:
        """The path may leave out outer directories, or be empty."""
        return not file or f"/{self.code.file}".endswith(f"/{file}")


class Subject(NamedTuple):
    """The thread, task or greenlet whose labels are read."""

    places: list[Place]
    context: int
    task: int = 0
    pthread: int = 0
    thread_state: int = 0


def places_of(objects: Objects, frames: Iterable[int]) -> Iterator[Place]:
    layout = objects.layout
    codes: dict[int, Code] = {}
    for frame in frames:
        address = code_of(objects, frame)
        if address not in codes:
            codes[address] = _code(objects, address)
        if layout.frame_lasti is not None:
            lasti = max(objects.memory.signed(frame + layout.frame_lasti, 4), -1)
            yield Place(frame, codes[address], lasti * layout.lasti_unit)
            continue
        offset = objects.word(frame + layout.frame_instruction) - _bytecode(objects, frame, address)
        if not -CODE_UNIT <= offset <= CODE_UNIT * objects.size_of(address):
            raise TornRead(frame)
        # Python's own tracebacks leave out a frame that has not started, and so do we.
        started = offset >= CODE_UNIT * objects.memory.signed(address + layout.code_first_traceable, 4)
        if started or _owner(objects, frame) == layout.owner_generator:
            yield Place(frame, codes[address], offset)


def _owner(objects: Objects, frame: int) -> int:
    return 0 if objects.layout.frame_owner is None else objects.memory.byte(frame + objects.layout.frame_owner)


def chain_of_thread(objects: Objects, thread_state: int) -> Iterator[int]:
    layout = objects.layout
    if layout.cframe_frame is None or layout.thread_cframe is None:
        frame, entered_from = objects.word(thread_state + layout.thread_frame), None
    else:
        cframe = objects.word(thread_state + layout.thread_cframe)
        frame, outer = objects.word(cframe + layout.cframe_frame), objects.word(cframe + layout.cframe_previous)
        entered_from = objects.word(outer + layout.cframe_frame) if frame else None
    return chain_from(objects, frame, entered_from, in_thread=True)


def places_of_thread(objects: Objects, thread_state: int) -> Iterator[Place]:
    """The innermost frame gets no line while it runs JIT-compiled code, which does not update its instruction."""
    frames = list(islice(chain_of_thread(objects, thread_state), 2 * MAX_DEPTH))
    is_compiled = objects.layout.thread_executor and objects.word(thread_state + objects.layout.thread_executor)
    for place in places_of(objects, frames):
        yield place._replace(offset=NO_LINE) if is_compiled and place.frame == frames[0] else place


def innermost_of(objects: Objects, state: int) -> tuple[int, int]:
    """A thread state's innermost frame, and its innermost _PyCFrame, or 0 on a version that has none."""
    layout = objects.layout
    cframe = 0 if layout.thread_cframe is None else objects.word(state + layout.thread_cframe)
    slot = state + layout.thread_frame if layout.cframe_frame is None else cframe + layout.cframe_frame
    return objects.word(slot), cframe


def anchors_of_thread(objects: Objects, thread_state: int) -> dict[int, int]:
    """Each frame's anchor, by the frame's address, from 3.11 on: see attach/c/walk/walker.h."""
    layout, anchors, waiting = objects.layout, dict[int, int](), list[int]()
    frame, cframe = innermost_of(objects, thread_state)
    while frame and len(anchors) + len(waiting) < 4 * MAX_DEPTH and frame not in anchors:
        waiting.append(frame)
        if layout.owner_shim is not None and _owner(objects, frame) >= layout.owner_shim:
            anchors |= dict.fromkeys(waiting, frame)
            waiting = []
        elif layout.frame_is_entry is not None and objects.memory.byte(frame + layout.frame_is_entry):
            anchors |= dict.fromkeys(waiting, cframe)
            waiting, cframe = [], objects.word(cframe + layout.cframe_previous)
        frame = objects.word(frame + layout.frame_previous)
    return anchors


def chain_from(objects: Objects, frame: int, entered_from: int | None = None, in_thread: bool = False) -> Iterator[int]:
    """The frame and its callers, without the evaluation loop's own frames."""
    layout, seen = objects.layout, set[int]()
    ends_in_shim = in_thread and layout.owner_shim is not None
    while frame:
        if frame in seen or len(seen) > 4 * MAX_DEPTH:
            raise TornRead(frame)
        seen.add(frame)
        is_shim = layout.owner_shim is not None and _owner(objects, frame) >= layout.owner_shim
        caller = objects.word(frame + layout.frame_previous)
        if not is_shim:
            yield frame
        # CPython links and unlinks a frame in several stores. These checks catch a thread between two of them.
        is_entry = layout.frame_is_entry is not None and objects.memory.byte(frame + layout.frame_is_entry)
        if entered_from is not None and (is_shim or is_entry):
            if caller != entered_from:
                raise TornRead(frame)
            entered_from = None
        if not caller and (entered_from is not None or (ends_in_shim and not is_shim)):
            raise TornRead(frame)
        frame = caller


def is_thrown_through(objects: Objects, frame: int) -> bool:
    """While Python 3.9 throws into a chain of awaits, as to cancel a task, it links the frame that it resumes only to
    the one that awaits it. That one has no caller and is not executing, though its generator counts as running."""
    layout = objects.layout
    if layout.frame_executing is None or objects.memory.byte(frame + layout.frame_executing):
        return False
    generator = objects.word(frame + layout.frame_generator)
    return bool(generator and objects.memory.byte(generator + layout.generator_running))


def _bytecode(objects: Objects, frame: int, code: int) -> int:
    layout = objects.layout
    copy = layout.frame_bytecode_copy and objects.memory.signed(frame + layout.frame_bytecode_copy, 4)
    if not copy:
        return code + layout.code_bytecode
    return objects.word(objects.word(code + layout.code_copies) + layout.copies_items + 8 * copy)


def _code(objects: Objects, address: int) -> Code:
    layout = objects.layout
    objects.expect_type(address, layout.code_type)
    return Code(
        objects.text(objects.word(address + layout.code_name), MAX_NAME),
        objects.text(objects.word(address + layout.code_file), MAX_NAME),
        objects.memory.signed(address + layout.code_first_line, 4),
        layout.line_format,
        objects.data(objects.word(address + layout.code_lines), MAX_LINE_TABLE),
    )
