"""S3 and compatible stores. Credentials, region and endpoint come from the AWS_ variables that obstore reads."""

import os
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote

from obstore.exceptions import BaseError
from obstore.store import S3Store

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.pprof import write_digest
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Access, Backend, Postponed, Refused
from stillframe.sampler.sinks.store.names import Name

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_FROM_KEYS, _FROM_THE_INSTANCE = "AWS_ACCESS_KEY_ID", "the instance's role"
_SOURCES = (  # of credentials, in obstore's order, each with the variables that it needs
    (_FROM_KEYS,),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_INSTANCE_TRIES = 3
# The codes of 4xx answers that S3's own clients try again.
_TRANSIENT = ("RequestTimeout", "SlowDown", "Throttling", "RequestTimeTooSkewed", "IDPCommunicationError")
_WRONG_REGION = ("AuthorizationHeaderMalformed", "IllegalLocationConstraintException")
_WRONG_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken")


class S3(Backend):
    protocol = "s3"

    def __init__(self, url: SplitResult, access: Access) -> None:
        prefix = unquote(url.path).strip("/")
        self.address = f"s3://{url.hostname}/{prefix}"
        self._source = next((each[0] for each in _SOURCES if os.environ.keys() >= {*each}), _FROM_THE_INSTANCE)
        self._has_had_credentials, self._tries_without = False, 0
        if (_FROM_KEYS in os.environ) != ("AWS_SECRET_ACCESS_KEY" in os.environ):
            raise ProfileError(f"cannot use {self.address}: only one of {_KEYS} is set. Set both, or neither.")
        endpoint = _first_of("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        options: ClientConfig = {"timeout": timedelta(seconds=access.timeout), "allow_http": endpoint[:5] == "http:"}
        if access.ca_file:
            os.environ["SSL_CERT_FILE"] = access.ca_file
        try:
            self._store = S3Store(
                url.hostname, prefix=prefix or None, client_options=options, retry_config={"max_retries": 0}
            )
        except (BaseError, ValueError):
            raise ProfileError(f"cannot use {self.address}. Check the URL and the AWS_ variables.") from None

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        yield write_digest.encode(profile)

    def send(self, name: Name, data: bytes) -> None:
        try:
            self._store.put(str(name), data, use_multipart=False)
        except (BaseError, OSError) as error:
            # Only a few words are taken from the text: the rest can quote the key and the signature.
            text = str(error)
            status, code = _found(r"status code: (\d{3})", text), _found(r"<Code>(\w+)", text)
            if str(name) not in text:  # the request that failed was one for credentials
                raise self._without_credentials(status, code, text) from None
            self._has_had_credentials = True
            raise self._failure(status, code, text) from None
        except BaseException:  # obstore panics at a value that cannot go in a header, and a panic is no Exception
            raise Refused(f"no request can be made. Check {self._source} for a line break, and the endpoint.") from None
        self._has_had_credentials = True

    def _failure(self, status: str, code: str, text: str) -> Exception:
        reason = f"status {status} {code}".strip() if status else "no answer"
        if "redirect without LOCATION" in text or code in _WRONG_REGION:
            ours, its = _first_of("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1", _found(r"<Region>([\w-]+)<", text)
            return Refused(f"the bucket is not in the region {ours}. Set AWS_REGION to {its or 'its region'}.")
        # Keys from the environment are never renewed, and the others are.
        if _is_transient(status, code) or (code == "ExpiredToken" and self._source != _FROM_KEYS):
            return Postponed(reason + ". Set this machine's clock." * (code == "RequestTimeTooSkewed"))
        if code in _WRONG_CREDENTIALS or status == "401":
            remedy = f"Set {_KEYS}, and AWS_SESSION_TOKEN if they are temporary."
            return Refused(f"{reason}: the credentials from {self._source} are wrong or expired. {remedy}{_hint()}")
        if status == "403":
            return Refused(f"{reason}: the credentials from {self._source} need s3:PutObject there.{_hint()}")
        return Refused(reason + ". Create the bucket, or correct its name." * (code == "NoSuchBucket"))

    def _without_credentials(self, status: str, code: str, text: str) -> Exception:
        is_hintable = "token file" in text
        cause = f"status {status} {code}".strip() if status else "no token file" if is_hintable else "no answer"
        is_transient = _is_transient(status, code) and not is_hintable
        remedy = "Check that variable and the role."
        if self._source == _FROM_THE_INSTANCE and not self._has_had_credentials:
            # This is where obstore ends up when nothing is set, so silence most likely means that there is no role.
            self._tries_without += 1
            is_transient &= self._tries_without < _INSTANCE_TRIES
            remedy = f"Set {_KEYS}, or give the machine or pod a role."
        reason = f"no credentials came from {self._source} ({cause}). {remedy}{_hint()}"
        return Postponed(reason) if is_transient else Refused(reason)


def _is_transient(status: str, code: str) -> bool:
    return status in ("", "408", "429") or status >= "500" or code in _TRANSIENT


def _hint() -> str:
    """Returns a sentence if the user seems to keep credentials where obstore does not look."""
    places = [name for name in ("AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE") if os.environ.get(name)]
    places += ["~/.aws"] * os.path.isdir(os.path.expanduser("~/.aws"))
    remedy = 'run `eval "$(aws configure export-credentials --format env)"` first'
    return f" {places[0]} is not read: {remedy}." if places else ""


def _first_of(*variables: str) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


def _found(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""
