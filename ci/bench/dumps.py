"""One dump, from start to exit."""

import statistics
import subprocess
import time

from ci import programs
from ci.bench.profilers import STILLFRAME
from ci.bench.sampling import WORKLOAD
from ci.bench.tables import print_table, spread


def report(rounds: int, seconds: int) -> None:
    _compare("One dump of ten threads", rounds)
    _compare("The same with native frames", rounds, "--native")


def _compare(title: str, rounds: int, *flags: str) -> None:
    with subprocess.Popen(
        [str(programs.python("3.13")), WORKLOAD, "30", "8", "1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as target:
        commands = {
            "stillframe": [STILLFRAME, "dump", "--pid", target.pid, *flags],
            "PyStack": [programs.PEERS / "bin/pystack", "remote", target.pid, *flags],
            "py-spy": [programs.PEERS / "bin/py-spy", "dump", "--pid", target.pid, *flags],
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        try:
            target.stdout.readline()
            for _ in range(7 * rounds):
                for name, words in commands.items():
                    began = time.monotonic()
                    assert b"spin" in subprocess.run([*map(str, words)], capture_output=True, check=True).stdout
                    times[name].append(1000 * (time.monotonic() - began))
        finally:
            target.kill()
    unit = statistics.median(times["PyStack"])
    rows = ((name, spread(each, 0), f"{statistics.median(each) / unit:.2f}") for name, each in times.items())
    print_table(title, ("by", "ms", "of PyStack's"), rows)
