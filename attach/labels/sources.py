"""The built-in label sources: where frameworks and tracers keep a request's identity. docs/labels.md has versions.

A path is steps with spaces between them; plans.py says what each kind of step means. A step that finds nothing is
taken as a sign that the package has changed, unless the step ends in `?`. For each label, the first rule wins.
"""

from collections.abc import Callable
from typing import NamedTuple

from stillframe.attach.labels.plans import Action


class Rule(NamedTuple):
    label: str
    path: str
    format: Callable[[str], str] = str
    action: Action = Action.FIND


class Source(NamedTuple):
    name: str
    module: str
    rules: list[Rule]

    @property
    def labels(self) -> list[str]:
        found = {rule.label for rule in self.rules if rule.action != Action.BORROW}
        found |= {"trace_id", "span_id"} if "trace_and_span_id" in found else set()
        return [label for label in ("endpoint", "trace_id", "span_id", "span_name", "task_name") if label in found]


def _hex(digits: int) -> Callable[[str], str]:
    return lambda number: hex(int(number))[2:].zfill(digits)


def _django_route(route: str) -> str:
    return route if route.startswith(("^", "/")) else f"/{route}"


_OTEL_SPAN = "variable:current_context prefix:current-span-?"
_FASTAPI_REQUEST = "variable:current_context prefix:fastapi.request-?"
_FASTAPI_ROUTE = "frame:handle file:fastapi/routing.py"
_SENTRY_SPAN = "variable:current_scope _span"
_STARLETTE_ROUTE = "frame:handle file:starlette/routing.py local:self"
_DJANGO_REQUEST = "file:django/core/handlers/base.py local:request resolver_match"
_DJANGO_MATCHES = (
    *(f"frame:{name} {_DJANGO_REQUEST}" for name in ("get_response", "get_response_async", "_get_response_async")),
    # Under WSGI, an async view runs in a thread of its own.
    "frame:main_wrap file:asgiref/sync.py callee: local:request? resolver_match?",
    # An asgiref that does not name the calling task still passes the view its request.
    "frame:thread_handler file:asgiref/sync.py local:args? number:0? args? number:0? resolver_match?",
)
_ANYIO_FUTURE = "file:anyio/_backends/_asyncio.py local:future?"
# From a pool's thread to the task that gave it work. Since 4.17 that task awaits it through `asyncio.wait`.
_FROM_ANYIO_JOB = (
    f"frame:run {_ANYIO_FUTURE} callback: wakes:",
    f"frame:run {_ANYIO_FUTURE} sender:future",
    f"frame:_run_job {_ANYIO_FUTURE} callback: closure:waiter? callback: wakes:",
    f"frame:_run_job {_ANYIO_FUTURE} sender:future",
)
_WORK_ITEM = "frame:run file:concurrent/futures/thread.py local:self?"

# From a task to the one that awaits it: directly, or by gather or shield, TaskGroup, AnyIO's group, wait or wait_for.
_TO_WAITER = (
    "task: callback: wakes:",
    "task: callback: closure:outer? callback: wakes:",
    "task: callback: __self__? _parent_task?",
    "task: callback: closure:self? cancel_scope? _host_task?",
    "task: callback: closure:waiter? callback: wakes:",
    "task: callback: args? number:0? callback: wakes:",
)

# From work that to_thread or run_in_executor gave to a pool, to the task that gave it. The pool's thread can take
# the GIL, and run for milliseconds, before that task gets as far as `await`.
_FROM_WORK_ITEM = (
    "future? _done_callbacks? number:0? closure:destination? callback: wakes:",
    "future? sender:f",
    "future? sender:future",
    "fn? sender:func_call",
    "task? number:0? sender:func_call",  # from 3.14
)


def _borrow(path: str) -> Rule:
    """If no frame so far has the route, the frames of the task at the path's end are searched next."""
    return Rule("endpoint", path, action=Action.BORROW)


SOURCES = [
    Source("Flask", "flask", [Rule("endpoint", "variable:flask.request_ctx request url_rule rule str:")]),
    Source(
        "FastAPI",
        "fastapi",
        [
            Rule("endpoint", f"{_FASTAPI_REQUEST} route str:"),
            Rule("started", f"{_FASTAPI_REQUEST} span? _start_time? int:?"),
        ],
    ),
    Source("AnyIO", "anyio", [*map(_borrow, _FROM_ANYIO_JOB)]),
    Source("asgiref", "asgiref", [_borrow("frame:run_child file:asgiref/sync.py local:calling_task?")]),
    Source(
        "asyncio",
        "_asyncio",
        [
            Rule("task_name", "task: task_name: str:?"),
            Rule("task_name", "task: task_name: int:?", "Task-{}".format),
            *(Rule("awaited_by", f"{path} task_name: str:?") for path in _TO_WAITER),
            *(Rule("awaited_by", f"{path} task_name: int:?", "Task-{}".format) for path in _TO_WAITER),
            *map(_borrow, _TO_WAITER),
            *(_borrow(f"{_WORK_ITEM} {path}") for path in _FROM_WORK_ITEM),
        ],
    ),
    Source(
        "Starlette",
        "starlette",
        [
            Rule("endpoint", f"{_STARLETTE_ROUTE} having:_base_app path str:", action=Action.GATHER),
            Rule("endpoint", f"{_STARLETTE_ROUTE} having:endpoint path_format str:"),
            # FastAPI's included routers do not pass through Starlette's `handle`, nor in 0.170 do its other routes.
            Rule("endpoint", f"{_FASTAPI_ROUTE} local:effective_context? path_format str:"),
            Rule("endpoint", f"{_FASTAPI_ROUTE} local:self having:endpoint path_format str:"),
        ],
    ),
    Source("Django", "django", [Rule("endpoint", f"{path} route str:", _django_route) for path in _DJANGO_MATCHES]),
    Source("Celery", "celery", [Rule("endpoint", "frame:trace_task file:celery/app/trace.py local:name str:")]),
    Source(
        "OpenTelemetry",
        "opentelemetry.trace",
        [
            Rule("trace_id", f"{_OTEL_SPAN} _context number:0 int:", _hex(32)),
            Rule("span_id", f"{_OTEL_SPAN} _context number:1 int:", _hex(16)),
            Rule("span_name", f"{_OTEL_SPAN} _name? str:"),
            Rule("started", "variable:flask.request_ctx request? environ? opentelemetry-flask.starttime_key? int:?"),
            Rule("started", f"{_OTEL_SPAN} _start_time? int:?"),
        ],
    ),
    Source(
        "Sentry",
        "sentry_sdk",
        [
            Rule("trace_id", f"{_SENTRY_SPAN} _trace_id str:"),
            Rule("span_id", f"{_SENTRY_SPAN} _span_id str:"),
            Rule("span_name", f"{_SENTRY_SPAN} _name? str:"),
            Rule("started_monotonic", f"{_SENTRY_SPAN} _segment? _start_timestamp_monotonic_ns? int:?"),
        ],
    ),
    Source("ddtrace", "ddtrace", [Rule("trace_and_span_id", "record:")]),
]
