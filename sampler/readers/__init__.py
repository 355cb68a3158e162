"""Reads profiles from files, whoever wrote them. The contents tell the format, not the name."""

import gzip
import io
import os
import re
import zlib
from typing import IO

from sampler.errors import ProfileError
from sampler.model import ProfileData

MAX_BYTES = 1 << 30  # of a file, and of what it unpacks to
_HEAD = 512
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")  # a pprof has some of these at once, as tags and lengths
_EXPORT = re.compile(rb"(?i)\W{0,8}(?:<!doctype html|<html|<\?xml|<svg)|[^\w{]{0,8}\{\s*\"")


class Unreadable(Exception):
    """What is wrong with a file, and what to do; the caller names the file."""


def load(path: str) -> ProfileData:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise too_large()
            return read(io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file)
    except EOFError:
        problem = "it is cut off. Copy it again, or wait until it is written."
    except (gzip.BadGzipFile, zlib.error):
        problem = "its gzip data is damaged. Copy it again, as binary."
    except OSError as error:
        problem = f"{error.strerror}. Give a .pb.gz or folded file."
    except Unreadable as error:
        problem = str(error)
    raise ProfileError(f"cannot read {path}: {problem}")


def unpack(data: bytes) -> ProfileData:
    """A gzipped pprof of our own."""
    from sampler.readers import pprof

    return pprof.decode(gzip.decompress(data))


def read(file: io.BufferedReader) -> ProfileData:
    head = file.peek(_HEAD)[:_HEAD]
    if not head:
        raise Unreadable("it is empty. Record again, while the target works.")
    if head.startswith(b"MOJ") and _BINARY.match(head, 3):
        raise Unreadable("it is in Austin's binary format. Convert it with mojo2austin first.")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Unreadable("it is UTF-16 text. Save it as UTF-8.")
    if _EXPORT.match(head):
        raise Unreadable("it is a page or JSON, made for a viewer. Give pprof (.pb.gz) or folded text.")
    if _BINARY.search(head):
        from sampler.readers import pprof

        return pprof.decode(_all_of(file))
    from sampler.readers import folded

    return folded.decode(io.TextIOWrapper(file, "utf-8-sig", "backslashreplace"))


def too_large() -> Unreadable:
    return Unreadable(f"it holds over {MAX_BYTES >> 30} GiB. Record for less time, or at a lower rate.")


def _all_of(file: IO[bytes]) -> bytes:
    parts = [file.read(1 << 20)]
    if parts[0][0] >> 3 not in range(1, 16) or parts[0][0] & 7 not in (0, 2):  # no field of a pprof
        raise Unreadable("it is neither pprof nor folded text. Give a file that a profiler wrote.")
    while parts[-1]:
        if len(parts) > MAX_BYTES >> 20:
            raise too_large()
        parts.append(file.read(1 << 20))
    return b"".join(parts)
