"""Runs waitress so that no number of slow clients keeps another waiting.

Waitress stops accepting at its connection limit, restarts a timeout at every byte, and cannot close a client that does
not read. So each connection gets one request and fixed deadlines, and when too many are waiting the slowest is dropped.
"""

import logging
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

SENDING_TIME = 10.0  # seconds in which a client must send its whole request
PAUSE_TIME, READING_TIME = 30.0, 300.0  # seconds in which it must read the next part of the response, and all of it
_MAX_SENDING, _MAX_READING, _MAX_CONNECTIONS = 32, 16, 80
_THREADS, _MAX_HEADER = 16, 16 << 10
_CHECK_PERIOD, _IDLE_PERIOD = 1, 60


class _Connection(HTTPChannel):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.opened = time.monotonic()
        self.answered: float | None = None
        self.progressed = self.opened
        super().__init__(*arguments, **options)

    def service(self) -> None:
        headers: Any = self.requests[0].headers
        headers["CONNECTION"] = "close"  # otherwise responses could pile up for a client that never reads them
        super().service()

    def write_soon(self, data: bytes) -> int:
        self.answered = self.progressed = time.monotonic()
        return super().write_soon(data)

    def handle_write(self) -> None:
        self.progressed = time.monotonic()  # the socket has room again, so the client has read
        super().handle_write()

    def drop(self) -> None:
        """Resets the connection if the response is unfinished, so that the kernel frees what it has buffered."""
        with suppress(OSError):
            if self.socket and self.total_outbufs_len:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.handle_close()


def serve(listener: socket.socket, application: Callable[..., Iterable[bytes]]) -> None:
    """Serves on background threads until the process exits."""
    # The kernel then hands over a connection only once data has come, so it cannot be dropped before it could send any.
    with suppress(OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    sockets: dict[int, Any] = {}
    server: Any = create_server(
        application,
        map=sockets,
        sockets=[listener],
        backlog=socket.SOMAXCONN,
        threads=_THREADS,
        connection_limit=_MAX_CONNECTIONS,
        channel_timeout=int(READING_TIME),
        channel_request_lookahead=1,  # notices a client that has gone
        max_request_header_size=_MAX_HEADER,
        max_request_body_size=1024,
        outbuf_overflow=1 << 40,  # never to a temporary file: the root may be read-only
        outbuf_high_watermark=1 << 40,  # no thread waits for a client to read
        log_socket_errors=False,
        ident="stillframe",
    )
    server.channel_class = _Connection

    def run() -> None:
        # Each round accepts one connection at most. Slow ones are dropped between rounds, because within a round a
        # closed descriptor's poll result could be applied to a new socket with the same number.
        while True:
            wasyncore.loop(_CHECK_PERIOD if server.active_channels else _IDLE_PERIOD, True, sockets, count=1)
            for connection in _to_drop([*server.active_channels.values()]):
                connection.drop()

    threading.Thread(target=run, name="http", daemon=True).start()


def _to_drop(connections: list[_Connection]) -> set[_Connection]:
    """Returns the connections that are finished or too slow, but never one whose response is still being made."""
    now = time.monotonic()
    waiting = sorted((each for each in connections if not each.requests), key=lambda each: each.progressed)
    sending = [each for each in waiting if each.answered is None]
    reading = {each: each.answered for each in waiting if each.answered is not None and each.total_outbufs_len}
    return {
        *(each for each in waiting if each.answered and not each.total_outbufs_len),  # the kernel has all the rest
        *sending[:-_MAX_SENDING],
        *[*reading][:-_MAX_READING],
        *(each for each in sending if now > each.opened + SENDING_TIME),
        *(each for each, since in reading.items() if now > min(each.progressed + PAUSE_TIME, since + READING_TIME)),
    }
