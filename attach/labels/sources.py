"""Where each library keeps a request's identity. docs/labels.md lists the tested versions.

A path is steps with spaces between them; attach/labels/plans.py says what each kind means. A step that finds
nothing shows that the library has changed, unless it ends in `?`. For each label the first source wins.
"""

from collections.abc import Callable
from typing import NamedTuple

from stillframe.attach.labels.plans import Action


class Source(NamedTuple):
    label: str
    path: str
    format: Callable[[str], str] = str
    action: Action = Action.FIND


class Library(NamedTuple):
    name: str
    module: str
    sources: list[Source]

    @property
    def labels(self) -> list[str]:
        found = {source.label for source in self.sources if source.action != Action.BORROW}
        found |= {"trace_id", "span_id"} if "trace_and_span_id" in found else set()
        return [label for label in ("endpoint", "trace_id", "span_id", "span_name", "task_name") if label in found]


def _hex(digits: int) -> Callable[[str], str]:
    return lambda number: hex(int(number))[2:].zfill(digits)


def _django_route(route: str) -> str:
    return route if route.startswith(("^", "/")) else f"/{route}"


_OTEL_SPAN = "variable:current_context prefix:current-span-?"
_FASTAPI_REQUEST = "variable:current_context prefix:fastapi.request-?"
_SENTRY_SPAN = "variable:current_scope _span"
_STARLETTE_ROUTE = "frame:handle file:starlette/routing.py local:self"
_DJANGO_ROUTE = "file:django/core/handlers/base.py local:request resolver_match route str:"
_ANYIO_FUTURE = "frame:run file:anyio/_backends/_asyncio.py local:future?"
_WORK_ITEM = "frame:run file:concurrent/futures/thread.py local:self?"

# From a task to the one that awaits it: itself, or through gather or shield, a TaskGroup, AnyIO's, wait, wait_for.
_TO_WAITER = [
    f"task: callback: {path}"
    for path in (
        "wakes:",
        "closure:outer? callback: wakes:",
        "__self__? _parent_task?",
        "closure:self? cancel_scope? _host_task?",
        "closure:waiter? callback: wakes:",
        "args? number:0? callback: wakes:",
    )
]

# From work that to_thread or run_in_executor gave to a pool, to the task that gave it. The pool's thread can take
# the GIL, and run for milliseconds, before that task gets as far as `await`.
_FROM_WORK_ITEM = (
    "future? _done_callbacks? number:0? closure:destination? callback: wakes:",
    "future? sender:f",
    "future? sender:future",
    "fn? sender:func_call",
    "task? number:0? sender:func_call",  # from 3.14
)


def _borrow(path: str) -> Source:
    """Where no frame has the route, those of the task at the path's end are searched next."""
    return Source("endpoint", path, action=Action.BORROW)


LIBRARIES = [
    Library("Flask", "flask", [Source("endpoint", "variable:flask.request_ctx request url_rule rule str:")]),
    Library(
        "FastAPI",
        "fastapi",
        [
            Source("endpoint", f"{_FASTAPI_REQUEST} route str:"),
            Source("started", f"{_FASTAPI_REQUEST} span? _start_time? int:?"),
        ],
    ),
    Library("AnyIO", "anyio", [_borrow(f"{_ANYIO_FUTURE} {path}") for path in ("callback: wakes:", "sender:future")]),
    Library("asgiref", "asgiref", [_borrow("frame:run_child file:asgiref/sync.py local:calling_task?")]),
    Library(
        "asyncio",
        "_asyncio",
        [
            Source("task_name", "task: task_name: str:?"),
            Source("task_name", "task: task_name: int:?", "Task-{}".format),
            *(Source("awaited_by", f"{path} task_name: str:?") for path in _TO_WAITER),
            *(Source("awaited_by", f"{path} task_name: int:?", "Task-{}".format) for path in _TO_WAITER),
            *map(_borrow, _TO_WAITER),
            *(_borrow(f"{_WORK_ITEM} {path}") for path in _FROM_WORK_ITEM),
        ],
    ),
    Library(
        "Starlette",
        "starlette",
        [
            Source("endpoint", f"{_STARLETTE_ROUTE} having:_base_app path str:", action=Action.GATHER),
            Source("endpoint", f"{_STARLETTE_ROUTE} having:endpoint path_format str:"),
            # FastAPI's included routers do not pass through Starlette's `handle`.
            Source("endpoint", "frame:handle file:fastapi/routing.py local:effective_context? path_format str:"),
        ],
    ),
    Library(
        "Django",
        "django",
        [
            *(
                Source("endpoint", f"frame:{function} {_DJANGO_ROUTE}", _django_route)
                for function in ("get_response", "get_response_async", "_get_response_async")
            ),
            # Under WSGI, an async view runs in a thread of its own.
            Source(
                "endpoint",
                "frame:main_wrap file:asgiref/sync.py callee: local:request? resolver_match? route str:",
                _django_route,
            ),
            # An asgiref that does not name the calling task still passes the view its request.
            Source(
                "endpoint",
                "frame:thread_handler file:asgiref/sync.py local:args? number:0? args? number:0? resolver_match?"
                " route str:",
                _django_route,
            ),
        ],
    ),
    Library("Celery", "celery", [Source("endpoint", "frame:trace_task file:celery/app/trace.py local:name str:")]),
    Library(
        "OpenTelemetry",
        "opentelemetry.trace",
        [
            Source("trace_id", f"{_OTEL_SPAN} _context number:0 int:", _hex(32)),
            Source("span_id", f"{_OTEL_SPAN} _context number:1 int:", _hex(16)),
            Source("span_name", f"{_OTEL_SPAN} _name? str:"),
            Source("started", "variable:flask.request_ctx request? environ? opentelemetry-flask.starttime_key? int:?"),
            Source("started", f"{_OTEL_SPAN} _start_time? int:?"),
        ],
    ),
    Library(
        "Sentry",
        "sentry_sdk",
        [
            Source("trace_id", f"{_SENTRY_SPAN} _trace_id str:"),
            Source("span_id", f"{_SENTRY_SPAN} _span_id str:"),
            Source("span_name", f"{_SENTRY_SPAN} _name? str:"),
            Source("started_monotonic", f"{_SENTRY_SPAN} _segment? _start_timestamp_monotonic_ns? int:?"),
        ],
    ),
    Library("ddtrace", "ddtrace", [Source("trace_and_span_id", "record:")]),
]
