"""Runs a function of an imported module until a line comes on stdin, frees it, and puts another at its address.

    replacing.py HOW DIRECTORY

patched      The next one has the same globals and file, and sys.modules does not change.
reimported   The module is removed, rewritten and imported again.
returning    As `patched`, but the next one stays for a moment only, and then the first is built again in its place.
foreign      The same, and the brief one has globals of its own.

Each function's name, lines and label carry the same number. The variables that hold the labels swap their addresses
too, and a class gains and loses an attribute. Each line is answered with how often an address was reused.
"""

import contextvars
import gc
import importlib
import itertools
import os
import select
import sys
import time
from types import FunctionType

BRIEF = 0.03
SOURCE = """def generation{}(callee):
    for _ in range(300): pass
    callee()
"""
how, directory = sys.argv[1:]
sys.path.insert(0, directory)
sys.dont_write_bytecode = True
holder, addresses, reused = contextvars.ContextVar("holder"), set(), 0


class Holder:
    pass


def callee():
    for _ in range(300):
        pass


def imported(number):
    if "plugin" in sys.modules:
        vars(sys.modules.pop("plugin")).clear()
    with open(os.path.join(directory, "plugin.py"), "w") as file:
        file.write("\n" * (number % 50 * 10) + SOURCE.format(number))
    importlib.invalidate_caches()
    gc.collect()
    return vars(importlib.import_module("plugin"))[f"generation{number}"]


def built(number, scope):
    gc.collect()  # without a GIL, only that frees code
    names = dict.fromkeys(["co_name", "co_qualname"][: 1 + (sys.version_info >= (3, 11))], f"generation{number}")
    return FunctionType(first.__code__.replace(co_firstlineno=1 + number % 50 * 10, **names), scope)


def label(number):
    for name in ("profile_labels", "decoy")[:: 1 if number % 2 else -1]:
        contextvars.ContextVar(name).set({"number": number if name == "profile_labels" else -1})
    if number % 2:
        Holder.late = number
    elif hasattr(Holder, "late"):
        del Holder.late
    holder.set(Holder())


def run(function, number, is_over):
    global reused
    reused += id(function.__code__) in addresses
    addresses.add(id(function.__code__))
    label(number)
    while not is_over():
        for _ in range(20):
            function(callee)


def is_asked():
    return select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline()


first = imported(0)
for number in itertools.count(1):
    print(reused, flush=True)
    if how == "reimported":
        contextvars.Context().run(run, imported(number), number, is_asked)
    elif how == "patched":
        contextvars.Context().run(run, built(number, first.__globals__), number, is_asked)
    else:
        contextvars.Context().run(run, built(0, first.__globals__), 0, is_asked)
        scope, end = first.__globals__ if how == "returning" else dict(first.__globals__), time.process_time() + BRIEF
        contextvars.Context().run(run, built(number, scope), number, lambda end=end: time.process_time() > end)
