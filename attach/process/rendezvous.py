"""Starts a command whose processes hand us shared memory, which we can still read when they have ended."""

import errno
import os
import select
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from stillframe.attach.errors import LaunchError, OutOfDescriptors, TornRead
from stillframe.attach.process.memory import Descriptor, Memory

# These tell a launched process where to hand its memory over.
EVENTS_VARIABLE, PROBE_VARIABLE = "STILLFRAME_EVENTS", "STILLFRAME_PROBE"

_PATIENCE, _TENDING_PERIOD = 1.0, 0.1


class SharedMemory(Memory):
    """Read through its descriptor. If we mapped it, its owner could shrink it and so crash us with SIGBUS."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = Descriptor(descriptor)

    def read(self, address: int, size: int) -> bytes:
        if len(data := os.pread(self._descriptor, size, address)) != size:
            raise TornRead(address)
        return data

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._descriptor, data, address)


Greet = Callable[[int, SharedMemory, bool], None]  # the PID, its memory, and whether it is a fork


def hand_over(address: str, descriptor: int) -> None:
    """Sends the memory to the launcher, as attach/c/probe/hooks/launcher.c does. It never blocks or raises."""
    name, _, token = address.partition(" ")
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as link:
        link.connect(f"\0{name}")
        socket.send_fds(link, [f"{token} {os.getpid()}".encode()], [descriptor])


class Launch:
    def __init__(
        self,
        command: Sequence[str],
        variables: Callable[[str], Mapping[str, str]],
        greet: Greet,
        tend: Callable[[], None],
    ) -> None:
        """`variables` makes the command's extra environment from the address that `hand_over` takes.

        A thread of ours calls `greet` for each memory, while its sender may wait, and calls `tend` periodically.
        """
        self.returncode: int | None = None
        self._greet, self._tend, self._token = greet, tend, os.urandom(16).hex()
        self._ended, self._reaping = threading.Event(), threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"\0{(name := f'stillframe-{os.urandom(8).hex()}')}")
        self._listener.listen(4096)
        environment = {**os.environ, **variables(f"{name} {self._token}")}
        try:
            ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
            self.pid = os.posix_spawnp(command[0], [*command], environment, setsigmask=(), setsigdef=ignored_by_python)
        except (OSError, ValueError) as error:
            self._listener.close()
            raise LaunchError(command[0], getattr(error, "errno", None) or errno.ENOENT) from None
        threading.Thread(target=self._run, name="stillframe", daemon=True).start()

    def wait(self, timeout: float | None = None) -> int | None:
        self._ended.wait(timeout)
        return self.returncode

    def send_signal(self, number: int) -> None:
        with self._reaping:
            if self.returncode is None:
                os.kill(self.pid, number)

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the application's threads
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        status: int | None = None
        with self._listener:
            while status is None or poll.poll(0):
                if poll.poll(1000 * _TENDING_PERIOD):
                    try:
                        self._accept()
                    except OSError as error:
                        if error.errno in OutOfDescriptors.NUMBERS:  # the sender stays in the queue
                            if status is not None:
                                break
                            time.sleep(_TENDING_PERIOD)
                self._tend()
                status = self._reap() if status is None else status
        self._tend()
        self._ended.set()

    def _reap(self) -> int | None:
        with self._reaping:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # SIGCHLD is ignored: as in subprocess, the status is lost
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def _accept(self) -> None:
        with self._listener.accept()[0] as link:
            link.settimeout(_PATIENCE)
            pid, _, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            message, descriptors, _, _ = socket.recv_fds(link, 256, 1)
            token, *notes = message.decode(errors="replace").split(" ")
            if pid == os.getpid() and notes and notes[0].isdecimal():  # gVisor gives us our own credentials
                pid = int(notes[0])
            for memory in [*map(SharedMemory, descriptors)]:
                if token == self._token:
                    self._greet(pid, memory, "fork" in notes)
