"""Finds which user is at the other end of a TCP connection within this network namespace.

TCP has no SO_PEERCRED, so the client's own socket is looked up by its addresses: with one sock_diag message or, where
the kernel lacks that, as gVisor does, in /proc/net.
"""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI36sI8s")  # inet_diag_req_v2
_ENDS = struct.Struct("!HH16s16s")  # the start of inet_diag_sockid
_REPLY = struct.Struct("=6x2s56xII")  # of inet_diag_msg: the remote port, the uid and the inode
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
_LOOPBACK = 1  # with this interface index, a lookup also finds a client that is bound to the device
_ALL_USERS, _USUAL_OVERFLOW_UID = 0xFFFFFFFF, 65534


class UnknownPeer(Exception):
    """The client's user cannot be found. The message says why."""


class _End(NamedTuple):
    address: IPv4Address | IPv6Address
    port: int


class _Socket(NamedTuple):
    uid: int
    inode: int


class Peers:
    def __init__(self, listener: socket.socket) -> None:
        """`listener` must be bound to one address, and not to a wildcard."""
        host, port = listener.getsockname()[:2]
        self._ours, self._unmapped = _End(ip_address(host), port), _uid_of_the_unmapped()
        # Without tcp_diag the kernel answers as if the socket were gone, so we test it on one that exists: our own.
        self._find = _in_proc
        with suppress(OSError):
            if _by_netlink(self._ours, _End(type(self._ours.address)(0), 0)):
                self._find = _by_netlink

    def user_at(self, host: str, port: int) -> int:
        try:
            found = self._find(_End(ip_address(host), port), self._ours)
        except OSError as error:
            raise UnknownPeer(f"the system's sockets cannot be listed ({error.strerror})") from None
        # Once its process has closed it, a socket has no inode, and the kernel reports root as its owner.
        if not found or not found.inode:
            raise UnknownPeer("no process in its network namespace has the connection open")
        if found.uid == self._unmapped:
            raise UnknownPeer(f"its user namespace shows every user from outside as {found.uid}")
        return found.uid


def _by_netlink(local: _End, remote: _End) -> _Socket | None:
    """A lookup by IPv4 addresses also finds an IPv6 socket that has them mapped."""
    family = socket.AF_INET if local.address.version == 4 else socket.AF_INET6
    ends = _ENDS.pack(local.port, remote.port, local.address.packed, remote.address.packed)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_STATES, ends, _LOOPBACK, _NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.connect((0, 0))  # so that no process can answer in its place
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
        reply = kernel.recv(8192)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    port, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # Where there is no such connection, the kernel gives whatever listens on the local port.
    return _Socket(uid, inode) if int.from_bytes(port) == remote.port else None


def _in_proc(local: _End, remote: _End) -> _Socket | None:
    for table, version in ("tcp", 4), ("tcp6", 6):
        wanted = [_as_in_proc(end, version) for end in (local, remote)]
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as lines:
            for fields in (line.split() for line in lines if wanted[0] in line):
                if fields[1:3] == wanted:
                    return _Socket(int(fields[7]), int(fields[9]))
    return None


def _as_in_proc(end: _End, version: int) -> str:
    """Each word of the address is printed in the machine's byte order."""
    address = IPv6Address(f"::ffff:{end.address}") if end.address.version < version else end.address
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", address.packed)) + f":{end.port:04X}"


def _uid_of_the_unmapped() -> int | None:
    """Returns the uid that is shown for users whom our user namespace does not map, or None if it maps them all."""
    if not os.path.exists("/proc/self/uid_map"):  # the kernel has no user namespaces
        return None
    if sum(map(int, Path("/proc/self/uid_map").read_text().split()[2::3])) == _ALL_USERS:
        return None
    with suppress(OSError):
        return int(Path("/proc/sys/kernel/overflowuid").read_text())
    return _USUAL_OVERFLOW_UID
