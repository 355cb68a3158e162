"""Builds the stacks that users see from frames that are already in their true order, by hiding the interpreter's own.

attach/c/walk/unwind/weave.c finds that order. Stacks are built from the outermost frame, and share their callers.
"""

import os
import re
from enum import Enum, auto

from stillframe.attach.cpython.stacks import COLLECTING, NATIVE_GAP, Frame, Stack
from stillframe.attach.native.symbols import Symbols

# These only run Python's frames, or pass a call on.
_PLUMBING = re.compile(
    r"""_?PyEval_(Eval\w+|Vector|Call\w*|Frame\w*) | _PyEvalFrame\w+ | _PyFrame_\w+ | _TAIL_CALL_\w+ | initialize_locals
    | _?Py[A-Za-z]*_?(Vector[cC]all|(Fast|MakeTp)?Call(?!oc))\w* | _Py_Builtin\w+ | _Py_CheckFunctionResult
    | (method|cfunction|partial|type|object|wrapper|wrapperdescr)_(raw_|vector|va)?call\w* | vectorcall_\w+ | callmethod
    | call_(function|method|attribute|unbound\w*) | do_call_core | function_code_fastcall | slot_\w+ | wrap_\w+
    | (gen|coro_wrapper|async_gen_asend)_(send\w*|iternext) | _?gen_throw | property_descr_[gs]et | context_run
    | builtin_(exec|eval|__import__|__build_class__)(_impl)? | import_(name|find_and_load\w*)
    | _?PyRun_\w+ | pyrun_\w+ | run_(mod|eval_code_obj) | pymain_\w+""",
    re.VERBOSE,
)
_ENTRY_POINTS = {"Py_BytesMain", "Py_Main", "Py_RunMain", "t_bootstrap", "thread_run", "pythread_wrapper"}
_COLLECTOR = re.compile(r"_?PyGC_Collect\w*|_Py_RunGC|(gc_)?collect(_main|_generations|_with_callback|_impl)?")
_GENERIC = re.compile(r"_?Py(?!List_Sort)")  # the C API, such as PyObject_GetAttr, which may pass its work to Python
_C_LIBRARY = re.compile(r"(libc|libpthread|ld-musl|ld-linux)[-.]")


class _Kind(Enum):
    SHOWN = auto()
    PLUMBING = auto()  # never shown
    ENTRY_POINT = auto()  # neither it nor what has called it is shown
    COLLECTOR = auto()  # shown; the outermost of these is where a garbage collection begins
    GO_BETWEEN = auto()  # shown unless it leads to a Python frame
    C_LIBRARY = auto()  # shown unless it begins a stack that leads to a Python frame


def _kind_of(symbols: Symbols, address: int) -> _Kind:
    if not symbols.is_interpreter:
        return _Kind.C_LIBRARY if _C_LIBRARY.match(os.path.basename(symbols.path)) else _Kind.SHOWN
    name = (symbols.raw_name(address) or "").partition(".")[0]
    if name in _ENTRY_POINTS:
        return _Kind.ENTRY_POINT
    if _COLLECTOR.fullmatch(name):
        return _Kind.COLLECTOR
    if _PLUMBING.fullmatch(name):
        return _Kind.PLUMBING
    return _Kind.GO_BETWEEN if not name or _GENERIC.match(name) else _Kind.SHOWN


class _NativeStack(Stack):
    """A stack whose innermost frame is a native one."""

    __slots__ = ("kind", "leading_to_python")
    kind: _Kind
    leading_to_python: Stack | None  # what is left of it under a Python frame; set when that is first asked


class Function(dict[int, Frame]):
    """A native function, which maps the offset of an instruction to a frame."""

    __slots__ = ("_kind", "_start", "_symbols")

    def __init__(self, symbols: Symbols, start: int, address: int) -> None:
        """`address` is that of any of its instructions."""
        self._symbols, self._start, self._kind = symbols, start, _kind_of(symbols, address)

    def __missing__(self, offset: int) -> Frame:
        frame = self[offset] = self._symbols.frame(self._start, self._start + offset)
        return frame

    def called_by(self, caller: Stack | None, offset: int) -> Stack | None:
        if self._kind is _Kind.PLUMBING:
            return caller
        if self._kind is _Kind.ENTRY_POINT:
            return caller if any(not (frame.native or frame == NATIVE_GAP) for frame in caller or ()) else None
        return _native(
            self[offset], _with_collection_last(caller) if self._kind is _Kind.COLLECTOR else caller, self._kind
        )


def _native(frame: Frame, caller: Stack | None, kind: _Kind) -> _NativeStack:
    stack = _NativeStack(frame, caller)
    stack.kind = kind
    return stack


def _with_collection_last(stack: Stack | None) -> Stack | None:
    """The collection's frame is given next to a Python frame, or in the middle of the collector's own frames.

    In the first case, the native frames that came before the collector are not part of the collection.
    """
    before, at = [], stack
    while type(at) is _NativeStack and at.kind is not _Kind.COLLECTOR:
        before.append(at)
        at = at.caller
    if not (before and at and at.frame == COLLECTING):
        return stack
    stack = at.caller
    for each in reversed(before):
        stack = _native(each.frame, stack, each.kind)
    return with_python_frame(COLLECTING, stack)


def with_python_frame(frame: Frame, caller: Stack | None) -> Stack:
    """Adds a Python frame, or the collector's, and leaves out the native frames that only led to it."""
    run: list[_NativeStack] = []
    while type(caller) is _NativeStack and not hasattr(caller, "leading_to_python"):
        run.append(caller)
        caller = caller.caller
    kept = caller.leading_to_python if type(caller) is _NativeStack else caller
    for stack in reversed(run):
        if stack.kind is not _Kind.GO_BETWEEN and (kept or stack.kind is not _Kind.C_LIBRARY):
            kept = stack if stack.caller is kept else Stack(stack.frame, kept)
        stack.leading_to_python = kept
    return Stack(frame, kept)
