"""Write attach/cpython/layout/tables/ from the headers of real interpreters.

Usage: python ci/generate_layouts.py PYTHON...
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PROBE = Path(__file__).with_name("layout_probe.c")
TABLES = Path(__file__).parents[1] / "attach" / "cpython" / "layout" / "tables"

_DESCRIBE = """
import sys, sysconfig
print("%d.%d%s" % (*sys.version_info[:2], "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))))
print(sysconfig.get_path("include"))
"""

# asyncio's structs are in no header, so a live task is searched for what it was given. Its own fields
# follow a future's, whose size varies within a series.
_MEASURE_TASK = """
import asyncio, ctypes
async def main():
    task, callback = asyncio.create_task(asyncio.sleep(0)), lambda _: None
    task.add_done_callback(callback)
    words = list((ctypes.c_uint64 * (asyncio.Task.__basicsize__ // 8)).from_address(id(task)))
    print("future_callback", 8 * words.index(id(callback)))
    print("task_past_future", 8 * words.index(id(task.get_coro())) - asyncio.Future.__basicsize__)
asyncio.run(main())
"""

# Nor is that of threading.local. Up to 3.12 it has a key, under which each thread state keeps a holder of its values.
_MEASURE_LOCAL = """
import ctypes, gc, sys, threading
def offset(whole, part):
    return 8 * list((ctypes.c_uint64 * (type(whole).__basicsize__ // 8)).from_address(id(whole))).index(id(part))
local = threading.local()
if sys.version_info >= (3, 13):
    print("local_values", offset(local, next(each for each in gc.get_referents(local) if type(each) is dict)))
else:
    ctypes.pythonapi.PyThreadState_GetDict.restype = ctypes.c_void_p
    kept = ctypes.cast(ctypes.pythonapi.PyThreadState_GetDict(), ctypes.py_object).value
    key = next(each for each in kept if each == f"thread.local.{id(local):#x}")
    print("local_values", offset(local, key))
    print("holder_values", offset(kept[key], vars(local)))
"""

# Nor are those of the containers that extension modules define.
_MEASURE_CONTAINERS = """
import array, collections, ctypes, functools, gc, queue, sys, threading
def read(address, size, kind=ctypes.c_uint64):
    return list((kind * (size // ctypes.sizeof(kind))).from_address(address))
def offset(whole, word):
    return 8 * read(id(whole), type(whole).__basicsize__).index(word)
def word_in(whole, at):
    return read(id(whole) + at, 8)[0]
def dict_in(whole):
    return next(each for each in gc.get_referents(whole) if type(each) is dict and each and each is not vars(whole))

items = [object() for _ in range(100)]
deque = collections.deque(items[:3])
block_size, first = deque.__sizeof__() - type(deque).__basicsize__, object.__basicsize__ + 8
print("+deque_first_block", first)
print("+deque_first_index", offset(deque, read(word_in(deque, first), block_size).index(id(items[0])) - 1))
print("+deque_block_size", block_size)

wide, narrow = array.array("d", range(1000)), array.array("h")
wide.append(0)
allocated = offset(wide, (wide.__sizeof__() - type(wide).__basicsize__) // wide.itemsize)
print("+array_items", offset(wide, wide.buffer_info()[0]))
print("+array_allocated", allocated)
print("+array_format", allocated + 8)
sizes = zip(*(read(word_in(each, allocated + 8), 16, ctypes.c_int32) for each in (wide, narrow)))
print("+format_itemsize", 4 * list(sizes).index((wide.itemsize, narrow.itemsize)))

if sys.version_info >= (3, 13):
    simple = queue.SimpleQueue()
    for item in items:
        simple.put(item)
    allocated = offset(simple, 128)
    assert id(items[0]) in read(word_in(simple, allocated - 8), 8 * 128)
    print("+queue_items", allocated - 8)
    print("+queue_allocated", allocated)

cached = functools.lru_cache(8)(lambda key: items)
cached(items[0])
((key, link),) = dict_in(cached).items()
print("+cache_entries", offset(cached, id(dict_in(cached))))
print("+link_result", offset(link, id(items)))

local = threading.local()
print("+local_dicts", offset(local, id(dict_in(local))))
"""
_PARTS = {"@": "published", "+": "heap"}


def probe(python: str) -> tuple[str, dict[str, dict[str, int]]]:
    """The name of the interpreter's table, such as `3.14t`, and its contents."""
    name, include = subprocess.check_output([python, "-c", _DESCRIBE], text=True).splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/probe"
        subprocess.run(["cc", "-O1", "-w", f"-I{include}", PROBE, "-o", program], check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
    for measure in _MEASURE_TASK, _MEASURE_LOCAL, _MEASURE_CONTAINERS:
        lines += subprocess.check_output([python, "-c", measure], text=True).splitlines()
    table: dict[str, dict[str, int]] = {"offsets": {}, "published": {}, "heap": {}}
    for field, value in sorted(line.split() for line in lines):
        table[_PARTS.get(field[0], "offsets")][field.lstrip("@+")] = int(value)
    return name, table


def main() -> None:
    for python in sys.argv[1:]:
        name, table = probe(python)
        (TABLES / f"{name}.json").write_text(json.dumps(table, indent=1) + "\n")
        print(f"wrote {name}.json from {python}")


if __name__ == "__main__":
    main()
