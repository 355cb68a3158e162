"""The agent's HTTP server: who may ask, and how many at once."""

import base64
import hmac
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from waitress.server import create_server

from attach.errors import AttachError
from sampler.errors import ProfileError
from sampler.text import printable

TEXT = "text/plain; charset=utf-8"
_THREADS, _MAX_CONNECTIONS, _MAX_HEADER = 16, 64, 16 << 10
_OPEN_PATH = "/healthz"


class Answer(NamedTuple):
    body: bytes
    type: str = TEXT
    status: int = 200


class Denial(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Request(NamedTuple):
    query: Mapping[str, str]
    is_abandoned: Callable[[], bool]


class Route(NamedTuple):
    answer: Callable[[Request], Answer]
    slots: threading.Semaphore | None = None  # shared by the routes that together may serve only so many


def listen(place: tuple[str, int], has_token: bool) -> socket.socket:
    host, port = place
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            raise ProfileError(
                f"{host} can be reached from other machines, so it needs a token. "
                "Give --token-file or STILLFRAME_TOKEN, or listen on 127.0.0.1."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ProfileError(f"cannot listen on {host} port {port}: {error}. Give --listen another address.") from None


def serve(listener: socket.socket, routes: Mapping[str, Route], token: str | None) -> None:
    """In the background, until we exit."""

    def application(environ: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        headers = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
        try:
            answer = _answer(environ, routes, token)
        except (Denial, AttachError, ProfileError, ValueError) as error:
            status = error.status if isinstance(error, Denial) else 400 if isinstance(error, ValueError) else 404
            answer = Answer(f"{printable(str(error))}\n".encode(), status=status)
            headers += [("X-Go-Pprof", "1")]  # so that `go tool pprof` shows the text
            headers += [
                ("WWW-Authenticate", f'{each} realm="stillframe"') for each in ("Bearer", "Basic") if status == 401
            ]
        start(f"{answer.status} {HTTPStatus(answer.status).phrase}", [("Content-Type", answer.type), *headers])
        return [answer.body]

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        application,
        sockets=[listener],
        threads=_THREADS,
        connection_limit=_MAX_CONNECTIONS,
        channel_timeout=30,
        channel_request_lookahead=1,  # notices a client that has gone
        max_request_header_size=_MAX_HEADER,
        max_request_body_size=1024,
        outbuf_overflow=1 << 40,  # never to a temporary file: the root may be read-only
        asyncore_loop_timeout=5,
        asyncore_use_poll=True,
        ident="stillframe",
    )
    threading.Thread(target=server.run, name="http", daemon=True).start()


def _answer(environ: dict[str, Any], routes: Mapping[str, Route], token: str | None) -> Answer:
    path = environ["PATH_INFO"].rstrip("/") or "/"
    if token and path != _OPEN_PATH and not hmac.compare_digest(_credential(environ), token.encode()):
        raise Denial(401, "Send the token, as `Authorization: Bearer TOKEN` or as a password.")
    if not token and path != _OPEN_PATH and not _is_literal(environ.get("HTTP_HOST", "localhost")):
        raise Denial(403, "Without a token, ask for localhost or an IP address: any other name could be a web site's.")
    if path not in routes:
        raise Denial(404, f"There is no such page. There are {', '.join(routes)}.")
    if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
        raise Denial(405, "Use GET.")
    answer, slots = routes[path]
    if slots and not slots.acquire(blocking=False):
        raise Denial(429, "Too many such requests are in progress. Try again when one has ended.")
    try:
        return answer(Request(dict(parse_qsl(environ["QUERY_STRING"])), environ["waitress.client_disconnected"]))
    finally:
        if slots:
            slots.release()


def _credential(environ: dict[str, Any]) -> bytes:
    """A browser and `go tool pprof` can only send a password."""
    scheme, _, text = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(text).partition(b":")[2]
    return text.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _is_literal(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    return False
