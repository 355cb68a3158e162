"""Threads that wait for one thing each, and are named after it. Prints what each should be found to wait for.

Usage: waiting.py SCRATCH_DIRECTORY
"""

import contextlib
import fcntl
import json
import logging
import multiprocessing
import os
import platform
import queue
import select
import selectors
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path

scratch = sys.argv[1]
expected, kept = {}, []
threading.stack_size(4 << 20)  # the C library musl gives too little for an import


def case(waits_for, waits_on=None, held_by=None, held_in=None, needs="os"):
    def start(job):
        if not find_spec(needs):
            return None
        words = {"waits_for": waits_for, "waits_on": waits_on, "held_by": held_by, "held_in": held_in}
        expected[job.__name__] = {key: value for key, value in words.items() if value}
        thread = threading.Thread(target=job, name=job.__name__, daemon=True)
        thread.start()
        return thread

    return start


def until(condition):
    while not condition():
        time.sleep(0.001)


def wait_until_asleep(name):
    """In a call that is not futex(2), so it does not just wait for the GIL."""
    (tid,) = (each.native_id for each in threading.enumerate() if each.name == name)
    until(lambda: Path(f"/proc/self/task/{tid}/syscall").read_text().split()[0] not in ("running", "-1", "202", "98"))


def keep(thing):
    kept.append(thing)
    return thing


server = socket.create_server(("127.0.0.1", 0))
PEER = f"127.0.0.1:{server.getsockname()[1]}"


def link(timeout=None):
    return keep(socket.create_connection(server.getsockname(), timeout))


def accepted(listener):
    keep(socket.socket(listener.family)).connect(listener.getsockname())
    return keep(listener.accept()[0])


def unix_server(name):
    listener = keep(socket.socket(socket.AF_UNIX))
    listener.bind(os.path.join(scratch, name))
    listener.listen()
    return listener


@case("socket", PEER)
def receives():
    link().recv(1)


@case("socket", PEER)
def receives_with_timeout():
    link(600).recv(1)


@case("socket", PEER)
def sends():
    link().sendall(bytes(64 << 20))


@case("socket", PEER)
def selects():
    select.select([link(), link()], [], [])


@case("socket", PEER)
def epolls_beside_a_wake_up_channel():
    selector = selectors.EpollSelector()
    for each in link(), keep(socket.socketpair())[0], os.pipe()[0]:
        selector.register(each, selectors.EVENT_READ)
    selector.select()


@case("socket", PEER, needs="_ssl")
def shakes_hands():
    import ssl

    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(link(), server_hostname="localhost")


@case("socket", PEER, needs="_ctypes")
def connects_through_libpq():
    import ctypes

    ctypes.CDLL("libpq.so.5").PQconnectdb(b"host=127.0.0.1 port=%d" % server.getsockname()[1])


@case("socket", PEER)
def receives_over_ipv6_from_ipv4():
    connection = socket.socket(socket.AF_INET6)
    connection.connect(("::ffff:127.0.0.1", server.getsockname()[1]))
    connection.recv(1)


@case("socket", PEER)
def receives_a_datagram():
    connection = socket.socket(type=socket.SOCK_DGRAM)
    connection.connect(server.getsockname())
    connection.recv(1)


@case("socket")
def selects_two_peers():
    select.select(
        [link(), keep(socket.create_connection(keep(socket.create_server(("127.0.0.1", 0))).getsockname()))], [], []
    )


@case("epoll_pwait" if platform.libc_ver()[0] != "glibc" else "epoll_wait")
def epolls_only_a_wake_up_channel():
    selector = selectors.EpollSelector()
    selector.register(keep(socket.socketpair())[0], selectors.EVENT_READ)
    selector.select()


@case("socket", "client")
def serves():
    accepted(keep(socket.create_server(("127.0.0.1", 0)))).recv(1)


@case("socket")
def serves_after_its_listener_has_closed():
    for port in range(20000, 30000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)) as listener:
            connection = accepted(listener)
            break
    connection.recv(1)


@case("socket")
def serves_on_a_high_port_that_has_closed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connection = accepted(listener)
    connection.recv(1)


@case("socket", "client")
def serves_locally():
    accepted(unix_server("served")).recv(1)


@case("socket", os.path.join(scratch, "database"))
def receives_locally():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect((listener := unix_server("database")).getsockname())
    keep(listener.accept())
    connection.recv(1)


@case("work")
def accepts():
    socket.create_server(("127.0.0.1", 0)).accept()


@case("pipe")
def reads_a_pipe():
    os.read(os.pipe()[0], 1)


@case("ppoll" if sys.version_info >= (3, 15) else "poll")
def polls_a_pipe_and_a_socket():
    poll = select.poll()
    poll.register(os.pipe()[0], select.POLLIN)
    poll.register(link(), select.POLLIN)
    poll.poll()


def fifo(name):
    os.mkfifo(path := os.path.join(scratch, name))
    return path


@case("pipe", os.path.join(scratch, "read"))
def reads_a_named_pipe():
    os.read(os.open(fifo("read"), os.O_RDWR), 1)


@case("file", os.path.join(scratch, "opened"))
def opens():
    open(fifo("opened")).close()


terminal = os.openpty()[1]


@case("file", os.ttyname(terminal))
def reads_a_terminal():
    os.read(terminal, 1)


@case("lock", os.path.join(scratch, "locked"))
def locks_a_file():
    for _ in range(2):
        fcntl.flock(os.open(os.path.join(scratch, "locked"), os.O_CREAT), fcntl.LOCK_EX)


child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)


@case("process", str(child.pid))
def waits_for_a_child():
    child.wait()


@case("sleep")
def sleeps():
    time.sleep(6000)


@case("thread", "sleeps")
def joins():
    sleeps.join()


