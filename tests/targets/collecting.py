"""Garbage collections whose thread, place and generation are known. Each line of input is a call, and gets an answer.

The thread `collector` sets them off in `set_off`. The thread `bystander` has collected before, so its C stack has what
a collection leaves behind, and then spins without allocating, so nothing else tells it from a collector.
"""

import contextvars
import functools
import gc
import json
import os
import sys
import threading
import time
import weakref


def closed_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock


labels = contextvars.ContextVar("profile_labels")
gate, arrived = closed_lock(), closed_lock()
is_armed = is_stopping = False
threads, kept = [], []
seconds_in, began = [0, 0, 0], 0


def park():
    global is_armed
    if is_armed and threading.current_thread().name == "collector":
        is_armed = False
        arrived.release()
        gate.acquire()


class Cycle:
    def __init__(self):
        self.itself = self


class Finalized(Cycle):
    def __del__(self):
        park()


class Blocking(Cycle):
    __del__ = gate.acquire  # it runs no Python


class Busy(Cycle):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def __del__(self):
        until = time.thread_time() + self.seconds
        while time.thread_time() < until:
            pass


def on_death(reference):
    park()


def generator(cycle):
    try:
        yield
    finally:
        park()


def on_start(phase, info):
    park()


class Listener:
    def on_stop(self, *arguments):
        if arguments[0] == "stop":
            park()


def decorated(function):
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def watch(cycle):
    kept.append(weakref.ref(cycle, on_death))


def suspend(cycle):
    cycle.generator = generator(cycle)
    next(cycle.generator)


PREPARATIONS = {
    "finalizer": Finalized,
    "finalizer in C": Blocking,
    "weakref": lambda: watch(Cycle()),
    "generator": lambda: suspend(Cycle()),
    "start callback": lambda: gc.callbacks.append(decorated(on_start)),
    "stop callback": lambda: gc.callbacks.append(functools.partial(Listener().on_stop)),
}


def set_off(generation):
    """Before 3.12 a collection begins inside the allocation, and later between two instructions."""
    if generation is not None:
        gc.collect(generation)
        return
    gc.enable()
    chain = None
    while is_armed:
        chain = [chain]


def collector(go, kind, generation):
    global is_armed
    arrived.release()
    go.acquire()
    labels.set({"tenant": "acme"})
    Finalized().itself = None  # these two leave their frames' addresses on the C stack
    on_death(None)
    PREPARATIONS[kind]()
    is_armed = True
    if kind == "finalizer in C":
        arrived.release()
    set_off(generation)


@decorated
def spin():
    arrived.release()
    while not is_stopping:
        pass


def bystander(go):
    Finalized()
    gc.collect()
    arrived.release()
    go.acquire()
    spin()


def start(function, *arguments):
    """Returns the lock that lets the thread go on."""
    go = closed_lock()
    threads.append(threading.Thread(target=function, args=(go, *arguments), name=function.__name__, daemon=True))
    threads[-1].start()
    arrived.acquire()
    return go


def release(*locks):
    for go in locks:
        go.release()
        arrived.acquire()


def stop():
    global is_armed, is_stopping
    is_stopping = True
    gate.release()
    while threads:
        threads.pop().join()
    gate.acquire(blocking=False)
    is_armed = is_stopping = False
    gc.disable()
    gc.callbacks.clear()


def park_in(kind, generation, spins=True):
    """The collector parks inside a collection. Returns its id."""
    spinner = [start(bystander)] if spins else []
    release(start(collector, kind, generation), *spinner)
    return threads[-1].native_id


def finalizing(go):
    arrived.release()
    while not is_stopping:
        for _ in range(5):
            Busy(0.002)
        set_off(0)


def finalize_beside_a_spinner():
    sys.setswitchinterval(0.001)
    release(start(bystander))
    start(finalizing)


def fork_and_spin():
    return os.fork() or spin()


def entering(go):
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    script = "import gc\ndef inside():\n    while True: gc.collect()\ninside()"
    interpreter = interpreters.create()
    arrived.release()
    go.acquire()
    interpreters.run_string(interpreter, script)


def collect_in_a_subinterpreter():
    """It answers first, as before 3.12 the main thread would never get the GIL back."""
    go = start(entering)
    print("{}", flush=True)
    go.release()
    threads[-1].join()


def time_collection(phase, info):
    global began
    if phase == "start":
        began = time.thread_time()
    else:
        seconds_in[info["generation"]] += time.thread_time() - began


def harmless():
    return [[] for _ in range(2000)]


def allocating(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        kept.append(harmless())
        if len(kept) > 50:
            kept.clear()


def allocate(seconds, idle_threads):
    """Returns the share of `allocating` that each generation's collections have taken."""
    for _ in range(idle_threads):
        threading.Thread(target=gate.acquire, daemon=True).start()
    heap = [{"items": [number]} for number in range(50_000)]
    gc.collect()
    gc.callbacks.append(time_collection)
    gc.enable()
    since = time.thread_time()
    allocating(seconds)
    gc.disable()
    total = time.thread_time() - since
    kept.append(heap)
    return [each / total for each in seconds_in]


def collect_in_a_row(*lengths):
    """Returns the start and the end of each collection."""
    times = []
    for seconds in lengths:
        Busy(seconds)
        since = time.monotonic_ns()
        set_off(1)
        times.append((since, time.monotonic_ns()))
    return times


gc.disable()
print("{}", flush=True)
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
