"""What the layers above need of a process. The live process of procfs.py is one implementation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from stillframe.attach.process.memory import Descriptor, Memory

DELETED = " (deleted)"  # what the kernel adds to the path of a file that was removed or replaced


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str  # of its file; or else empty, or the kernel's name for it, such as `[stack]`
    is_executable: bool
    is_writable: bool


class Identity(NamedTuple):
    """The program that a process runs. Only a live process has more than the name."""

    name: str
    stack_start: int = 0  # an exec changes it
    is_fork: bool = False  # with no exec since
    namespaced: bool = False  # its threads have other ids in its PID namespace than in ours
    through_procfs: bool = False  # its memory is read from /proc/PID/mem


class ProcessView(ABC):
    """The three abstract methods are enough to find the runtime and take a dump. The rest have defaults."""

    pid: int

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def tids_by_inner_id(self) -> dict[int, int]:
        """Our id for each thread, by the id that it has in its own PID namespace."""

    @abstractmethod
    def mappings(self) -> list[Mapping]:
        """The readable mappings, in order of address."""

    def file_mappings(self) -> list[Mapping]:
        return [mapping for mapping in self.mappings() if mapping.path.startswith("/")]

    def file_starts(self) -> list[Mapping]:
        """The mappings that begin at the start of their file, where an ELF image has its header."""
        return [mapping for mapping in self.file_mappings() if mapping.offset == 0]

    def executable(self) -> str:
        """The kernel normally maps the program below its libraries."""
        return next((mapping.path for mapping in self.file_starts()), "")

    def identity(self) -> Identity:
        return Identity(os.path.basename(self.executable()))

    def touched_ranges(self) -> Iterator[tuple[int, int]]:
        """The start and end of each range in which the process may have allocated objects."""
        return ((each.start, each.end) for each in self.mappings() if each.is_writable and each.path[:1] != "/")

    def open_file(self, path: str) -> Descriptor:
        """Opens the regular file that has this path for the process, for reading. Raises OSError if it cannot."""
        raise FileNotFoundError(path)

    def list_directory(self, path: str) -> list[str]:
        """The names in the directory that has this path for the process. Raises OSError if it cannot."""
        raise FileNotFoundError(path)

    def open_mapped(self, mapping: Mapping) -> Descriptor:
        """Like `open_file`, for the file of a mapping. Either may give a file that has replaced the one meant."""
        return self.open_file(mapping.path)

    def registers(self, tid: int) -> bytes | None:
        """The kernel's `user_regs_struct` for a thread that cannot move, if it is known."""
        return None

    def thread_name(self, tid: int) -> str | None:
        """The kernel's name for a thread, if it is known."""
        return None

    def check_alive(self) -> None:  # noqa: B027
        """Raises TargetGone if the process has ended and can no longer be read."""