class Cache:
    shared = threading.Lock()

    def __init__(self):
        self._lock, self.ready, self.by_key = threading.Lock(), threading.Event(), {"a": threading.Lock()}

    def get(self):
        with self._lock:
            pass

    def wait(self):
        self.ready.wait()


class Slotted:
    __slots__ = ("guard",)


plain, recursive, unproved, lent, dropped, managed = (
    kind() for kind in (threading.Lock, threading.RLock, *[threading.Lock] * 4)
)
cache, slotted, busy_condition, waited_on = Cache(), Slotted(), threading.Condition(threading.Lock()), threading.Lock()
slotted.guard, handed_on, borrowed, closing = threading.Lock(), threading.Lock(), Slotted(), link()
borrowed.guard = threading.Lock()
handler = logging.StreamHandler()
has_all, is_lent, conditions = threading.Event(), threading.Event(), []


@contextlib.contextmanager
def managing():
    with managed:
        yield


def rest():
    has_all.set()
    time.sleep(6000)


@case("sleep")
def owner():
    with dropped:
        pass
    handler.acquire()
    recursive.acquire()
    with plain, cache._lock, cache.by_key["a"], Cache.shared:
        for _ in range(1):
            try:
                with slotted.guard, busy_condition, managing():
                    rest()
            finally:
                pass


has_all.wait()
OWNER = "owner", "rest"
unproved.acquire()
dropped.acquire()


@case("lock", "plain", *OWNER)
def enters_a_lock():
    with plain:
        pass


@case("lock", "plain", *OWNER)
def acquires_with_timeout():
    plain.acquire(timeout=6000)


@case("lock", "recursive", *OWNER)
def enters_an_rlock():
    with recursive:
        pass


@case("lock", "mine", *OWNER)
def enters_a_local(mine=recursive):
    with mine:
        pass


@case("lock", "Cache._lock", *OWNER)
def enters_an_attribute():
    cache.get()


@case("lock", "Cache.shared", *OWNER)
def enters_a_class_attribute():
    with Cache.shared:
        pass


@case("lock", "slotted.guard", *OWNER)
def enters_a_slot():
    with slotted.guard:
        pass


@case("lock", "cache.by_key[]", *OWNER)
def enters_an_item():
    with cache.by_key["a"]:
        pass


@case("lock", "busy_condition", *OWNER)
def enters_a_condition():
    with busy_condition:
        pass


@case("lock", "managed", *OWNER)
def enters_what_a_context_manager_holds():
    with managed:
        pass


@case("lock", "StreamHandler.lock", *OWNER)
def logs():
    handler.handle(logging.makeLogRecord({}))


@case("lock", "unproved")
def enters_what_was_acquired():
    with unproved:
        pass


@case("lock", "dropped")
def enters_what_an_ended_block_held():
    with dropped:
        pass


@case("sleep")
def lends():
    with lent:
        lent.release()
        is_lent.set()
        time.sleep(6000)


@contextlib.contextmanager
def unlocked(lock):
    lock.release()
    yield


@case("sleep")
def lends_through_a_context_manager():
    with handed_on, unlocked(handed_on):
        time.sleep(6000)


def release_and_rest(owner):
    owner.guard.release()
    time.sleep(6000)


@case("sleep")
def lends_in_a_callee():
    with borrowed.guard:
        release_and_rest(borrowed)


@case("sleep")
def only_mentions_a_lock():
    print(unproved, unproved.locked, [time.sleep(6000) for _ in "."])


@case("socket")
def receives_from_what_is_closed():
    with contextlib.suppress(OSError):  # if a stop restarts the call
        closing.recv(1)
    keep(socket.socketpair())[0].recv(1)


@case("lock", "signal")
def waits_for_a_signal():
    signal = threading.Lock()
    with signal:
        signal.acquire()


@case("lock", "condition")
def waits_on_a_condition():
    condition = threading.Condition(waited_on)
    with waited_on, contextlib.nullcontext(conditions.append(condition)):
        condition.wait()


@case("lock", "Cache.ready")
def waits_for_an_event():
    cache.wait()


@case("lock", "connections")
def waits_for_a_pool():
    connections = queue.LifoQueue()
    connections.get(timeout=6000)


class Patient(queue.Queue):
    def get(self):
        return super().get(timeout=6000)


@case("lock", "patient")
def waits_in_a_subclass():
    patient = Patient()
    patient.get()


@case("lock", "jobs")
def waits_for_a_simple_queue():
    jobs = queue.SimpleQueue()
    jobs.get(block=True)


@case("lock", "slots")
def waits_for_a_semaphore():
    slots = threading.Semaphore(0)
    with slots:
        pass


@case("thread")
def waits_for_a_future():
    future = Future()
    future.result()


@case("lock", "shared", needs="_multiprocessing")
def waits_for_another_process():
    shared = multiprocessing.get_context("fork").Lock()
    with shared, shared:
        pass


is_lent.wait()
until(lambda: conditions)
lent.acquire()
for name in "lends_through_a_context_manager", "lends_in_a_callee", "receives_from_what_is_closed":
    wait_until_asleep(name)
os.dup2(os.open(sys.argv[0], os.O_RDONLY), closing.fileno())
handed_on.acquire()
borrowed.guard.acquire()
waited_on.acquire()


@case("lock", "lent")
def enters_what_a_block_released():
    with lent:
        pass


@case("lock", "handed_on")
def enters_what_a_context_manager_released():
    with handed_on:
        pass


@case("lock", "borrowed.guard")
def enters_what_a_callee_released():
    with borrowed.guard:
        pass


@case("lock", "waited_on")
def enters_what_a_condition_released():
    with waited_on:
        pass


print(json.dumps(expected), flush=True)
sys.stdin.read()
