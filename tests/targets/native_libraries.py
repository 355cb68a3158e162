"""Works in one real library at a time. A line of input names the next, and an empty one pauses."""

import ctypes
import hashlib
import json
import re
import sqlite3
import sys
import threading
import time
import zlib

import numpy
import orjson
from lxml import etree

numbers = numpy.random.default_rng(0).random(100_000)
data = numbers.tobytes()
document = b"<a>" + b"<b c='d'>text</b>" * 5000 + b"</a>"
records = [{"id": i, "name": f"item {i}", "price": i / 7} for i in range(20_000)]
database = sqlite3.connect(":memory:", check_same_thread=False)
database.create_function("twice", 1, lambda number: 2 * number)
QUERY = "with recursive n(i) as (select 1 union all select i + 1 from n limit 20000) select twice(i) from n order by -i"
libc = ctypes.CDLL(None)
compare = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.POINTER(ctypes.c_ubyte)] * 2)(lambda a, b: a[0] - b[0])

WORK = {
    "numpy": lambda: (numpy.sort(numbers), numpy.sin(numbers).sum(), numpy.fft.fft(numbers)),
    "zlib": lambda: zlib.compress(data[:200_000]),
    "hashlib": lambda: (hashlib.sha256(data).digest(), hashlib.sha512(data).digest(), hashlib.md5(data).digest()),
    "re": lambda: re.findall("(a|b)*c", "ab" * 200),
    "sqlite3": lambda: database.execute(QUERY).fetchall(),
    "lxml": lambda: etree.tostring(etree.fromstring(document)),
    "rust": lambda: orjson.loads(orjson.dumps(records)),
    "ctypes": lambda: libc.qsort(ctypes.create_string_buffer(data[:1000]), 1000, 1, compare),
}
chosen = ""


def obey():
    global chosen
    for line in sys.stdin:
        chosen = line.strip()


threading.Thread(target=obey, daemon=True).start()
print(json.dumps("ready"), flush=True)
name = ""
while True:
    if name != chosen:
        print(json.dumps(name := chosen), flush=True)
    if name:
        WORK[name]()
    else:
        time.sleep(0.005)
