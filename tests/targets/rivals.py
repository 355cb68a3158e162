"""After a line of input, one thread keeps the GIL, another waits for it, and a third is blocked."""

import _thread
import sys
import threading


def spin():
    while True:
        pass


threading.Thread(target=threading.Event().wait).start()
print("{}", flush=True)
input()
sys.setswitchinterval(3600)
_thread.start_new_thread(spin, ())
spin()
