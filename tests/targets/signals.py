"""Busy, and counts real-time signals: the wake-up descriptor gets one byte for each delivery."""

import os
import signal
import sys
import threading

arrivals, wakeup = os.pipe2(os.O_NONBLOCK)
signal.signal(signal.SIGRTMIN, lambda *_: None)
signal.set_wakeup_fd(wakeup)


def answer():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
    count = 0
    print(count, flush=True)
    for _ in sys.stdin:
        os.write(wakeup, b"\0")
        count += len(os.read(arrivals, 1 << 16)) - 1
        print(count, flush=True)


threading.Thread(target=answer, daemon=True).start()
while True:
    pass
