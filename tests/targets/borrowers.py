"""Threads take turns in one subinterpreter: the main one, a lasting one, and ones that end after a turn.

borrowers.py STEPS_PER_TURN
"""

import sys
import threading

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

DEFINE = "def inside_{}():\n    for _ in range(" + sys.argv[1] + "): pass\n"
shared = interpreters.create()
interpreters.run_string(shared, "".join(map(DEFINE.format, ["main", "lasting", "brief"])))
begin, end = threading.Semaphore(0), threading.Semaphore(0)


def enter_main():
    interpreters.run_string(shared, "inside_main()")


def enter_lasting():
    while begin.acquire():
        interpreters.run_string(shared, "inside_lasting()")
        end.release()


def enter_brief():
    interpreters.run_string(shared, "inside_brief()")


threading.Thread(target=enter_lasting, daemon=True).start()
print("{}", flush=True)
while True:
    enter_main()
    begin.release()
    end.acquire()
    thread = threading.Thread(target=enter_brief)
    thread.start()
    thread.join()
