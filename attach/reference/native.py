"""Adds native frames to the reference reader's threads."""

from stillframe.attach.cpython.limits import MAX_DEPTH
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.native.library import PythonSide, Registers, Unwinder
from stillframe.attach.process.view import ProcessView
from stillframe.attach.reference.frames import anchors_of_thread, places_of_thread
from stillframe.attach.reference.threads import Reading


class NativeFrames:
    def __init__(self, process: ProcessView, eval_function: int) -> None:
        self._unwinder, self._eval_function = Unwinder(process), eval_function
        self._anchors: list[int] | None = None

    def capture(self, objects: Objects, states: list[ThreadState], registers: Registers) -> None:
        """Reads what is needed of one thread, which must be still meanwhile."""
        self._unwinder.unwind(registers)
        has_anchors = objects.layout.owner_shim is not None or objects.layout.frame_is_entry is not None
        self._anchors = [] if has_anchors else None
        for state in states if self._anchors is not None else ():
            by_frame = anchors_of_thread(objects, state.address)
            anchors = (by_frame.get(place.frame, 0) for place in places_of_thread(objects, state.address))
            self._anchors = [*(self._anchors or ()), *anchors]

    def woven_with(self, frames: list[Frame], reading: Reading) -> list[Frame]:
        """Takes the Python frames of the thread that was captured last."""
        shown = frames[:MAX_DEPTH]
        anchors = None if self._anchors is None else (self._anchors + [0] * len(shown))[: len(shown)]
        is_truncated = len(frames) > MAX_DEPTH or reading.lacks_callers
        side = PythonSide(shown, is_truncated, anchors, self._eval_function, reading.collection)
        return self._unwinder.woven_with(side)
