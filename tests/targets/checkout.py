"""A threaded server whose /checkout computes, waits for Redis, for a lock and for the GIL, and times each itself.

Usage: checkout.py REDIS_PORT. Prints its port, and for each line on stdin the totals so far, in nanoseconds.
"""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter

import redis
from flask import Flask
from werkzeug.serving import make_server

app, stock, totals = Flask(__name__), threading.Lock(), Counter()
database = redis.Connection(host="127.0.0.1", port=int(sys.argv[1]))
released_at = 0


def waited_for_a_cpu():
    file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    try:
        return int(os.read(file, 100).split()[1])
    finally:
        os.close(file)


def timed_work():
    began, cpu = time.monotonic_ns(), time.thread_time_ns()
    for _ in range(600_000):
        pass
    database.send_packed_command(database.pack_commands([("DEBUG", "SLEEP", 0.035), ("TIME",)]))
    sent, _, (seconds, microseconds) = time.time_ns(), database.read_response(), database.read_response()
    totals["socket"] += max(10**9 * int(seconds) + 1000 * int(microseconds) - sent, 0)
    asked = time.monotonic_ns()
    with stock:
        totals["lock"] += max(released_at - asked, 0)
    totals["cpu"] += time.thread_time_ns() - cpu
    totals["all"] += time.monotonic_ns() - began


@app.route("/checkout")
def checkout():
    before = waited_for_a_cpu()
    timed_work()
    totals["cpu_wait"] += waited_for_a_cpu() - before
    return "paid"


def count_stock():
    time.sleep(0.06)


@app.route("/restock")
def restock():
    global released_at
    with stock:
        count_stock()
        released_at = time.monotonic_ns()
    return "counted"


def render_csv():
    for _ in range(3_000_000):
        pass


@app.route("/export")
def export():
    render_csv()
    return "exported"


logging.getLogger("werkzeug").disabled = True
database.connect()
server = make_server("127.0.0.1", 0, app, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
for _ in sys.stdin:
    print(json.dumps(totals), flush=True)
