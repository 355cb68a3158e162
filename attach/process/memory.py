"""Reading the memory of another process."""

import ctypes
import errno
import os
import struct
from abc import ABC, abstractmethod
from typing import Protocol

from stillframe.attach.errors import AccessDenied, TargetGone, TornRead

PAGE = 4096
_MAX_FETCHES = 40_000

_unpack_word = struct.Struct("<Q").unpack_from
_Range = ctypes.c_uint64 * 2
_read_vector = ctypes.CDLL(None, use_errno=True).process_vm_readv
_read_vector.argtypes = [ctypes.c_int, _Range, ctypes.c_ulong, _Range, ctypes.c_ulong, ctypes.c_ulong]
_read_vector.restype = ctypes.c_ssize_t


class Descriptor(int):
    """A file descriptor that is closed once nothing refers to it. A negative one, from a failed call, is none."""

    def __del__(self) -> None:
        if self >= 0:
            os.close(self)


class Memory(ABC):
    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Returns exactly `size` bytes, or raises TornRead."""

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def signed(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def byte(self, address: int) -> int:
        return self.read(address, 1)[0]

    def c_string(self, address: int, limit: int) -> bytes:
        text = b""
        while b"\0" not in text and len(text) < limit:  # a page at a time, as the next may not be mapped
            text += self.read(at := address + len(text), min(PAGE - at % PAGE, limit - len(text)))
        return text.partition(b"\0")[0]

    def holds_c_string(self, address: int, text: str) -> bool:
        return self.c_string(address, len(wanted := text.encode()) + 1) == wanted


def has_process_vm_readv() -> bool:
    """An empty read touches no process, so it fails only if the call is missing or filtered."""
    return bool(_read_vector(os.getpid(), _Range(), 0, _Range(), 0, 0) >= 0)


class _LiveProcess(Protocol):
    pid: int

    def living_thread(self) -> int: ...
    def of_memory(self, name: str) -> str: ...
    def open(self, name: str) -> int: ...
    def gone(self) -> TargetGone: ...


class ProcessMemory(Memory):
    """Reads a live process with process_vm_readv or, in a sandbox that lacks the call, from /proc/PID/mem."""

    def __init__(self, process: _LiveProcess) -> None:
        self._process, self._tid = process, process.pid
        self._file = None if has_process_vm_readv() else Descriptor(process.open(process.of_memory("mem")))

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= address < (1 << 63) - size:
            raise TornRead(address)
        try:
            data = self._copy(address, size) if self._file is None else os.pread(self._file, size, address)
        except PermissionError:
            raise AccessDenied(f"cannot read process {self._process.pid}") from None
        except OSError as error:
            raise self._process.gone() if error.errno == errno.ESRCH else TornRead(address) from None
        if len(data) != size:
            raise TornRead(address)
        return data

    def _copy(self, address: int, size: int) -> bytes:
        into = ctypes.create_string_buffer(size)
        local, remote = _Range(ctypes.addressof(into), size), _Range(address, size)
        got = _read_vector(self._tid, local, 1, remote, 1, 0)
        if got < 0 and ctypes.get_errno() == errno.ESRCH:  # that thread has ended, but others may live
            self._tid = self._process.living_thread()
            got = _read_vector(self._tid, local, 1, remote, 1, 0)
        if got < 0:
            raise OSError(ctypes.get_errno(), "process_vm_readv")
        return into.raw[:got]


class Snapshot(Memory):
    """Fetches each page only once, so repeated reads agree. The limit on pages bounds any walk through bad data."""

    def __init__(self, source: Memory) -> None:
        self._source = source
        self.pages: dict[int, bytes] = {}

    def read(self, address: int, size: int) -> bytes:
        start = address % PAGE
        if start + size <= PAGE:
            return self._page(address - start)[start : start + size] if size else b""
        whole = b"".join(self._page(page) for page in range(address - start, address + size, PAGE))
        return whole[start : start + size]

    def word(self, address: int) -> int:
        """Most reads are of words, so those of a fetched page take a short cut."""
        start = address % PAGE
        page = self.pages.get(address - start)
        word: int = _unpack_word(page, start)[0] if page and start <= PAGE - 8 else super().word(address)
        return word

    def _page(self, address: int) -> bytes:
        if address not in self.pages:
            if len(self.pages) == _MAX_FETCHES:
                raise TornRead(address)
            self.pages[address] = self._source.read(address, PAGE)
        return self.pages[address]
