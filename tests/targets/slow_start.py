"""A thread that `threading` does not list until a line comes on stdin."""

import select
import sys
import threading


def before():
    print("{}", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        sum(range(10_000))


def after():
    print('{"has_started": true}', flush=True)
    while True:
        pass


class Slow(threading.Thread):
    def _bootstrap(self):
        before()
        super()._bootstrap()


Slow(target=after, name="slow").start()
