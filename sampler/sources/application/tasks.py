"""The application's asyncio tasks, read through the C module `_asyncio` so that no override is called."""

import gc
import sys
from operator import attrgetter
from traceback import walk_stack
from types import AsyncGeneratorType, BuiltinMethodType, CoroutineType, FrameType, GeneratorType
from typing import Any

from stillframe.attach.cpython.limits import MAX_SENDING_FRAMES
from stillframe.attach.cpython.objects.coroutines import MAX_AWAITS, MAX_CALLBACKS, WRAPPERS
from stillframe.attach.labels.plans import Step
from stillframe.sampler.sources.application.objects import MISSING, items_of, local, type_name

_FRAME_AND_AWAITED = {  # by the type's id, since hashing a class can run its metaclass's code
    id(CoroutineType): attrgetter("cr_frame", "cr_await"),
    id(GeneratorType): attrgetter("gi_frame", "gi_yieldfrom"),
    id(AsyncGeneratorType): attrgetter("ag_frame", "ag_await"),
}


def _asyncio(name: str) -> Any:
    """Gives () if the module lacks the name or has not been imported. Nothing is a subclass of ()."""
    return getattr(sys.modules.get("_asyncio"), name, ())


def current_task() -> Any:
    if not _asyncio("Task") or (loop := _asyncio("_get_running_loop")()) is None:
        return None
    if sys.version_info >= (3, 14):  # earlier versions of this function hash the loop
        return _asyncio("current_task")(loop)
    return next((task for each, task in items_of(_asyncio("_current_tasks")) if each is loop), None)


def sender_of(value: Any, step: Step) -> Any:
    """Finds none from Python 3.14 on, where other threads' running tasks cannot be listed."""
    for _, task in items_of(_asyncio("_current_tasks")) if value is not None else ():
        if any(local(frame, step) is value for frame in frames_of(task)[:MAX_SENDING_FRAMES]):
            return task
    return MISSING


def woken_by(callback: Any, _: Step) -> Any:
    wakes = type(callback) is BuiltinMethodType and issubclass(type(callback.__self__), _asyncio("Task"))
    return callback.__self__ if wakes else MISSING


def callbacks_of(value: Any) -> list[Any]:
    pairs = issubclass(type(value), _asyncio("Future")) and _asyncio("Future")._callbacks.__get__(value)
    return [callback for callback, _ in pairs or ()][:MAX_CALLBACKS]


def frames_of(task: Any) -> list[FrameType]:
    """Innermost first: the frames that a suspended task awaits in, or the stack of the thread that is running it."""
    awaitable = issubclass(type(task), _asyncio("Task")) and _asyncio("Task").get_coro(task)
    if type(awaitable) is CoroutineType and awaitable.cr_running:
        stacks = ([frame for frame, _ in walk_stack(top)] for top in sys._current_frames().values())
        return next((stack for stack in stacks if awaitable.cr_frame in stack), [])
    frames = []
    for _ in range(MAX_AWAITS):
        if fields := _FRAME_AND_AWAITED.get(id(type(awaitable))):
            frame, awaitable = fields(awaitable)
            frames += [frame] if frame else []
        elif type_name(awaitable) in WRAPPERS:
            awaitable = gc.get_referents(awaitable)[0]
        else:
            break
    return frames[::-1]
