"""A job runner that knows nothing of profilers. It keeps a job in a local, and its tenant in a threading.local.

With the argument `busy` two threads run jobs for ever. Otherwise each case parks in a thread of its own name.
"""

import _threading_local
import asyncio
import contextvars
import sys
import threading
import types

RELEASE = "blue"
current = threading.local()
emulated = _threading_local.local()
first, second = contextvars.ContextVar("same name"), contextvars.ContextVar("same name")
parked = threading.Semaphore(0)


class Defaults(threading.local):
    tenant = "nobody"


defaults = Defaults()


class Job:
    __slots__ = ("name", "work")

    def __init__(self, name, work):
        self.name, self.work = name, work


def run(job, tenant=None):
    if tenant:
        current.tenant = types.SimpleNamespace(slug=tenant, password="secret")
    job.work()


def park():
    parked.release()
    threading.Event().wait()


def spin():
    for _ in range(200):
        sum(range(500))
    return bytes(100_000)


def send_mail():
    spin()


def resize():
    spin()


def keep_running(*jobs):
    while True:
        for name, work, tenant in jobs:
            run(Job(name, work), tenant)


def unbound():
    def run():
        park()
        job = None  # noqa: F841

    run()


def namesake():
    def run():
        park()

    run()


def with_defaults():
    defaults.other = emulated.tenant = "x"
    park()


def over_defaults():
    defaults.tenant = "acme"
    first.set("one")
    second.set("two")
    park()


async def serve(route):
    await asyncio.gather(asyncio.to_thread(waits_then_parks, asyncio.get_running_loop()))


def waits_then_parks(loop):
    threading.current_thread().name = "pool"
    loop.call_soon_threadsafe((suspended := threading.Event()).set)
    suspended.wait()
    park()


CASES = {
    "plain": lambda: run(Job("mail", park), "acme"),
    "other": lambda: run(Job("resize", park), "globex"),
    "nested": lambda: run(Job("outer", lambda: run(Job("inner", park)))),
    "unbound": lambda: run(Job("outer", unbound)),
    "namesake": lambda: run(Job("outer", namesake)),
    "no name": lambda: run(Job(None, park)),
    "with defaults": with_defaults,
    "over defaults": over_defaults,
    "loop": lambda: asyncio.run(serve("/items/{id}")),
}

if sys.argv[1:] == ["busy"]:
    jobs = ("mail", send_mail, "acme"), ("resize", resize, "globex")
    for order in jobs, jobs[::-1]:
        threading.Thread(target=keep_running, args=order, daemon=True).start()
else:
    for name, case in CASES.items():
        threading.Thread(target=case, name=name, daemon=True).start()
        parked.acquire()
print("{}", flush=True)
sys.stdin.read()
