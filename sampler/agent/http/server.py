"""The agent's HTTP server: who may ask, for what, and how many at once."""

import base64
import hmac
import ipaddress
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from stillframe.attach.errors import AttachError
from stillframe.sampler.agent.http import connections
from stillframe.sampler.agent.http.peers import Peers, UnknownPeer
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.text import printable

TEXT = "text/plain; charset=utf-8"
_HEALTH, _METRICS = "/healthz", "/metrics"
_WITH_A_TOKEN = "start the agent with --token-file or STILLFRAME_TOKEN, and send that token"


class Response(NamedTuple):
    body: bytes
    type: str = TEXT
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


class Denial(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


_FAILURES = Denial, AttachError, ProfileError, ValueError


class Request(NamedTuple):
    query: Mapping[str, str]  # keys and values are in lower case, and never blank
    is_abandoned: Callable[[], bool]
    spelled: Mapping[str, str]  # the query with its values in the case in which they were sent
    is_browser: bool  # whether someone has opened this as a page


class Route(NamedTuple):
    respond: Callable[[Request], Response]
    parameters: tuple[str, ...] = ()  # any other is refused
    slots: threading.Semaphore | None = None  # limits concurrent requests; several routes may share one
    explain: Callable[[Request, int, str], Response] | None = None  # makes a page of a failure, for a browser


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
    """Serves on background threads until the process exits."""
    peers = None if token else Peers(listener)

    def application(environ: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        headers = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
        try:
            path = environ["PATH_INFO"].rstrip("/") or "/"
            if path != _HEALTH:
                _authorize(environ, path, token, peers)
            response = _respond(environ, path, routes)
            headers += response.headers
        except _FAILURES as error:
            response = Response(f"{printable(str(error))}\n".encode(), status=_status_of(error))
            headers += [("X-Go-Pprof", "1")]  # so that `go tool pprof` shows the text
            if response.status == 401:
                headers += [("WWW-Authenticate", f'{each} realm="stillframe"') for each in ("Bearer", "Basic")]
        start(f"{response.status} {HTTPStatus(response.status).phrase}", [("Content-Type", response.type), *headers])
        return [response.body]

    connections.serve(listener, application)


def _respond(environ: dict[str, Any], path: str, routes: Mapping[str, Route]) -> Response:
    if path not in routes:
        raise Denial(404, f"There is no such page. There are {', '.join(routes)}.")
    if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
        raise Denial(405, "Use GET.")
    respond, _, slots, explain = routes[path]
    request = Request({}, environ["waitress.client_disconnected"], {}, _is_reader(environ))
    try:
        spelled = _query(environ["QUERY_STRING"], path, routes)
        request = request._replace(query={key: value.lower() for key, value in spelled.items()}, spelled=spelled)
        with slot_of(slots):
            return respond(request)
    except _FAILURES as error:
        if not (explain and request.is_browser):
            raise
        return explain(request, _status_of(error), printable(str(error)))


def _is_reader(environ: dict[str, Any]) -> bool:
    """A view is stored for whoever reads it. Another site's frame or script must not fill the store with views."""
    is_foreign = environ.get("HTTP_SEC_FETCH_SITE") == "cross-site" and environ.get("HTTP_SEC_FETCH_DEST") != "document"
    return "text/html" in environ.get("HTTP_ACCEPT", "") and not is_foreign


@contextmanager
def slot_of(slots: threading.Semaphore | None) -> Iterator[None]:
    if slots and not slots.acquire(blocking=False):
        raise Denial(429, "Too many such requests are in progress. Try again when one has ended.")
    try:
        yield
    finally:
        if slots:
            slots.release()


def _status_of(error: Exception) -> int:
    return error.status if isinstance(error, Denial) else 400 if isinstance(error, ValueError) else 404


def _query(text: str, path: str, routes: Mapping[str, Route]) -> dict[str, str]:
    """Refuses unknown parameters. If one were ignored, the client would believe that the response obeys it."""
    query, taken = dict[str, str](), routes[path].parameters
    for spelled, value in parse_qsl(text, keep_blank_values=True):
        if (key := spelled.strip().lower()) not in taken:
            others = " and ".join(other for other, route in routes.items() if key in route.parameters)
            remedy = f"It takes {', '.join(taken) or 'none'}" + f"; {key} is for {others}" * bool(others)
            raise ValueError(f"{path} has no parameter {spelled!r}. {remedy}")
        if key in query:
            raise ValueError(f"{key} is given twice. Give it once")
        if not value.strip():
            raise ValueError(f"{key} is blank. Give it a value, or leave it out")
        query[key] = value.strip()
    return query


def _authorize(environ: dict[str, Any], path: str, token: str | None, peers: Peers | None) -> None:
    if token and not hmac.compare_digest(_credential(environ), token.encode()):
        raise Denial(401, "Send the token, as `Authorization: Bearer TOKEN` or as a password.")
    if peers and not _is_literal(environ.get("HTTP_HOST", "localhost")):  # this stops DNS rebinding
        raise Denial(403, "Without a token, ask for localhost or an IP address: any other name could be a web site's.")
    if peers and path != _METRICS:
        _require_our_user(environ, peers)


def _require_our_user(environ: dict[str, Any], peers: Peers) -> None:
    ours = os.geteuid()
    rule = f"Without a token, the agent answers only {f'user {ours} and ' * bool(ours)}root"
    try:
        user = peers.user_at(environ["REMOTE_ADDR"], int(environ["REMOTE_PORT"]))
    except UnknownPeer as error:
        raise Denial(403, f"{rule}, and it cannot tell who you are: {error}. To ask anyway, {_WITH_A_TOKEN}.") from None
    if user not in (0, ours):
        raise Denial(403, f"{rule}, and you are user {user}. Ask with sudo, or {_WITH_A_TOKEN}.")


def _credential(environ: dict[str, Any]) -> bytes:
    """Returns the bearer token or the password, which is all that a browser or `go tool pprof` can send."""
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
