"""Reading and writing profiles. A writer is a module with `encode(profile) -> bytes`, chosen by name or extension."""

from importlib import import_module
from typing import NamedTuple

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.data import ProfileData


class Format(NamedTuple):
    name: str
    writer: str  # the module that has `encode`
    extension: str
    is_text: bool
    has_timeline: bool

    def encode(self, profile: ProfileData) -> bytes:
        data: bytes = import_module(f"{__name__}.{self.writer}").encode(profile)
        return data


FORMATS = (
    Format("pprof", "pprof.write", ".pb.gz", is_text=False, has_timeline=False),
    Format("html", "html", ".html", is_text=True, has_timeline=True),
    Format("speedscope", "speedscope", ".speedscope.json", is_text=True, has_timeline=True),
    Format("gecko", "gecko", ".gecko.json", is_text=True, has_timeline=True),
    Format("folded", "folded.write", ".folded", is_text=True, has_timeline=False),
)
EXTENSIONS = ", ".join(each.extension for each in FORMATS[:-1]) + f" or {FORMATS[-1].extension}"


def format_of(path: str) -> Format:
    for each in FORMATS:
        if path.lower().endswith(each.extension):
            return each
    raise ProfileError(f"cannot tell a format from the name {path!r}. End it in {EXTENSIONS}.")


def is_sample_list(path: str) -> bool:
    """A plain .json output of `heap` gets the list of live samples, and not a profile."""
    return path.lower().endswith(".json") and not path.lower().endswith(".speedscope.json")
