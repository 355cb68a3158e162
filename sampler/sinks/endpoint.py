"""An HTTP backend's address, with its credentials and TLS."""

import ssl
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode

import urllib3

from sampler import __version__
from sampler.errors import ProfileError
from sampler.sinks.backend import TIMEOUT, Access, Postponed, Refused

_MAX_ANSWER = 1 << 16
_MAX_DELAY = 3600


class Endpoint:
    def __init__(self, url: SplitResult, path: str, access: Access) -> None:
        """`path` is appended, unless the URL ends in it."""
        place = url.path.rstrip("/").removesuffix(path) + path
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{place}"
        self._query = parse_qsl(url.query)
        self._headers = urllib3.HTTPHeaderDict({"User-Agent": f"stillframe/{__version__}"})
        user, password = unquote(url.username or ""), unquote(url.password or "")
        if user or password:
            basic = urllib3.make_headers(basic_auth=f"{user}:{password}".encode().decode("latin-1"))
            self._headers.update(basic)
        self._headers.update(access.headers)
        given = [self._headers.get("Authorization", ""), *access.headers.values(), *dict(self._query).values()]
        self._secrets = [password or user, *(each.rpartition(" ")[2] for each in given)]
        try:
            context = ssl.create_default_context(cafile=access.authority) if url.scheme == "https" else None
        except OSError as error:
            raise ProfileError(f"cannot use {access.authority}: {error.strerror}. Give --push-ca a PEM file.") from None
        # No redirect is followed, as it would take the credentials elsewhere.
        self._pool = urllib3.PoolManager(1, ssl_context=context, retries=False, timeout=TIMEOUT)

    def post(
        self, query: Mapping[str, object], headers: Mapping[str, str], body: bytes, retried: Collection[int]
    ) -> bytes:
        """The answer's body. `retried` are the statuses that the protocol says are worth another try."""
        url = f"{self.address}?{urlencode([*self._query, *query.items()])}".rstrip("?")
        try:
            response = self._pool.urlopen(
                "POST", url, body=body, headers=self._headers | headers, preload_content=False
            )
            with response:
                answer = response.read(_MAX_ANSWER)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            remedy = " (--push-ca names another authority)" * ("CERTIFICATE_VERIFY_FAILED" in str(error))
            raise Postponed(self.redacted(str(error).rpartition("): ")[2]) + remedy) from None
        if 200 <= response.status < 300:
            return answer
        reason = f"status {response.status} {self.redacted(answer.decode(errors='replace'))}".strip()
        if response.status in retried:
            raise Postponed(reason, _delay(response.headers.get("Retry-After", "")))
        raise Refused(reason)

    def redacted(self, text: str) -> str:
        """A server may quote what it was sent."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return " ".join(text.split())[:300]


def _delay(retry_after: str) -> float:
    with suppress(ValueError, OverflowError):
        text = retry_after.strip()
        return min(int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time(), _MAX_DELAY)
    return 0
