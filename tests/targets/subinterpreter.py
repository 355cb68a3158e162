"""Runs a busy loop in a subinterpreter, on another thread than the one that made it.

subinterpreter.py [with-a-thread]
"""

import sys
import threading

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SCRIPT = """
import contextvars, os
contextvars.ContextVar("profile_labels").set({"where": "inside"})
def inside():
    os.write(1, b"{}\\n")
    while True:
        pass
inside()
"""
if sys.argv[1:]:
    SCRIPT = "import threading; threading.Thread(target=threading.Event().wait, name='resident').start()" + SCRIPT


def enter(interpreter):
    started.wait()  # before 3.12 the main thread would never get the GIL back, and would spend CPU in asking
    interpreters.run_string(interpreter or interpreters.create(), SCRIPT)


# On 3.9 nothing tells which thread has borrowed an interpreter, so there the thread makes its own.
made = interpreters.create() if sys.version_info >= (3, 10) else None
started = threading.Event()
thread = threading.Thread(target=enter, args=(made,), name="enterer")
thread.start()
started.set()
thread.join()
