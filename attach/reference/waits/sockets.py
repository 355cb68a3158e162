"""Finds a socket's peer by the socket's inode. An accepted connection's peer is never more than `client`."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from stillframe.attach.errors import AccessDenied, TargetGone
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference.waits.calls import as_text
from stillframe.attach.waits.found import Kind, Wait

_LISTENER, _ACCEPTED, _NO_PEER = Wait(Kind.LISTENER), Wait(Kind.SOCKET, "client"), Wait(Kind.SOCKET)
_LISTEN = 10
_USUAL_FIRST_PORT = 32768

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_REQUEST = struct.Struct("=IHH8x B7xII8s")  # nlmsghdr and unix_diag_req
_REPLY = struct.Struct("=4xH10x xBB13x")  # nlmsghdr and unix_diag_msg: the message's type, the socket's, and its state
_FIELD = struct.Struct("=HH")  # rtattr
_NAME, _PEER = 0, 2  # the kinds of field, which are also their bits in a request
_NO_COOKIE = b"\xff" * 8


class _Local(NamedTuple):
    is_listening: bool
    is_stream: bool
    path: str | None
    peer: int


class Sockets:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._internet: dict[int, Wait] = {}

    def identify(self, inode: int) -> tuple[Wait, bool | None]:
        """The wait for this socket, and whether it is one of a nameless pair; None if that is not known."""
        if own := _local(inode):
            if own.is_listening or own.path:  # an accepted socket has its listener's path
                return _LISTENER if own.is_listening else _ACCEPTED if own.is_stream else _NO_PEER, False
            peer = _local(own.peer)
            return Wait(Kind.SOCKET, peer.path if peer else None), peer and not peer.path
        if inode not in self._internet:
            self._internet = {}
            for table in "tcp", "tcp6", "udp", "udp6":
                with suppress(AccessDenied, TargetGone):  # the kernel may have no IPv6
                    rows = self._process.read(self._process.of_memory(f"net/{table}"))
                    self._internet.update(_waits_in(rows, table.startswith("tcp")))
        return self._internet.get(inode, _NO_PEER), False if inode in self._internet else None


def _waits_in(table: str, is_stream: bool) -> Iterator[tuple[int, Wait]]:
    """A socket with a lower port than the kernel gives out is a server's, even if its listener has been closed.
    Of the others, `connect` takes every second one first, and `bind` those between."""
    rows = [line.split() for line in table.splitlines()[1:]]
    listened_on, first_outgoing = {row[1][-4:] for row in rows if int(row[3], 16) == _LISTEN}, _first_outgoing_port()
    for _, own, peer, state, _, _, _, _, _, inode, *_ in rows:
        port, peer_port = int(own[-4:], 16), int(peer[-4:], 16)
        may_be_bound = min(port, peer_port) >= first_outgoing and (port - first_outgoing) % 2 and is_stream
        if own[-4:] in listened_on:
            yield int(inode), _LISTENER if int(state, 16) == _LISTEN else _ACCEPTED
        elif peer_port and port >= min(first_outgoing, peer_port) and (not may_be_bound or peer[-4:] in listened_on):
            yield int(inode), Wait(Kind.SOCKET, f"{_host(peer[:-5])}:{peer_port}")
        else:
            yield int(inode), _NO_PEER


def _host(digits: str) -> str:
    """/proc writes an address as words of eight hex digits, each in this machine's byte order."""
    address = ip_address(b"".join(struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8)))
    address = getattr(address, "ipv4_mapped", None) or address
    return f"[{address}]" if address.version == 6 else str(address)


def _first_outgoing_port() -> int:
    with suppress(OSError):
        return int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    return _USUAL_FIRST_PORT


def _local(inode: int) -> _Local | None:
    """A Unix socket of our own network namespace. /proc/net/unix does not have its peer."""
    head = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.settimeout(1)
            kernel.connect((0, 0))  # so that no process can answer in its place
            kernel.send(_REQUEST.pack(*head, socket.AF_UNIX, inode, 1 << _NAME | 1 << _PEER, _NO_COOKIE))
            reply = kernel.recv(8192)
    except OSError:
        return None
    message, type_, state = _REPLY.unpack_from(reply)
    if message != _SOCK_DIAG_BY_FAMILY:
        return None
    fields, at = {}, _REPLY.size
    while at < len(reply):
        size, kind = _FIELD.unpack_from(reply, at)
        fields[kind], at = reply[at + _FIELD.size : at + size], at + (size + 3) // 4 * 4
    name = fields.get(_NAME, b"")
    path = (b"@" + name[1:] if name.startswith(b"\0") else name).partition(b"\0")[0]
    (peer,) = struct.unpack("=I", fields.get(_PEER, bytes(4)))
    return _Local(state == _LISTEN, type_ != socket.SOCK_DGRAM, as_text(path), peer)
