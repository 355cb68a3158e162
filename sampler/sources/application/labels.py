"""The calling thread's own labels: `profile_labels`, and the endpoint by the plans that the helper runs."""

import contextvars
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any

from stillframe.attach.cpython.layout.fields import BORROWERS
from stillframe.attach.cpython.limits import MAX_LABEL, MAX_LABELS, MAX_SENDING_FRAMES
from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.plans import Action, Kind, Plan, Step
from stillframe.attach.labels.resolve import Found, Resolver, merge, plans_for
from stillframe.attach.labels.sources import SOURCES

_ROUTERS = [each.module for each in SOURCES if "endpoint" in each.labels]
_PLANS = plans_for((), {"endpoint"}, profile_labels=False)
_SCALARS = str, int, float, bytes, type(None)
_MAX_AWAITS = 1000
_resolver = Resolver()


def own_labels(frames: Sequence[FrameType]) -> Labels:
    variables = {variable.name: value for variable, value in contextvars.copy_context().items()}
    given = variables.get("profile_labels")
    pairs = islice(given.copy().items(), MAX_LABELS) if isinstance(given, dict) else ()
    explicit = {
        key[:MAX_LABEL]: _text(value) for key, value in pairs if isinstance(key, str) and key and _is_scalar(value)
    }
    if "endpoint" not in explicit and any(module in sys.modules for module in _ROUTERS):
        explicit = dict(merge(_endpoint(variables, frames))) | explicit
    return tuple(explicit.items())


def _is_scalar(value: object) -> bool:
    return (isinstance(value, _SCALARS) and not (isinstance(value, int) and value.bit_length() > 960)) or type(
        value
    ).__name__ == "UUID"


def _text(value: object) -> str:
    plain = (
        str.__str__(value)
        if isinstance(value, str)
        else value.decode(errors="backslashreplace")
        if isinstance(value, bytes)
        else str(value)
    )
    return plain if len(plain) <= MAX_LABEL else plain[:MAX_LABEL] + "…"


@lru_cache(maxsize=4096)
def _is_at(name: str, file: str, function: str, ending: str) -> bool:
    return name == function and f"/{file}".endswith(f"/{ending}")


def _endpoint(variables: dict[str, Any], frames: Sequence[FrameType]) -> Iterator[Found | None]:
    may_borrow, borrowed = any(module in sys.modules for module in BORROWERS), False
    task = _current_task() if may_borrow else None
    names = {frame.f_code.co_name for frame in frames}
    for plan in _PLANS:
        borrowed &= plan.action == Action.BORROW
        root = plan.steps[0]
        if (
            borrowed
            or (plan.action == Action.BORROW and not may_borrow)
            or (root.kind == Kind.FRAME and root.text not in names)
        ):
            continue
        starts: Sequence[Any] = [task if root.kind == Kind.TASK else variables.get(root.text)]
        if root.kind == Kind.FRAME:
            starts = [
                x for x in frames if _is_at(x.f_code.co_name, x.f_code.co_filename, root.text, plan.steps[1].text)
            ]
        for end in (end for start in starts for end in _follow(plan, 1, start, frames)):
            if plan.action != Action.BORROW:
                yield _resolver.interpret(plan.key, _text(end))
                if plan.action == Action.FIND:
                    return
            elif suspended := _frames_of(end):
                task, frames, borrowed = end, suspended, True
                names = {frame.f_code.co_name for frame in frames}
                break


def _current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else None


def _frames_of(task: Any) -> list[FrameType]:
    frames: list[FrameType] = []
    coroutine = getattr(task, "_coro", None)
    if coroutine and getattr(coroutine, "cr_running", False):
        stacks = ([frame for frame, _ in walk_stack(top)] for top in sys._current_frames().values())
        return next((stack for stack in stacks if coroutine.cr_frame in stack), [])
    while (frame := getattr(coroutine, "cr_frame", None)) and len(frames) < _MAX_AWAITS:
        frames.append(frame)
        coroutine = coroutine.cr_await  # type: ignore[union-attr]
    return frames[::-1]


def _has_in_variable(task: Any, name: str, value: object) -> bool:
    inner = _frames_of(task)[:MAX_SENDING_FRAMES]
    return any(name in frame.f_code.co_varnames and frame.f_locals.get(name) is value for frame in inner)


def _follow(plan: Plan, index: int, value: Any, frames: Sequence[FrameType]) -> Iterator[Any]:
    if value is None or index == len(plan.steps):
        yield from [value] * (value is not None)
        return
    try:
        nexts = _take(plan.steps[index], value, frames)
    except Exception:  # it is not shaped as the step expects
        return
    for each in nexts:
        yield from _follow(plan, index + 1, each, frames)


def _take(step: Step, value: Any, frames: Sequence[FrameType]) -> list[Any]:
    match step.kind:
        case Kind.FILE:
            return [value]
        case Kind.LOCAL:
            return [value.f_locals[step.text]]
        case Kind.CALLEE:
            return [*frames[: frames.index(value)][-1:]]
        case Kind.HAVING:
            return [value] * hasattr(value, step.text)
        case Kind.STR:
            return [value] * isinstance(value, str)
        case Kind.CLOSURE:
            return [value.__closure__[value.__code__.co_freevars.index(step.text)].cell_contents]
        case Kind.CALLBACK:
            return [callback for callback, _ in value._callbacks]
        case Kind.WAKES:
            return [value.__self__] * hasattr(value.__self__, "_coro")
        case Kind.SENDER:  # from 3.14 this dict stays empty
            running = list(sys.modules["asyncio"].tasks._current_tasks.values())
            return [task for task in running if _has_in_variable(task, step.text, value)]
        case Kind.PREFIX:
            return [each for key, each in value.items() if key.startswith(step.text)][:1]
        case Kind.NUMBER:
            return [value[int(step.text)]]
    return [value[step.text] if isinstance(value, dict) else getattr(value, step.text)]
