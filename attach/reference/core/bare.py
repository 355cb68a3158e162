"""What a core's registers and C stacks say of a thread, without the help of Python's state."""

from contextlib import suppress
from functools import cached_property

from stillframe.attach.cpython.stacks import NATIVE_GAP, TRUNCATED, Frame
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import State
from stillframe.attach.native.library import PythonSide, Unwinder
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.target.dump import Activity, activity


class BareThreads:
    def __init__(self, process: CoreProcess, with_native: bool) -> None:
        self._process, self._with_native = process, with_native

    def activity_of(self, tid: int) -> Activity:
        state = State.BLOCKED if self._process.registers_of(tid).was_asleep else State.RUNNING
        frames = self._unwound(tid, PythonSide([], False, None, 0, None))
        return activity(tid, self._process.thread_name(tid), state, False, (), frames, [])

    def frames_beneath_python(self, tid: int, eval_function: int) -> list[Frame]:
        """The native frames inside the innermost call of the evaluation loop, and then a gap."""
        frames = self._unwound(tid, PythonSide([TRUNCATED], True, None, eval_function, None))  # of an unknown number
        return [frame for frame in frames if frame != TRUNCATED]

    def _unwound(self, tid: int, python: PythonSide) -> list[Frame]:
        if not self._with_native:
            return []
        with suppress(TornRead):
            self._unwinder.unwind(self._process.registers(tid))
            return self._unwinder.woven_with(python)
        return [NATIVE_GAP]

    @cached_property
    def _unwinder(self) -> Unwinder:
        return Unwinder(self._process)
