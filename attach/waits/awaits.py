"""Where libraries suspend a task, and what it awaits there.

The readers find out the rest from objects: asyncio's locks and queues, other tasks, and work given to an executor.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.labels.plans import Action, Plan, Step
from stillframe.attach.labels.plans import Kind as StepKind
from stillframe.attach.waits.found import Kind
from stillframe.attach.waits.places import Places, any_of, is_on


class Await(NamedTuple):
    kind: Kind
    # From the frame's locals to the descriptor, or for a process to its PID. A path is followed wherever in the stack
    # the frame is, so only a function that can await nothing else has one.
    paths: tuple[str, ...] = ()
    lines: range | None = None


def _through_transport(*starts: str) -> Await:
    """asyncio's own transports: a socket, TLS over one, or a pipe. uvloop's keep their descriptors in C."""
    ends = "_sock_fd", "_ssl_protocol._transport._sock_fd", "_fileno"
    return Await(Kind.SOCKET, tuple(f"{start}.{end}" for start in starts for end in ends))


_SOCKET, _LOCK, _THREAD, _TASK = map(Await, (Kind.SOCKET, Kind.LOCK, Kind.THREAD, Kind.TASK))
_OWN_TRANSPORT = _through_transport("self._transport")
# A socket object keeps its descriptor in C, but the loop gives the future a callback that unregisters it.
_BARE_SOCKET = Await(Kind.SOCKET, ("fut.callbacks().args[0]",))
_ANYIO = "anyio/_backends/_asyncio.py"

_AWAITS = Places(
    ("asyncio/tasks.py:sleep", Await(Kind.SLEEP)),
    ("asyncio/tasks.py:_wait", _TASK),
    ("asyncio/tasks.py:_wait_for_one", _TASK),
    ("asyncio/tasks.py:_cancel_and_wait", _TASK),
    # Up to 3.11, wait_for makes a task. Later versions await their argument itself, further down the function.
    ("asyncio/tasks.py:wait_for", Await(Kind.TASK, lines=range(46))),
    ("asyncio/taskgroups.py:__aexit__", _TASK),
    ("asyncio/taskgroups.py:_aexit", _TASK),
    ("asyncio/staggered.py:staggered_race", _TASK),
    ("asyncio/threads.py:to_thread", _THREAD),
    ("asyncio/base_events.py:getaddrinfo", _THREAD),
    ("asyncio/base_events.py:getnameinfo", _THREAD),
    ("asyncio/base_events.py:_create_connection_transport", _through_transport("transport")),  # the TLS handshake
    ("asyncio/base_events.py:start_tls", _through_transport("transport")),
    *(
        (f"asyncio/selector_events.py:sock_{name}", _BARE_SOCKET)
        for name in ("connect", "recv", "recv_into", "recvfrom", "recvfrom_into", "sendall", "sendto")
    ),
    ("asyncio/selector_events.py:sock_accept", _SOCKET),
    ("asyncio/streams.py:open_connection", _SOCKET),  # it is innermost only under uvloop
    ("asyncio/streams.py:_wait_for_data", _OWN_TRANSPORT),
    ("asyncio/streams.py:drain", _OWN_TRANSPORT),
    ("asyncio/subprocess.py:wait", Await(Kind.PROCESS, ("self.pid",))),
    # AnyIO, and so httpx and Starlette
    (f"{_ANYIO}:receive", _OWN_TRANSPORT),
    (f"{_ANYIO}:send", _OWN_TRANSPORT),
    (f"{_ANYIO}:connect_tcp", _SOCKET),
    (f"{_ANYIO}:wait", Await(Kind.PROCESS, ("self._process.pid",))),  # an Event's `wait` has no such path
    (f"{_ANYIO}:run_sync_in_worker_thread", _THREAD),
    (f"{_ANYIO}:acquire", _LOCK),
    (f"{_ANYIO}:acquire_on_behalf_of", _LOCK),
    (f"{_ANYIO}:__aexit__", _TASK),
    *(
        (f"starlette/middleware/base.py:{name}", _TASK)
        for name in ("call_next", "body_stream", "wrap", "close_recv_stream_on_response_sent")
    ),
    ("asgiref/sync.py:__call__", _THREAD),
    # Servers
    ("uvicorn/protocols/http/h11_impl.py:receive", _through_transport("self.transport")),
    ("uvicorn/protocols/http/httptools_impl.py:receive", _through_transport("self.transport")),
    ("uvicorn/protocols/http/flow_control.py:drain", _OWN_TRANSPORT),
    ("gunicorn/asgi/protocol.py:_wait_for_data", _through_transport("self.protocol.transport")),
    ("gunicorn/asgi/protocol.py:_serve_http_request", _TASK),
    # aiohttp
    ("aiohttp/streams.py:_wait", _through_transport("self._protocol.transport")),
    ("aiohttp/streams.py:read", _through_transport("self.transport", "self._protocol.transport")),
    ("aiohttp/base_protocol.py:_drain_helper", _through_transport("self.transport")),
    ("aiohttp/client_ws.py:receive", _through_transport("self._writer.transport")),
    ("aiohttp/web_ws.py:receive", _through_transport("self._writer.transport")),
    ("aiohttp/connector.py:_wait_for_available_connection", _LOCK),
    ("aiohttp/connector.py:connect", _LOCK),  # where older versions wait for the pool
    ("aiohttp/connector.py:_wrap_create_connection", _SOCKET),
    ("aiohttp/connector.py:_resolve_host", _TASK),
    # asyncpg's protocol is in Cython, so these are its innermost frames. redis.asyncio uses asyncio's streams.
    ("asyncpg/connection.py:execute", _OWN_TRANSPORT),
    ("asyncpg/connection.py:_do_execute", _OWN_TRANSPORT),
    ("asyncpg/connection.py:_get_statement", _OWN_TRANSPORT),
    ("asyncpg/prepared_stmt.py:__do_execute", _through_transport("self._connection._transport")),
    ("asyncpg/cursor.py:_exec", _through_transport("self._connection._transport")),
    ("asyncpg/cursor.py:_bind_exec", _through_transport("self._connection._transport")),
    ("asyncpg/connect_utils.py:_create_ssl_connection", _through_transport("tr")),
    ("asyncpg/connect_utils.py:__connect_addr", _through_transport("tr")),
    ("psycopg/waiting.py:wait_async", Await(Kind.SOCKET, ("fileno",))),
    ("psycopg/waiting.py:wait_conn_async", Await(Kind.SOCKET, ("fileno",))),
    # gevent's parked greenlets, for which the readers follow no path
    ("gevent/hub.py:sleep", Await(Kind.SLEEP)),
    ("gevent/thread.py:acquire", _LOCK),
    *(
        (f"gevent/_socketcommon.py:{name}", _SOCKET)
        for name in ("_internal_connect", "recv", "recv_into", "recvfrom", "recvfrom_into", "send", "sendto")
    ),
    *((f"gevent/ssl.py:{name}", _SOCKET) for name in ("do_handshake", "read", "write", "send")),
)
# Libraries build their own waits from these, so the frame that called them knows better.
_MEANS = any_of(
    "asyncio/locks.py:wait",
    "asyncio/queues.py:get",
    "asyncio/tasks.py:wait",
    "asyncio/tasks.py:_wait",
    "asyncio/tasks.py:wait_for",
    "asyncio/streams.py:_drain_helper",
    "asyncio/base_subprocess.py:_wait",
    f"{_ANYIO}:wait",
    "anyio/streams/memory.py:receive",
    "anyio/abc/_streams.py:__anext__",
)


def awaited_in(frames: Sequence[Frame]) -> Kind | None:
    """`frames` are a suspended task's, innermost first."""
    user = next((frame for frame in frames if frame not in _MEANS), None)
    telling = filter(None, (user, *frames[:1]))
    return next((each.kind for frame in telling for each in _AWAITS.of(frame) if is_on(each.lines, frame)), None)


def plans() -> list[Plan]:
    """The plans that find the descriptor or the child that a suspended task awaits."""
    from stillframe.attach.labels import paths

    made = []
    for place, awaited in _AWAITS.rows:
        action = Action.AWAITS_CHILD if awaited.kind == Kind.PROCESS else Action.AWAITS_DESCRIPTOR
        for path in awaited.paths:
            (steps,) = paths.parse(f"{place}():{path}")
            made.append(Plan(action, "", (*steps, Step("", StepKind.INT)), is_optional=True))
    return made
