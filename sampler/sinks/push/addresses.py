"""Finds the backend that a --push URL names. No message here quotes the URL, which may hold a password."""

from collections.abc import Callable
from importlib import import_module
from urllib.parse import SplitResult, urlsplit

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.sinks.push import exporter
from stillframe.sampler.sinks.push.backend import Access, Backend

_CLASSES = {"pyroscope": "Pyroscope", "otlp": "Otlp", "s3": "S3"}
_EXTRAS = {"otlp": "otlp", "s3": "cloud"}
_PATHS = {"pyroscope": "/ingest", "otlp": exporter.PATH}
_BY_PORT = {4040: "pyroscope", 4318: "otlp"}
_FORMS = "Give pyroscope+https://HOST, otlp+https://HOST, otlp or s3://BUCKET/PREFIX"


def protocol_of(text: str) -> tuple[str, SplitResult]:
    """Returns the protocol, and the URL with that protocol's path at its end. Raises ValueError for a bad URL."""
    if text.strip().lower() == "otlp":
        return "otlp", exporter.required_endpoint()
    try:
        url = urlsplit(text.strip())
        port = url.port
    except ValueError:
        raise ValueError(f"its host or port is malformed. {_FORMS}") from None
    protocol, _, scheme = url.scheme.rpartition("+")
    if "@" in url.path + url.query + url.fragment:
        raise ValueError("it has an @ after its host. Percent-encode any /, ? or # in a password")
    if url.scheme == "s3" and url.hostname and url.netloc.lower() == url.hostname and not url.query:
        return "s3", url
    if scheme not in ("http", "https") or not url.hostname or protocol not in ("", "pyroscope", "otlp"):
        raise ValueError(f"it is no backend's URL. {_FORMS}")
    by_path = next((name for name, path in _PATHS.items() if url.path.rstrip("/").endswith(path)), "")
    if not (protocol := protocol or by_path or _BY_PORT.get(port or 0, "")):
        raise ValueError(f"it does not say which protocol to speak. {_FORMS}")
    path = _PATHS[protocol]
    return protocol, url._replace(scheme=scheme, path=url.path.rstrip("/").removesuffix(path) + path)


def backend_at(protocol: str, url: SplitResult, access: Access, warn: Callable[[str], None]) -> Backend:
    try:
        module = import_module(f"{__package__}.{protocol}")
    except ImportError as error:
        extra = _EXTRAS.get(protocol)
        remedy = f"Install stillframe with its extra: pip install '.[{extra}]'" if extra else "Install stillframe again"
        raise ProfileError(f"pushing to {protocol} needs {error.name}. {remedy}.") from None
    if protocol == "otlp":
        access = exporter.access_to(url, access, warn)
    backend: Backend = getattr(module, _CLASSES[protocol])(url, access)
    return backend
