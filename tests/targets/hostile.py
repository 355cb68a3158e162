"""Switches between two sides as fast as it can, each with its own functions and its own label.

    hostile.py SCENARIO [THREADS]

It first traces itself, and says which stacks exist: each as its callers with their lines, then the
innermost function.
"""

import asyncio
import contextvars
import json
import os
import selectors
import sys
import threading

labels = contextvars.ContextVar("profile_labels")

SIDE = """
def S_leaf(n):
    PADDING
    return n + 1

def S_middle(n):
    S_leaf(n)
    return S_leaf(n)

def S_calls():
    PADDING
    S_middle(1)
    S_leaf(2)

class S_Thing:
    def __init__(self):
        S_leaf(1)
    def __getitem__(self, key):
        return S_leaf(key)
    @property
    def S_property(self):
        return S_leaf(1)

def S_through_c():
    sorted((1, 2), key=S_middle)
    S_leaf(0)
    thing = S_Thing()
    list(map(S_leaf, (thing[1], thing.S_property)))

def S_inner():
    PADDING
    yield S_leaf(1)
    yield 2

def S_outer():
    yield from S_inner()
    yield S_leaf(1)

def S_generators():
    for _ in S_outer():
        S_leaf(1)
    sum(S_inner())

def S_raise():
    PADDING
    raise ValueError

def S_pass_on():
    try:
        S_raise()
    finally:
        S_leaf(1)

def S_exceptions():
    try:
        S_pass_on()
    except ValueError:
        S_leaf(1)

def S_call_kernel():
    PADDING
    os.lseek(null, 0, 0)

def S_kernel_middle():
    S_call_kernel()

def S_system_calls():
    S_kernel_middle()
    S_call_kernel()

def S_tasks():
    S_middle(1)

async def S_task(rounds):
    labels.set({"side": "S"})
    for _ in range(rounds):
        S_tasks()
        await asyncio.sleep(0)
"""
null = os.open(os.devnull, os.O_RDONLY)
# The sides' frames differ in size, so that a stale frame does not line up with a live one.
for side, padding in ("a", "pass"), ("b", "x = y = z = 0"):
    exec(compile(SIDE.replace("S_", side + "_").replace('"S"', f'"{side}"').replace("PADDING", padding), side, "exec"))


def drive(scenario, rounds):
    if scenario == "tasks":
        return asyncio.SelectorEventLoop(NoPolling()).run_until_complete(both_tasks(rounds))
    a, b, shared = globals()["a_" + scenario], globals()["b_" + scenario], {}
    for _ in range(rounds):
        labels.set({"side": "a"})
        a()
        labels.set(shared)
        shared["side"] = "b"
        b()
        shared["side"] = "neither"
    return None


class NoPolling(selectors.DefaultSelector):
    """Nearly every stop would land in the loop's system call, and none in a task."""

    def select(self, timeout=None):
        return []


async def both_tasks(rounds):
    await asyncio.gather(globals()["a_task"](rounds), globals()["b_task"](rounds))


def churn_code():
    """Each function's name, file, line and label carry the same number. Addresses are soon reused."""
    template = compile("def f():\n    for _ in range(150): pass", "", "exec").co_consts[0]
    scope = {"range": range}
    for n in range(100_000, sys.maxsize):
        labels.set({"number": n})
        file = f"made{n}" if n % 8 == 0 else "made"
        names = {"co_qualname": f"f{n}"} if sys.version_info >= (3, 11) else {}
        type(drive)(
            template.replace(co_name=f"f{n}", co_filename=file, co_firstlineno=1 + n // 64 % 99, **names), scope
        )()


def stacks_of(scenario):
    seen = set()

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename in ("a", "b"):
            stack = [frame.f_code.co_name]
            while (frame := frame.f_back).f_code.co_filename in ("a", "b"):
                stack.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
            seen.add(" ".join([frame.f_code.co_name, *reversed(stack)]))

    sys.setprofile(note)
    drive(scenario, 3)
    sys.setprofile(None)
    return sorted(seen)


def run(scenario):
    return churn_code() if scenario == "code" else drive(scenario, sys.maxsize)


scenario = sys.argv[1]
stacks = [] if scenario == "code" else stacks_of(scenario)
for _ in range(int(sys.argv[2]) - 1 if sys.argv[2:] else 0):
    threading.Thread(target=run, args=(scenario,), daemon=True).start()
print(json.dumps(stacks), flush=True)
run(scenario)
