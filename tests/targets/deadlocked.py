"""Usage: deadlocked.py stuck|kinds|busy.

stuck: two threads in a deadlock, one that waits for a silent server, and an idle pool. Prints the server's address.
kinds: a deadlock of each other kind, a cycle that a timeout will end, and a thread that is stuck behind a deadlock.
busy:  threads that take the same locks in both orders all the time, and yet can never be in a deadlock.
"""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

threads, said = {}, None


def begin(job, name=None, *arguments):
    threads[name or job.__name__] = thread = threading.Thread(None, job, name or job.__name__, arguments, daemon=True)
    thread.start()


accounts, inventory, both = threading.RLock(), threading.RLock(), threading.Barrier(2)


def pay():
    with accounts:
        both.wait()
        with inventory:  # pay waits here
            pass


def restock():
    with inventory:
        both.wait()
        with accounts:  # restock waits here
            pass


def fetch():
    socket.create_connection(server.getsockname()).recv(1)


def cross(first, second, barrier, timeout=-1):
    with first:
        barrier.wait()
        second.acquire(timeout=timeout)


def reenter(lock):
    with lock:
        acquire(lock)


def acquire(lock):
    with lock:
        pass


def supervise(lock):
    with lock:
        begin(acquire, "supervised", lock)
        threads["supervised"].join()


def shuffle(gate, first, second):
    while True:
        with gate, first, second:
            time.sleep(0)
        with first:
            time.sleep(0)
        with second:
            time.sleep(0)


if sys.argv[1] == "stuck":
    server = socket.create_server(("127.0.0.1", 0))
    said = f"127.0.0.1:{server.getsockname()[1]}"
    for job in pay, restock, fetch:
        begin(job)
    pool = ThreadPoolExecutor(1, "pool")
    pool.submit(int).result()
elif sys.argv[1] == "kinds":
    ring, barrier = [threading.Lock(), threading.RLock(), threading.Lock()], threading.Barrier(3)
    for n in range(3):
        begin(cross, f"ring{n}", ring[n], ring[(n + 1) % 3], barrier)
    pair = threading.Lock(), threading.RLock()
    begin(cross, "timed", *pair, both, 6000)
    begin(cross, "behind_timed", *pair[::-1], both)
    begin(reenter, None, alone := threading.Lock())
    begin(supervise, None, threading.Lock())
    while not alone.locked():
        time.sleep(0.001)
    begin(acquire, "behind", alone)
else:
    sys.setswitchinterval(1e-5)
    gate, locks = threading.Lock(), [threading.Lock(), threading.RLock()]
    for n in range(8):
        begin(shuffle, f"shuffle{n}", gate, *locks[:: 1 if n % 2 else -1])
print(json.dumps(said), flush=True)
sys.stdin.read()
