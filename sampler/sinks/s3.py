"""S3 and what speaks like it. Credentials, region and endpoint come from the usual AWS_ variables."""

import os
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote

from obstore.exceptions import BaseError
from obstore.store import S3Store

from sampler.errors import ProfileError
from sampler.formats import pprof
from sampler.model import ProfileData
from sampler.sinks.backend import TIMEOUT, Access, Backend, Postponed, Refused
from sampler.sinks.names import Name

if TYPE_CHECKING:
    from obstore.store import ClientConfig

# The codes of 4xx answers that S3's own clients try again.
_PASSING = ("RequestTimeout", "SlowDown", "Throttling", "ExpiredToken", "RequestTimeTooSkewed")


class S3(Backend):
    protocol = "s3"

    def __init__(self, url: SplitResult, access: Access) -> None:
        prefix = unquote(url.path).strip("/")
        self.address = f"s3://{url.hostname}/{prefix}"
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        options: ClientConfig = {"timeout": timedelta(seconds=TIMEOUT), "allow_http": endpoint.startswith("http://")}
        if access.authority:
            os.environ["SSL_CERT_FILE"] = access.authority
        try:
            self._store = S3Store(
                url.hostname, prefix=prefix or None, client_options=options, retry_config={"max_retries": 0}
            )
        except (BaseError, ValueError):
            raise ProfileError(f"cannot use {self.address}. Check the URL and the AWS_ variables.") from None

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        yield pprof.encode(profile)

    def send(self, name: Name, data: bytes) -> None:
        try:
            self._store.put(str(name), data, use_multipart=False)
        except (BaseError, OSError) as error:
            # Only these two are taken from the text: the rest can quote the key and the signature.
            status, code = re.search(r"status code: (\d{3})", str(error)), re.search(r"<Code>(\w+)", str(error))
            reason = (
                f"status {status[1]} {code[1] if code else ''}".strip() if status else "no answer, or no credentials"
            )
            is_final = (
                status and status[1] < "500" and status[1] not in ("408", "429") and not reason.endswith(_PASSING)
            )
            raise (Refused if is_final else Postponed)(reason) from None
