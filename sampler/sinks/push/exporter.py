"""OpenTelemetry's OTEL_EXPORTER_OTLP_* variables. No message here quotes an endpoint or a header."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model import times
from stillframe.sampler.sinks.push.backend import Access

PATH = "/v1development/profiles"
_OF_ALL, _OF_PROFILES = "OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_PROFILES_"
_LONGEST_TIMEOUT = 3600


class _Variable(NamedTuple):
    name: str
    text: str


def _variable(option: str) -> _Variable:
    """Returns the option's variable for profiles if that is set and not empty, and otherwise the general one."""
    specific, general = (_Variable(x + option, os.environ.get(x + option, "").strip()) for x in (_OF_PROFILES, _OF_ALL))
    return specific if specific.text else general


def _endpoint() -> SplitResult | None:
    """Returns the URL that the variables name, or None if it is unset or malformed."""
    name, text = _variable("ENDPOINT")
    with suppress(ValueError):
        url = urlsplit(text)
        is_http = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if (
            is_http and "@" not in url.path + url.query + url.fragment
        ):  # a later @ means a password with a bare / ? or #
            whole = url.path or "/" if name.startswith(_OF_PROFILES) else url.path.rstrip("/") + PATH
            return url._replace(path=whole)
    return None


def required_endpoint() -> SplitResult:
    """Returns the URL for `--push otlp`. Raises ValueError if the variables name none that we can use."""
    protocol, endpoint = _variable("PROTOCOL"), _variable("ENDPOINT")
    if protocol.text.lower() not in ("", "http/protobuf"):
        raise ValueError(
            f"{protocol.name} is {protocol.text!r}, and stillframe speaks only http/protobuf. Set "
            f"{_OF_PROFILES}PROTOCOL=http/protobuf and {_OF_PROFILES}ENDPOINT=http://HOST:4318{PATH}"
        )
    if not (url := _endpoint()):
        problem = "is no HTTP URL" if endpoint.text else "is not set"
        raise ValueError(
            f"{endpoint.name} {problem}. Set it to one such as http://HOST:4318, or give otlp+https://HOST"
        )
    return url


def _place(url: SplitResult) -> tuple[object, ...]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80), url.path


def access_to(url: SplitResult, given: Access, warn: Callable[[str], None]) -> Access:
    """Adds the variables to the flags in `given`, which win. Their credentials go only to the endpoint they name."""
    own = _endpoint()
    is_own = own is not None and _place(own) == _place(url)
    access = given._replace(timeout=_timeout(warn) or given.timeout, is_compressed=_is_compressed(warn))
    if is_own or not _variable("ENDPOINT").text:
        access = access._replace(ca_file=given.ca_file or _variable("CERTIFICATE").text or None)
    if is_own:
        return access._replace(headers={**_headers(), **given.headers}, client=_client())
    for name, text in map(_variable, ("HEADERS", "CLIENT_CERTIFICATE")):
        if text:
            warn(f"{name} is not used, as --push is not {_variable('ENDPOINT').name}. `--push otlp` uses both.")
    return access


def _headers() -> dict[str, str]:
    (name, text), headers = _variable("HEADERS"), {}
    for item in filter(str.strip, text.split(",")):
        key, equals, value = (unquote(each).strip() for each in item.partition("="))
        if not (equals and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", key, re.ASCII) and re.fullmatch("[ -~]*", value)):
            raise ProfileError(f"{name} is malformed. Give NAME=VALUE,NAME=VALUE in ASCII, with %2C for a comma.")
        headers[key] = value
    return headers


def _client() -> tuple[str, str | None] | None:
    certificate, key = _variable("CLIENT_CERTIFICATE"), _variable("CLIENT_KEY")
    if key.text and not certificate.text:
        raise ProfileError(f"{key.name} is set without a certificate. Set {certificate.name} too.")
    return (certificate.text, key.text or None) if certificate.text else None


def _timeout(warn: Callable[[str], None]) -> float | None:
    name, text = _variable("TIMEOUT")
    try:
        return min(times.duration(text + "ms" * text[-1].isdigit()), _LONGEST_TIMEOUT) if text else None
    except (ValueError, ProfileError):
        warn(f"{name} is {text!r}, and is ignored. Give milliseconds, such as 10000.")
        return None


def _is_compressed(warn: Callable[[str], None]) -> bool:
    name, text = _variable("COMPRESSION")
    if text.lower() not in ("", "gzip", "none"):
        warn(f"{name} is {text!r}, and is ignored. Give gzip or none.")
    return text.lower() != "none"
