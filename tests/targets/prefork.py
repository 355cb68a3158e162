"""A master that forks for each job. A line on stdin runs the jobs, and is answered with the CPU time that the kernel
has counted since the last answer: its own, and its children's.

prefork.py WORKERS JOBS JOB_MS [COMMAND...]   each job works that long, or runs the command
"""

import json
import os
import resource
import sys
import time

workers, jobs, job_ms = map(int, sys.argv[1:4])


def work_until(end):
    while time.process_time() < end:
        sum(range(300))


def first_half(end):
    work_until(end)


def job():
    start = time.process_time()
    first_half(start + job_ms / 2000)
    work_until(start + job_ms / 1000)


def run_all():
    for number in range(jobs + workers):
        if number >= workers:
            os.wait()
        if number < jobs and not os.fork():
            os.execvp(sys.argv[4], sys.argv[4:]) if sys.argv[4:] else job()
            os._exit(0)


def clocks():
    return time.process_time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


before = clocks()
print("{}", flush=True)
for _ in sys.stdin:
    run_all()
    print(json.dumps([now - then for now, then in zip(clocks(), before)]), flush=True)
    before = clocks()
