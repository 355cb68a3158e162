"""Reads profiles from files, whoever wrote them. The contents tell the format, not the name."""

import gzip
import io
import os
import re
import zlib
from typing import IO

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.limits import MAX_BYTES, TOO_LARGE, Unreadable
from stillframe.sampler.formats.pprof.read import read_pprof
from stillframe.sampler.formats.pprof.read_digest import read_digest
from stillframe.sampler.formats.pprof.write_digest import MARK
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import ProfileData

# A pprof is held whole in memory, and takes many times its size there. Real ones unpack to under 50 times their size.
_MAX_EXPANSION, _ALWAYS_ALLOWED = 300, 16 << 20
_GUNZIP_FIRST = "If it really is a profile, unpack it with gunzip first."
_TOO_DENSE = f"it unpacks to over {_MAX_EXPANSION} times its size. {_GUNZIP_FIRST}"
_HEAD = 512
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")  # a pprof's first bytes include some of these, as tags and lengths
_EXPORT = re.compile(rb"(?i)\W{0,8}(?:<!doctype html|<html|<\?xml|<svg)|[^\w{]{0,8}\{\s*\"")
# gperftools' CPU profile begins with the words 0 and 3, in any width and order. The others are text.
_BEFORE_PPROF = re.compile(
    rb"\0{4}(?:\0{4})?\x03\0{7}|\0{7}(?:\0{8})?\x03\0{4}"
    rb"|\s*(?:heap profile: *\d|\w+ profile: total \d|--- (?:heap|contention|mutex|thread|growth|symbol))"
)


def load(path: str, sieve: Sieve | None = None, tables: ProfileData | None = None) -> ProfileData:
    """Reads what passes the sieve. The result may share the tables of `tables`, which saves a copy in a merge."""
    sieve = sieve or Sieve()
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
                raise Unreadable(TOO_LARGE)
            if file.peek(2)[:2] != b"\x1f\x8b":
                return _read(file, MAX_BYTES, sieve, tables, size)
            packed = _all_of(file, MAX_BYTES)
        most = min(_ALWAYS_ALLOWED + _MAX_EXPANSION * len(packed), MAX_BYTES)
        unpacked: io.BufferedReader = io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(packed)))
        return _read(unpacked, most, sieve, tables, int.from_bytes(packed[-4:], "little"))
    except MemoryError:
        problem = "it needs more memory than there is. Allow more, or record for less time."
    except EOFError:
        problem = "it is cut off. Copy it again, or wait until it is written."
    except (gzip.BadGzipFile, zlib.error):
        problem = "its gzip data is damaged. Copy it again, as binary."
    except PermissionError as error:
        problem = f"{error.strerror}. Profiles are private: read it as the user who wrote it."
    except OSError as error:
        problem = f"{error.strerror}. Give a .pb.gz or folded file."
    except Unreadable as error:
        problem = str(error)
    raise ProfileError(f"cannot read {path}: {problem}")


def unpack(data: bytes) -> ProfileData:
    """Reads a gzipped pprof that stillframe itself wrote, and so applies no limit to its size."""
    return read_pprof(gzip.decompress(data), Sieve())


def _read(file: io.BufferedReader, most: int, sieve: Sieve, tables: ProfileData | None, size: int) -> ProfileData:
    """`size` is the unpacked size that the file declares, and `most` is the most bytes that we will unpack."""
    head = file.peek(_HEAD)[:_HEAD]
    if head.startswith(MARK):
        return read_digest(file, size, most, sieve, tables) or read_pprof(_all_of(file, most), sieve, tables)
    if not head:
        raise Unreadable("it is empty. Record again, while the target works.")
    if head.startswith(b"MOJ") and _BINARY.match(head, 3):
        raise Unreadable("it is in Austin's binary format. Convert it with mojo2austin first.")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Unreadable("it is UTF-16 text. Save it as UTF-8.")
    if _EXPORT.match(head):
        raise Unreadable("it is a page or JSON, made for a viewer. Give pprof (.pb.gz) or folded text.")
    if _BEFORE_PPROF.match(head):
        raise Unreadable("it is in a format of gperftools or an old Go. Convert it with `go tool pprof -proto` first.")
    if head.startswith(b"\x7fELF") and head[16:18] == b"\4\0":
        raise Unreadable("it is a core file. Read it with `stillframe dump --core FILE`.")
    if _BINARY.search(head):
        if head[0] >> 3 not in range(1, 16) or head[0] & 7 not in (0, 2):  # the first byte is no tag of a pprof field
            raise Unreadable("it is neither pprof nor folded text. Give a file that a profiler wrote.")
        return read_pprof(_all_of(file, most), sieve, tables)
    from stillframe.sampler.formats.folded.read import read_folded

    return read_folded(io.TextIOWrapper(file, "utf-8-sig", "backslashreplace"), sieve)


def _all_of(file: IO[bytes], most: int) -> bytes:
    parts = [file.read(1 << 20)]
    while parts[-1]:
        if len(parts) > most >> 20:
            raise Unreadable(TOO_LARGE if most == MAX_BYTES else _TOO_DENSE)
        parts.append(file.read(1 << 20))
    return b"".join(parts)
