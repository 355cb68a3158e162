"""Posts to an HTTP backend, with credentials, TLS and a deadline for the whole request."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from stillframe.sampler import __version__
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.sinks.push.backend import Access, Postponed, Refused

_MAX_ANSWER = 1 << 16
_MAX_DELAY = 3600


class Endpoint:
    def __init__(self, url: SplitResult, access: Access, is_transient: Callable[[int, str], bool]) -> None:
        """`is_transient` tells from a failure's status and body whether it is worth another try."""
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        self._url, self._timeout, self._is_transient = url, access.timeout, is_transient
        self._query = parse_qsl(url.query)
        self._headers = urllib3.HTTPHeaderDict({"User-Agent": f"stillframe/{__version__}"})
        user, password = unquote(url.username or ""), unquote(url.password or "")
        if user or password:
            basic = urllib3.make_headers(basic_auth=f"{user}:{password}".encode().decode("latin-1"))
            self._headers.update(basic)
        self._headers.update(access.headers)
        given = [self._headers.get("Authorization", ""), *access.headers.values(), *dict(self._query).values()]
        self._secrets = [password or user, *(each.rpartition(" ")[2] for each in given)]
        self._context = _context(access) if url.scheme == "https" else None

    def _connection(self) -> HTTPConnection:
        """A bare connection follows no redirect, which could take the credentials to another host."""
        host, port = self._url.hostname or "", self._url.port
        if self._context:
            return HTTPSConnection(host, port or 443, timeout=self._timeout, ssl_context=self._context)
        return HTTPConnection(host, port or 80, timeout=self._timeout)

    def post(self, query: Mapping[str, object], headers: Mapping[str, str], body: bytes) -> bytes:
        """Returns the response's body, or raises Postponed or Refused."""
        path = quote(self._url.path, safe="/%:@!$&'()*+,;=")
        target = f"{path}?{urlencode([*self._query, *query.items()])}".rstrip("?")
        deadline = time.monotonic() + self._timeout
        try:
            with closing(self._connection()) as connection:
                connection.connect()
                with _cut_off(connection, deadline):
                    with suppress(ConnectionError):  # a server may answer and hang up before it has read all
                        connection.request("POST", target, body, self._headers | headers, preload_content=False)
                    with connection.getresponse() as response:
                        answer = response.read(_MAX_ANSWER)
        except (urllib3.exceptions.HTTPError, HTTPException, OSError) as error:
            if time.monotonic() >= deadline:
                raise Postponed(f"no whole answer within {self._timeout:g} s") from None
            remedy = " (--push-ca names another authority)" * ("CERTIFICATE_VERIFY_FAILED" in str(error))
            raise Postponed(self.redacted(str(error).rpartition("): ")[2]) + remedy) from None
        if 200 <= response.status < 300:
            return answer
        text = answer.decode(errors="replace")
        reason = f"status {response.status} {self.redacted(text)}".strip()
        if self._is_transient(response.status, text):
            raise Postponed(reason, _delay_asked_by(response))
        raise Refused(reason)

    def redacted(self, text: str) -> str:
        """Removes our secrets from a server's message, which may quote what it was sent, and shortens it."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return " ".join(text.split())[:300]


def _context(access: Access) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=access.ca_file)
    except OSError as error:
        raise ProfileError(f"cannot use {access.ca_file}: {error.strerror}. Give certificates as PEM.") from None
    try:
        if access.client:
            context.load_cert_chain(*access.client, password="")  # with none, OpenSSL would ask at the terminal
    except OSError as error:
        files = " and ".join(filter(None, access.client or ()))
        remedy = "Give the client's certificate and its key as PEM, with no passphrase"
        raise ProfileError(f"cannot use {files}: {error.strerror}. {remedy}.") from None
    return context


@contextmanager
def _cut_off(connection: HTTPConnection, deadline: float) -> Iterator[None]:
    """Shuts the connection down at the deadline. A socket's timeout cannot do that, as it restarts at each byte."""

    def cut() -> None:
        with suppress(OSError):
            twin.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(connection.sock.fileno())) as twin:  # the connection may close its own
        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
    if time.monotonic() >= deadline:  # an answer that was cut off can look whole
        raise TimeoutError


def _delay_asked_by(response: urllib3.BaseHTTPResponse) -> float:
    """Returns the seconds of the Retry-After header, or 0 if it is missing or malformed."""
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return min(urllib3.Retry().get_retry_after(response) or 0, _MAX_DELAY)
    return 0
