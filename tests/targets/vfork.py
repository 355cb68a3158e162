"""Holds the GIL in uninterruptible sleep again and again: in vfork, while the child opens a FIFO.

vfork.py FIFO SECONDS
"""

import os
import subprocess
import sys

fifo, seconds = sys.argv[1:]
os.mkfifo(fifo)
subprocess.Popen(["sh", "-c", 'while sleep "$1"; do : >"$0"; done', fifo, seconds])


def spawn():
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, fifo, 0, 0)]), 0)


while True:
    print("{}", flush=True)
    spawn()
