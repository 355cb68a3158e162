"""On a line from stdin, starts workers by each method, and children that are not Python."""

import json
import multiprocessing
import subprocess
import sys
import time


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def early():
    burn(100)


def by_fork():
    burn(0.5)


def by_spawn():
    burn(0.5)


def by_forkserver():
    burn(0.5)


if __name__ == "__main__":
    existing = multiprocessing.get_context("fork").Process(target=early, daemon=True)
    existing.start()
    if sys.argv[1:]:
        existing.kill()
        existing.join()
    print("{}", flush=True)
    sys.stdin.readline()
    existing.terminate()
    others = [subprocess.Popen(["sh", "-c", "sleep 0.3; true"]), subprocess.Popen(["sleep", "0.3"])]
    workers = {
        f"by_{method}": multiprocessing.get_context(method).Process(target=globals()[f"by_{method}"])
        for method in ("fork", "spawn", "forkserver")
    }
    for worker in workers.values():
        worker.start()
    print(json.dumps({"early": existing.pid, **{name: each.pid for name, each in workers.items()}}), flush=True)
    for worker in workers.values():
        worker.join()
