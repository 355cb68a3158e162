"""Runs inside a sandbox: uses stillframe on targets there, checks that they run on, and prints what it gave."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from stillframe.attach.process.procfs import cpu_time

HERE = Path(__file__).parent
STILLFRAME = [sys.executable, "-m", "stillframe"]


def start(*words):
    process = subprocess.Popen([sys.executable, *words], cwd=HERE, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def let_work(process, seconds):
    goal, patience = cpu_time(process.pid) + 1e9 * seconds, time.monotonic() + 120
    while cpu_time(process.pid) < goal:
        assert time.monotonic() < patience, "the target is frozen"
        time.sleep(0.02)


def record(process, meanwhile, *flags):
    command = [*STILLFRAME, "record", "-v", "-o", "p.folded", "--pid", str(process.pid), *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recording:
        next(line for line in recording.stderr if line.startswith("attached"))
        time.sleep(1)
        meanwhile()
        recording.terminate()
        said = recording.stderr.read()
    assert recording.returncode == 0 and "idle" not in said, said
    return Path("p.folded").read_text()


def output(*words):
    return subprocess.check_output([*STILLFRAME, *words], text=True)


busy, master = start("busy.py"), start("prefork.py", "2", "6", "200")
found = {
    "doctor": output("doctor"),
    "dumps": [json.loads(output("dump", "--json", "-p", str(busy.pid), "--engine", name)) for name in ("c", "python")],
    "folded": [record(busy, lambda: let_work(busy, 1), "--mode", "wall")],
}
found["folded"].append(record(busy, lambda: let_work(busy, 1)))
let_work(busy, 0.1)
busy.kill()
found["forks"] = record(master, lambda: os.write(master.stdin.fileno(), b"\n") and master.stdout.readline())
master.kill()
print(json.dumps(found))
