"""File formats. Each is a module with `encode(profile) -> bytes`, picked by the file's extension."""

from importlib import import_module

from sampler.errors import OutputError
from sampler.model import Profile

_MODULES = {".pb.gz": "pprof", ".folded": "folded"}


def extension_of(path: str) -> str:
    for extension in _MODULES:
        if path.lower().endswith(extension):
            return extension
    raise OutputError(f"cannot tell a format from the name {path!r}. End it in {' or '.join(_MODULES)}.")


def encode(profile: Profile, extension: str) -> bytes:
    data: bytes = import_module(f"{__name__}.{_MODULES[extension]}").encode(profile)
    return data
