"""Tells from its stack whether a thread or task waits for work: in a known dispatch loop, and for no request.

A false "idle" hides a real wait, so a stack must pass three checks. It is in the very call in which the loop waits.
Only the plumbing of waiting runs inside that call, and so no signal handler or finalizer. And nothing outside the loop
is serving a request. places.py says how a place is written.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.waits.found import Kind, Wait
from stillframe.attach.waits.places import Places, any_of, is_at, is_on

_ANYTHING = "..."


class Loop(NamedTuple):
    """A loop waits for work while it is in this call. Its other calls are the work."""

    # The places that lead from the loop to its wait. If there are none, the loop calls C and has the innermost frame.
    # Only plumbing may follow them, unless the last is `...`.
    callees: str = ""
    lines: range | None = None  # where the call is, if a job can be the same call or be in C too
    part_of: str = ""  # the name of a function of _REQUESTS that is always outside this loop, and so says nothing


_SELECT = Loop("selectors.py:select")
_EVENT = Loop("threading.py:wait")  # or a Condition
_QUEUE = Loop("queue.py:get")
_TASK_SLEEP = Loop("asyncio/tasks.py:sleep")
_CONNECTIONS = Loop("multiprocessing/connection.py:wait")
_MESSAGE = Loop("multiprocessing/connection.py:recv")
_BROKER = "kombu/connection.py:drain_events"
_REQUEST_LINE = Loop("socket.py:readinto", part_of="finish_request")
_POOL_GET = range(13, 20)  # after the initializer, and before the job
_ANYIO_RUN = "anyio/_backends/_asyncio.py:run"

_LOOPS = Places(
    # The standard library's pools
    ("concurrent/futures/thread.py:_worker", Loop()),
    ("concurrent/futures/thread.py:_worker", _QUEUE),  # gevent swaps the queue for one in Python
    ("concurrent/futures/process.py:_process_worker", Loop("multiprocessing/queues.py:get")),
    ("concurrent/futures/process.py:wait_result_broken_or_wakeup", _CONNECTIONS),
    ("multiprocessing/queues.py:_feed", _EVENT),
    ("multiprocessing/pool.py:worker", Loop(lines=_POOL_GET)),
    ("multiprocessing/pool.py:worker", Loop("multiprocessing/queues.py:get", _POOL_GET)),
    ("multiprocessing/pool.py:_handle_tasks", Loop()),
    ("multiprocessing/pool.py:_handle_results", Loop()),
    ("multiprocessing/pool.py:_handle_results", _MESSAGE),
    ("multiprocessing/pool.py:_wait_for_updates", _CONNECTIONS),
    ("multiprocessing/forkserver.py:main", _SELECT),
    ("multiprocessing/resource_tracker.py:main", Loop()),
    ("multiprocessing/managers.py:serve_forever", _EVENT),
    ("multiprocessing/managers.py:serve_client", _MESSAGE),
    ("logging/handlers.py:_monitor", Loop("logging/handlers.py:dequeue")),
    # Its servers, which Werkzeug's and Django's are built on
    ("socket.py:accept", Loop()),
    ("socketserver.py:serve_forever", _SELECT),
    ("socketserver.py:handle_request", _SELECT),
    ("http/server.py:handle_one_request", _REQUEST_LINE),
    ("django/core/servers/basehttp.py:handle_one_request", _REQUEST_LINE),
    ("django/utils/autoreload.py:tick", Loop()),
    ("werkzeug/_reloader.py:run", Loop()),
    # Event loops, and the pools beside them
    ("asyncio/base_events.py:_run_once", _SELECT),
    ("asyncio/base_events.py:serve_forever", Loop()),
    ("asyncio/selector_events.py:sock_accept", Loop()),
    (_ANYIO_RUN, Loop("queue.py:get", range(8))),
    ("gevent/hub.py:run", Loop()),
    ("gevent/hub.py:run", Loop("gevent/libuv/loop.py:run")),
    ("gevent/hub.py:run", Loop("gevent/libev/corecffi.py:run")),
    ("gevent/_socket3.py:accept", Loop()),
    ("gevent/baseserver.py:serve_forever", Loop()),
    ("gevent/pywsgi.py:read_requestline", Loop("socket.py:readinto")),
    ("gevent/threadpool.py:run", Loop("gevent/_threading.py:get")),
    ("gevent/threadpool.py:_begin", Loop()),
    # gunicorn
    ("gunicorn/arbiter.py:sleep", Loop()),
    ("gunicorn/arbiter.py:wait_for_signals", Loop()),
    ("gunicorn/arbiter.py:wait_for_signals", _QUEUE),
    ("gunicorn/workers/sync.py:wait", Loop()),
    ("gunicorn/workers/gthread.py:run", _SELECT),
    ("gunicorn/workers/gthread.py:run", Loop("gthread.py:wait_for_and_dispatch_events selectors.py:select")),
    ("gunicorn/workers/ggevent.py:run", Loop()),
    ("gunicorn/http/message.py:parse", Loop("gunicorn/http/message.py:get_data", range(4))),  # a request's first byte
    ("gunicorn/http/message.py:parse", Loop("gunicorn/http/message.py:read_into", range(4))),
    ("gunicorn/workers/gasgi.py:_serve", _TASK_SLEEP),
    ("gunicorn/asgi/lifespan.py:_receive", Loop("asyncio/queues.py:get")),
    ("gunicorn/asgi/protocol.py:_handle_connection", Loop("asyncio/locks.py:wait")),
    # Other servers
    ("uvicorn/server.py:main_loop", _TASK_SLEEP),
    ("uvicorn/lifespan/on.py:receive", Loop("asyncio/queues.py:get")),
    ("uvicorn/supervisors/multiprocess.py:run", _EVENT),
    ("uvicorn/supervisors/multiprocess.py:pong", _MESSAGE),
    ("uvicorn/supervisors/basereload.py:pause", _EVENT),
    ("uvicorn/supervisors/watchfilesreload.py:should_restart", Loop("watchfiles/main.py:watch")),
    ("uvicorn/supervisors/watchfilesreload.py:should_restart", Loop("basereload.py:pause")),
    ("aiohttp/web.py:_run_app", _TASK_SLEEP),
    ("aiohttp/worker.py:_run", Loop()),
    ("aiohttp/web_protocol.py:start", Loop(lines=range(35))),  # later it awaits the request's task
    ("waitress/wasyncore.py:poll", Loop()),
    ("waitress/wasyncore.py:poll2", Loop()),
    ("waitress/task.py:handler_thread", _EVENT),
    ("grpc/_server.py:_serve", Loop()),
    ("grpc/_server.py:wait_for_termination", Loop("grpc/_common.py:wait")),
    # These only watch the connection while another task serves the request. Their time is not the client's fault.
    ("django/core/handlers/asgi.py:listen_for_disconnect", Loop(_ANYTHING)),
    ("starlette/responses.py:listen_for_disconnect", Loop(_ANYTHING, part_of="run_asgi")),
    # Job queues
    ("kombu/asynchronous/hub.py:create_loop", Loop("kombu/utils/eventio.py:poll")),
    ("celery/worker/loops.py:synloop", Loop(_BROKER)),
    ("celery/worker/loops.py:synloop", Loop(f"celery/worker/loops.py:_loop_cycle {_BROKER}")),
    ("celery/worker/pidbox.py:loop", Loop(_BROKER)),
    ("celery/utils/timer2.py:run", Loop()),
    ("billiard/pool.py:workloop", Loop("billiard/pool.py:receive")),
    ("rq/worker.py:dequeue_job_and_maintain_ttl", Loop(f"rq/queue.py:dequeue_any {_ANYTHING}")),
    ("rq/worker/base.py:dequeue_job_and_maintain_ttl", Loop(f"rq/queue.py:dequeue_any {_ANYTHING}")),
    ("rq/scheduler.py:work", Loop()),
    ("rq/worker_pool.py:start", Loop()),
    ("rq/worker_pool.py:start", Loop("worker_pool.py:check_workers worker_pool.py:reap_workers process.py:join")),
    ("redis/client.py:run", Loop("redis/client.py:get_message")),  # a subscriber's thread, which RQ has too
    ("dramatiq/worker.py:run", _QUEUE),
    ("dramatiq/worker.py:run", Loop("dramatiq/brokers/redis.py:__next__")),
    ("dramatiq/worker.py:run", Loop(f"dramatiq/brokers/rabbitmq.py:__next__ {_ANYTHING}")),
    ("dramatiq/middleware/time_limit.py:run", Loop()),
    ("dramatiq/cli.py:main", Loop("multiprocessing/process.py:join")),
    ("dramatiq/cli.py:worker_process", Loop()),
    ("dramatiq/cli.py:watch_logs", _CONNECTIONS),
    # Libraries' own background threads
    ("opentelemetry/sdk/_shared_internal/__init__.py:worker", _EVENT),
    ("opentelemetry/sdk/trace/export/__init__.py:worker", _EVENT),
    ("opentelemetry/sdk/_logs/_internal/export/__init__.py:worker", _EVENT),
    ("opentelemetry/sdk/metrics/_internal/export/__init__.py:_ticker", _EVENT),
    ("sentry_sdk/worker.py:_target", Loop("sentry_sdk/_queue.py:get")),
    ("sentry_sdk/worker.py:_target", Loop("asyncio/queues.py:get")),
    ("sentry_sdk/monitor.py:_thread", Loop()),
    ("sentry_sdk/sessions.py:_thread", Loop()),
    ("sentry_sdk/sessions.py:_thread", _EVENT),
    ("sentry_sdk/_batcher.py:_flush_loop", _EVENT),
    ("sentry_sdk/_span_batcher.py:_flush_loop", _EVENT),
    ("psycopg_pool/pool.py:worker", Loop("psycopg_pool/_acompat.py:get")),
    ("psycopg_pool/pool_async.py:worker", Loop("asyncio/queues.py:get")),
    ("psycopg_pool/sched.py:run", _EVENT),
    ("psycopg_pool/sched_async.py:run", Loop(f"psycopg_pool/_acompat.py:wait_timeout {_ANYTHING}")),
)
_PLUMBING = re.compile(
    r"/(?:(?:threading|queue|selectors|socket|ssl|asyncio/locks|grpc/_common|gunicorn/http/unreader)\.py$"
    r"|(?:multiprocessing|billiard|gevent|kombu|amqp|redis)/)"
)
# gevent puts this in the place of a call to C.
_COOPERATIVE_SLEEP = "gevent/hub.py:sleep"

# uvloop has no Python frames, so the innermost one is whatever started it. Callbacks in C run under that frame too.
_RUNNERS = any_of(
    "asyncio/runners.py:run",
    "uvloop/__init__.py:run",
    "uvicorn/_compat.py:asyncio_run",
    "aiohttp/web.py:run_app",
    "aiohttp/worker.py:run",
    "gunicorn/workers/gasgi.py:run",
    _ANYIO_RUN,
)
_EPOLL = "epoll_wait", "epoll_pwait", "epoll_pwait2"

# These frames serve one request or job, as does a loop of _LOOPS that is not waiting. A loop inside one works for it.
_REQUESTS = any_of(
    "socketserver.py:finish_request",
    "gunicorn/workers/sync.py:handle",
    "gunicorn/workers/base_async.py:handle_request",
    "gevent/pywsgi.py:run_application",
    "uvicorn/protocols/http/h11_impl.py:run_asgi",
    "uvicorn/protocols/http/httptools_impl.py:run_asgi",
    "aiohttp/web_protocol.py:_handle_request",
    "celery/app/trace.py:trace_task",
    "rq/job.py:perform",
    "flask/app.py:wsgi_app",
    "django/core/handlers/wsgi.py:__call__",
)
# A forked child starts here. The frames outside are what its parent was doing.
_FORKS = any_of(
    "multiprocessing/process.py:_bootstrap",
    "billiard/process.py:_bootstrap",
    "gunicorn/arbiter.py:spawn_worker",
)
# The stack of a thread that Python started begins in one of these. Any other may be a request from a server in C.
_STARTS = "<module>", "_run_module_as_main", "_bootstrap"


def is_idle(frames: Sequence[Frame], wait: Wait) -> bool:
    """`frames` are Python's alone, innermost first."""
    is_in_c_loop = wait.call in _EPOLL and (not frames or frames[0] in _RUNNERS)
    if (is_in_c_loop or wait.kind == Kind.LISTENER) and not _is_in_request(frames, wait):
        return True
    if frames and is_at(_COOPERATIVE_SLEEP, frames[0]):
        frames = frames[1:]
    return any(
        _is_waiting(loop, frame, frames[:at][::-1]) and not _is_in_request(frames[at + 1 :], wait, loop.part_of)
        for at, frame in enumerate(frames)
        for loop in _LOOPS.of(frame)
    )


def _is_waiting(loop: Loop, frame: Frame, inner: Sequence[Frame]) -> bool:
    """`inner` are the frames inside the loop's, outermost first."""
    callees = loop.callees.removesuffix(_ANYTHING).split()
    if not is_on(loop.lines, frame) or len(inner) < len(callees) or not all(map(is_at, callees, inner)):
        return False
    rest = inner[len(callees) :]
    if not rest or loop.callees.endswith(_ANYTHING):
        return True
    return bool(callees) and all(_PLUMBING.search(f"/{each.file}") for each in rest)


def _is_in_request(outer: Sequence[Frame], wait: Wait, excused: str = "") -> bool:
    for at, frame in enumerate(outer):
        if frame in _FORKS:
            return False
        if frame in _REQUESTS and frame.function.rpartition(".")[2] != excused:
            return True
        # AnyIO has three functions `run` in one file: its pool's loop, and two that `anyio.run` calls.
        if frame in _LOOPS and not any(is_at("anyio/_core/_eventloop.py:run", each) for each in outer[at + 1 : at + 3]):
            return True
    # Only a thread is in a system call. Tasks and greenlets begin anywhere.
    return bool(wait.call and outer) and outer[-1].function.rpartition(".")[2] not in _STARTS
