"""Burns CPU under two labels, three to one. A line on stdin is answered with the CPU time of each.

burn.py SHAPE
"""

import contextvars
import hashlib
import json
import os
import random
import sys
import threading
import time

labels = contextvars.ContextVar("profile_labels")
used = {"heavy": 0.0, "light": 0.0}
BLOCK = bytes(1 << 18)


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def digest(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        hashlib.sha256(BLOCK)


def burn(tenant, seconds, how=spin):
    token = labels.set({"tenant": tenant})
    start = time.thread_time()
    how(seconds)
    used[tenant] += time.thread_time() - start
    labels.reset(token)


def rest(seconds):
    time.sleep(seconds)


def steady():
    burn("heavy", 0.006)
    burn("light", 0.002)


def bursts():
    for tenant in "heavy", "heavy", "light", "heavy":
        burn(tenant, 0.001)
        rest(0.001)


def released():
    burn("heavy", 0.006, digest)
    burn("light", 0.002)


def short_calls():
    """Each call into C is over sooner than it could be read without a stop."""
    start = time.thread_time()
    token = labels.set({"tenant": "heavy"})
    hashlib.sha256(memoryview(BLOCK)[:100_000])
    middle = time.thread_time()
    labels.set({"tenant": "light"})
    spin((middle - start) / 3.2)
    used["light"] += time.thread_time() - middle
    labels.reset(token)
    used["heavy"] += middle - start


def periodic():
    """Repeats at exactly 1,000 Hz, by the clock."""
    phase = time.monotonic() % 0.001
    burn(*(("heavy", 0.00075 - phase) if phase < 0.00075 else ("light", 0.001 - phase)))


def thread_per_request():
    tenant = random.choice(list(used))
    thread = threading.Thread(target=burn, args=(tenant, 0.003 if tenant == "heavy" else 0.001))
    thread.start()
    thread.join()


def loop(step):
    while True:
        step()


def pool():
    """Of many threads, each runs now and then; one more runs often."""
    turns = [threading.Semaphore(0) for _ in range(100)]
    done = threading.Semaphore(0)

    def work(turn):
        turn.acquire()
        burn("heavy", 0.003, digest)
        done.release()

    for turn in turns:
        threading.Thread(target=loop, args=(lambda turn=turn: work(turn),), daemon=True).start()
    while True:
        random.choice(turns).release()
        done.acquire()
        burn("light", 0.001)


def crowded():
    """Both always want the one CPU that they share, and one is nicer."""
    cpu = min(os.sched_getaffinity(0))

    def work(tenant, niceness):
        os.sched_setaffinity(0, {cpu})
        os.nice(niceness)
        loop(lambda: burn(tenant, 0.02, lambda _: hashlib.pbkdf2_hmac("sha256", b"a", b"b", 20_000)))

    threading.Thread(target=work, args=("light", 5), daemon=True).start()
    work("heavy", 0)


threading.Thread(target=loop, args=(globals()[sys.argv[1]],), daemon=True).start()
print("{}", flush=True)
for _ in sys.stdin:
    print(json.dumps({**used, "process": time.process_time()}), flush=True)
