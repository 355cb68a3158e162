"""Makes the kernel lose count of some of this thread's arrivals on a CPU, and then becomes another program.

uncounted.py PROGRAM [ARGUMENT...]

The count in `schedstat` skips a thread that was preempted while it reaped a child. A kernel that never preempts there
loses none, and the program starts after a few seconds all the same.
"""

import os
import re
import sys
import time
from pathlib import Path


def uncounted():
    departures = sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", Path("/proc/self/status").read_text())))
    return departures + 1 - int(Path("/proc/self/schedstat").read_text().split()[2])


allowed, deadline = os.sched_getaffinity(0), time.monotonic() + 3
os.sched_setaffinity(0, {min(allowed)})
rival = os.fork()
while not rival:
    time.sleep(0.0001)
while uncounted() < 3 and time.monotonic() < deadline:
    child = os.fork()
    if not child:
        os._exit(0)
    for entry in Path(f"/proc/{child}").iterdir():  # the kernel frees these as it reaps, which takes it longer
        entry.lstat()
    os.waitpid(child, 0)
os.kill(rival, 9)
os.waitpid(rival, 0)
os.sched_setaffinity(0, allowed)
os.execv(sys.argv[1], sys.argv[1:])
