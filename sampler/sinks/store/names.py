"""The names of a store's files, which say all that is needed to choose among them. This is format version 1."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from stillframe.sampler.errors import ProfileError

VERSION = 1
PROFILE, DUMP = "pb.gz", "json"
_NAME = re.compile(
    r"([0-9]{8}T[0-9]{6}\.[0-9]{3}Z)_([0-9]{1,12})ms_([a-zA-Z0-9.-]+)_([0-9a-f]{8})-([0-9]{1,12})\.v1\.(pb\.gz|json)"
)
_OF_ANY_VERSION = re.compile(r"[0-9]{8}T[0-9]{6}.*\.v([0-9]{1,6})\.pb\.gz")


class Name(NamedTuple):
    start: int  # milliseconds since the epoch
    duration: int
    kind: str
    writer: str  # random, for each run
    serial: int
    extension: str = PROFILE

    @property
    def end(self) -> int:
        return self.start + self.duration

    def __str__(self) -> str:
        began = f"{datetime.fromtimestamp(self.start // 1000, UTC):%Y%m%dT%H%M%S}.{self.start % 1000:03}Z"
        return f"{began}_{self.duration}ms_{self.kind}_{self.writer}-{self.serial}.v{VERSION}.{self.extension}"


def kind_for(text: str) -> str:
    """Escapes a kind for a file name. Other characters are spelled in hex, so that different kinds stay different."""
    return re.sub(r"[^a-zA-Z0-9-]", lambda found: f".{ord(found[0]):x}.", text)


def text_of_kind(kind: str) -> str:
    return re.sub(r"\.([0-9a-f]{1,5})\.", lambda found: chr(int(found[1], 16)), kind)


def parse(text: str) -> Name | None:
    with suppress(ValueError):
        if found := _NAME.fullmatch(text):
            start = round(1000 * datetime.fromisoformat(found[1]).timestamp())
            return Name(start, int(found[2]), found[3], found[4], int(found[5]), found[6])
    return None


def names_in(directory: str, refuse_newer: bool = False) -> list[Name]:
    """Lists the files whose names have the store's format, the oldest first."""
    texts = os.listdir(directory) if os.path.isdir(directory) else []
    for found in filter(None, map(_OF_ANY_VERSION.fullmatch, texts if refuse_newer else ())):
        if int(found[1]) > VERSION:
            raise ProfileError(f"{directory} has files of store format {found[1]}. Read it with a newer stillframe.")
    return sorted(filter(None, map(parse, texts)))
