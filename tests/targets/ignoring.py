"""A master that forks for each job and ignores SIGCHLD. A line on stdin runs the jobs, and is answered with the CPU
time that they took: its own, and what its children have told it.

ignoring.py JOBS JOB_MS
"""

import json
import os
import signal
import sys
import time

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
jobs, job_ms = map(int, sys.argv[1:])
answers, tell = os.pipe()


def job():
    while time.process_time() < job_ms / 1000:
        sum(range(300))
    os.write(tell, b"%f" % time.process_time())
    os._exit(0)


print("{}", flush=True)
for _ in sys.stdin:
    before = time.process_time()
    children = sum(float(os.read(answers, 64)) if os.fork() else job() for _ in range(jobs))
    print(json.dumps([time.process_time() - before, children]), flush=True)
